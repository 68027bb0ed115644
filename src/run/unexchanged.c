/* When the ranks can no longer exchange, the writer's own values are kept as events: as points,
 * one rank's numbers would pass for the job's. */
#include "base/clock.h"
#include "base/number.h"
#include "run/run.h"

enum { LONGEST_MESSAGE = 1 << 15 };

typedef struct report {
    tally_run *run;
    tally_scope scope;
    int64_t step;
    tally_buffer message;
} report;

static void add_event(report *to) {
    const char *message = tally_buffer_text(&to->message);
    if (message && *message) {
        tally_event event = {sizeof event,           "unexchanged", to->step,
                             tally_wall_time(),      message,       NULL,
                             tally_run_rank(to->run)};
        tally_writer_add_event(to->run->writer, &event);
    }
    tally_buffer_clear(&to->message);
}

static void put_results(report *to, const tally_metric *metric, tally_window *window) {
    for (unsigned left = tally_own_reducers(&metric->options); left;) {
        tally_reducer reducer = tally_next_reducer(&left);
        tally_value result;
        if (!tally_window_result(window, reducer, metric->options.norm_order, &result))
            continue;
        if (to->message.length)
            tally_put_text(&to->message, ", ");
        else
            tally_put_format(&to->message, "on rank %d alone: ", tally_run_rank(to->run));
        tally_series_name series;
        tally_name_series(metric->name, &metric->options, reducer, to->scope, &series);
        tally_put_text(&to->message, series.text);
        tally_put_text(&to->message, reducer & (TALLY_TOTAL | TALLY_RATE) ? " += " : " = ");
        tally_put_value_text(&to->message, result);
        if (to->message.length > LONGEST_MESSAGE)
            add_event(to);
    }
}

static const tally_metric *own_metric(const tally_run *run, uint64_t reference) {
    const tally_outbox *outbox = &run->outbox;
    if (reference < outbox->agreed_count)
        return run->merge.catalog.metrics[reference].local;
    reference -= outbox->agreed_count;
    return reference < outbox->declared.count ? outbox->declared.items[reference] : NULL;
}

static void put_entries(report *to, tally_cursor *in) {
    uint64_t reference;
    tally_oddity oddity;
    while (tally_get_entry(in, &reference, &oddity)) {
        const tally_metric *metric = own_metric(to->run, reference);
        if (!metric)
            tally_cursor_fail(in);
        if (!metric || oddity)
            continue;
        tally_window window;
        tally_window_init(&window, tally_own_reducers(&metric->options));
        if (tally_window_merge(&window, in) != TALLY_OK)
            tally_cursor_fail(in);
        else if (metric->options.logger)
            put_results(to, metric, &window);
        tally_window_free(&window);
    }
}

/* Reports the next section of both lanes. */
static void report_section(report *to, tally_cursor *shared, tally_cursor *local) {
    tally_fields fields = tally_get_fields(shared);
    tally_get_fields(local);
    if (fields.given & TALLY_FIELD_STEP)
        to->step = fields.step;
    put_entries(to, shared);
    put_entries(to, local);
    add_event(to);
}

void tally_run_keep_unexchanged(tally_run *run) {
    tally_outbox *outbox = &run->outbox;
    if (!run->writer)
        return;
    report to = {.run = run, .scope = TALLY_SCOPE_STEP, .step = run->counters.step};
    tally_cursor shared = tally_cursor_of(&outbox->shared.commits);
    tally_cursor local = tally_cursor_of(&outbox->local.commits);
    while (tally_cursor_left(&shared) && !shared.failed && !local.failed) {
        report_section(&to, &shared, &local);
        to.step = tally_step_after(to.step);
    }

    tally_outbox_write_tails(outbox, &run->table, NULL);
    shared = tally_cursor_of(&outbox->shared.tail);
    local = tally_cursor_of(&outbox->local.tail);
    for (tally_part part = TALLY_PART_RATES;
         part < TALLY_PART_COUNT && !shared.failed && !local.failed; part++) {
        tally_cursor shared_section = tally_get_sized(&shared);
        tally_cursor local_section = tally_get_sized(&local);
        to.scope = part == TALLY_PART_OPEN_EPOCH ? TALLY_SCOPE_EPOCH : TALLY_SCOPE_STEP;
        report_section(&to, &shared_section, &local_section);
    }
    tally_buffer_free(&to.message);
}
