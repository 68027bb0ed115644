#include "exchange/outbox.h"

#include <stdlib.h>

#include "base/array.h"

static void free_lane(tally_lane *lane) {
    tally_buffer_free(&lane->commits);
    tally_buffer_free(&lane->section);
    tally_buffer_free(&lane->body);
    tally_buffer_free(&lane->tail);
}

void tally_outbox_free(tally_outbox *outbox) {
    free_lane(&outbox->shared);
    free_lane(&outbox->local);
    free(outbox->declared.items);
    tally_buffer_free(&outbox->declarations);
}

static void declare(tally_outbox *outbox, tally_metric *metric) {
    tally_metric_list *declared = &outbox->declared;
    if (!TALLY_RESERVE(declared->items, declared->capacity, declared->count + 1)) {
        outbox->failed = true;
        return;
    }
    metric->reference = outbox->agreed_count + (uint32_t)declared->count;
    tally_list_push(declared, metric);
    tally_put_declaration(&outbox->declarations, metric->name, &metric->options);
}

/* A section that is being written to both lanes. */
typedef struct section {
    tally_outbox *outbox;
    tally_buffer *shared;
    tally_buffer *local;
} section;

static inline void put_window(section to, tally_metric *metric, const tally_window *window) {
    if (metric->reference == TALLY_UNDECLARED)
        declare(to.outbox, metric);
    tally_buffer *out = metric->options.sync_dist ? to.shared : to.local;
    tally_put_entry(out, metric->reference, TALLY_ALL_FINITE);
    tally_window_encode(window, out);
}

/* Writes `earlier` with the metric's open step window appended, and changes neither. */
static void put_with_open_step(section to, tally_metric *metric, const tally_window *earlier) {
    if (tally_window_is_empty(earlier) || tally_window_is_empty(&metric->step)) {
        put_window(to, metric, tally_window_is_empty(earlier) ? &metric->step : earlier);
        return;
    }
    tally_window both;
    tally_window_init(&both, tally_own_reducers(&metric->options));
    if (tally_window_append(&both, earlier) && tally_window_append(&both, &metric->step))
        put_window(to, metric, &both);
    else
        to.outbox->failed = true;
    tally_window_free(&both);
}

static void end_section(section to) {
    tally_put_u8(to.shared, 0);
    tally_put_u8(to.local, 0);
}

static void put_step(section to, const tally_table *table, const int64_t *step,
                     const tally_fields *local_fields) {
    tally_fields fields = table->fields;
    if (step) {
        fields.given |= TALLY_FIELD_STEP;
        fields.step = *step;
    }
    tally_put_fields(to.shared, &fields);
    tally_put_fields(to.local, local_fields);
    for (size_t i = 0; i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (!metric->uncounted)
            put_window(to, metric, &metric->step);
    }
    for (size_t i = 0; i < table->odd.count; i++) {
        tally_metric *metric = table->odd.items[i];
        if (metric->reference == TALLY_UNDECLARED)
            declare(to.outbox, metric);
        tally_put_entry(to.shared, metric->reference, metric->oddity);
    }
    end_section(to);
}

void tally_outbox_commit(tally_outbox *outbox, tally_table *table, const int64_t *step,
                         double wall_time) {
    section to = {outbox, &outbox->shared.commits, &outbox->local.commits};
    put_step(to, table, step, &(tally_fields){.given = TALLY_STAMPED, .wall_time = wall_time});
    outbox->failed |= !tally_table_end_step(table);
    outbox->commit_count++;
}

static section scratch_section(tally_outbox *outbox) {
    tally_buffer_clear(&outbox->shared.section);
    tally_buffer_clear(&outbox->local.section);
    return (section){outbox, &outbox->shared.section, &outbox->local.section};
}

static section start_section_without_fields(tally_outbox *outbox) {
    section to = scratch_section(outbox);
    tally_put_u8(to.shared, 0);
    tally_put_u8(to.local, 0);
    return to;
}

