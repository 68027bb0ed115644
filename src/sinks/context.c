/* What a sink may ask of its delivery. */
#include "sinks/saving.h"

static tally_delivery *delivery_of(tally_sink_context *context) {
    return (tally_delivery *)context;
}

void tally_sink_warn(tally_sink_context *context, const char *message) {
    tally_warn(delivery_of(context)->run.warnings, "%s", message);
}

void tally_sink_retry_after(tally_sink_context *context, double seconds) {
    delivery_of(context)->retry_after = seconds;
}

void tally_sink_give_up(tally_sink_context *context) { delivery_of(context)->given_up = true; }

void tally_sink_save_soon(tally_sink_context *context) { delivery_of(context)->save_soon = true; }

tally_status tally_sink_keep_note(tally_sink_context *context, const char *note,
                                  tally_error *error) {
    return tally_delivery_keep_note(delivery_of(context), note, error);
}

void tally_sink_start_over(tally_sink_context *context) {
    delivery_of(context)->start_over = delivery_of(context)->sink.durable;
}

void tally_sink_report_progress(tally_sink_context *context) {
    tally_delivery *delivery = delivery_of(context);
    tally_delivery_mark_progress(delivery);
    /* A durable sink may have to do the same work again, so only a save ends its back-off. */
    if (!delivery->sink.durable)
        delivery->failures = 0;
}

bool tally_sink_is_abandoned(const tally_sink_context *context) {
    return atomic_load(&((const tally_delivery *)context)->abandoned);
}