static void put_part(tally_buffer *out, const tally_buffer *part) {
    tally_put_sized(out, part->data, part->length);
    out->failed |= part->failed;
}

static void move_sections_to_tails(tally_outbox *outbox) {
    put_part(&outbox->shared.tail, &outbox->shared.section);
    put_part(&outbox->local.tail, &outbox->local.section);
}

static void write_rates(tally_outbox *outbox, const tally_table *table, bool with_open_step) {
    section to = start_section_without_fields(outbox);
    for (size_t i = 0; i < table->open_uncounted.count; i++) {
        tally_metric *metric = table->open_uncounted.items[i];
        if (with_open_step)
            put_with_open_step(to, metric, metric->uncounted);
        else
            put_window(to, metric, metric->uncounted);
    }
    for (size_t i = 0; with_open_step && i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (metric->uncounted && tally_window_is_empty(metric->uncounted))
            put_window(to, metric, &metric->step);
    }
    end_section(to);
}

static void write_epoch(tally_outbox *outbox, const tally_table *table) {
    section to = start_section_without_fields(outbox);
    for (size_t i = 0; i < table->open_epochs.count; i++)
        put_with_open_step(to, table->open_epochs.items[i], &table->open_epochs.items[i]->epoch);
    for (size_t i = 0; i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (metric->options.on_epoch && tally_window_is_empty(&metric->epoch))
            put_window(to, metric, &metric->step);
    }
    end_section(to);
}

void tally_outbox_write_tails(tally_outbox *outbox, tally_table *table, const int64_t *step) {
    tally_buffer_clear(&outbox->shared.tail);
    tally_buffer_clear(&outbox->local.tail);
    write_rates(outbox, table, true);
    move_sections_to_tails(outbox);
    put_step(scratch_section(outbox), table, step, &(tally_fields){0});
    move_sections_to_tails(outbox);
    write_epoch(outbox, table);
    move_sections_to_tails(outbox);
}

static tally_frame finish_frame(tally_lane *lane, tally_call call) {
    put_part(&lane->body, &lane->commits);
    put_part(&lane->body, &lane->section);
    bool has_tail = call == TALLY_CALL_END_EPOCH || call == TALLY_CALL_CLOSE;
    return (tally_frame){call, tally_cursor_of(&lane->body),
                         has_tail ? tally_cursor_of(&lane->tail) : tally_cursor_over(NULL, 0)};
}

void tally_outbox_frames(tally_outbox *outbox, tally_table *table, tally_call call,
                         tally_spans spans, tally_frame *shared, tally_frame *local) {
    if (table->open_uncounted.count)
        write_rates(outbox, table, false);
    else
        scratch_section(outbox);

    tally_buffer *body = &outbox->shared.body;
    tally_buffer_clear(body);
    tally_put_varint(body, outbox->agreed_count);
    put_part(body, &outbox->declarations);
    tally_put_varint(body, (uint64_t)(spans.step * 1e9));
    tally_put_varint(body, (uint64_t)(spans.epoch * 1e9));
    tally_put_u8(body, table->open_steps.count > 0);
    *shared = finish_frame(&outbox->shared, call);

    tally_buffer_clear(&outbox->local.body);
    *local = finish_frame(&outbox->local, call);
    shared->body.failed |= outbox->failed || local->body.failed || local->tail.failed;
}

void tally_outbox_sent(tally_outbox *outbox, tally_table *table, uint32_t agreed_count) {
    tally_buffer_clear(&outbox->shared.commits);
    tally_buffer_clear(&outbox->local.commits);
    outbox->commit_count = 0;
    outbox->agreed_count = agreed_count;
    if (outbox->declared.count) {
        free(outbox->declared.items);
        outbox->declared = (tally_metric_list){0};
        tally_buffer_free(&outbox->declarations);
    }
    tally_table_clear_uncounted(table);
}
