#include "exchange/outbox.h"

#include <stdlib.h>

#include "base/array.h"
#include "exchange/across.h"

void tally_outbox_free(tally_outbox *outbox) {
    tally_lanes_free(&outbox->commits);
    tally_lanes_free(&outbox->section);
    free(outbox->declared.items);
    tally_buffer_free(&outbox->declarations);
    tally_buffer_free(&outbox->media.open);
}

static __attribute__((noinline)) void declare(tally_outbox *outbox, tally_metric *metric) {
    tally_metric_list *declared = &outbox->declared;
    if (!TALLY_RESERVE(declared->items, declared->capacity, declared->count + 1)) {
        outbox->failed = true;
        return;
    }
    metric->reference = outbox->agreed_count + (uint32_t)declared->count;
    tally_list_push(declared, metric);
    tally_put_declaration(&outbox->declarations, metric->name, &metric->options, metric->label);
}

/* A section that is being written to both lanes. */
typedef struct section {
    tally_outbox *outbox;
    tally_lanes *lanes;
} section;

/* Starts an entry, and gives its lane. */
static inline tally_buffer *put_entry(section to, tally_metric *metric, tally_met met,
                                      bool is_local) {
    tally_buffer *out = is_local ? &to.lanes->local : &to.lanes->shared;
    if (to.outbox->unnumbered) {
        tally_mention_metric(to.outbox->unnumbered, metric, met, is_local);
        return out;
    }
    if (metric->reference == TALLY_UNDECLARED)
        declare(to.outbox, metric);
    tally_put_entry(out, metric->reference, met);
    return out;
}

/* What `across` combines is each rank's own results. */
static __attribute__((noinline)) void put_own_results(tally_buffer *out, const tally_metric *metric,
                                                      const tally_window *window) {
    TALLY_EACH_MEASURE(measure, &metric->options) {
        tally_value result;
        if (tally_window_measure(window, measure, metric->options.norm_order, &result))
            tally_put_own_result(out, metric->options.across, result, metric->machine);
        else
            out->failed = true;
    }
}

static inline void put_window(section to, tally_metric *metric, const tally_window *window) {
    tally_buffer *out = put_entry(to, metric, TALLY_MET_NONE, !metric->options.sync_dist);
    if (metric->options.across)
        put_own_results(out, metric, window);
    else
        tally_window_encode(window, out);
}

/* Writes `earlier` with the metric's open step window appended, and changes neither. */
static void put_with_open_step(section to, tally_metric *metric, const tally_window *earlier) {
    if (tally_window_is_empty(earlier) || tally_window_is_empty(&metric->step)) {
        put_window(to, metric, tally_window_is_empty(earlier) ? &metric->step : earlier);
        return;
    }
    TALLY_SCOPED(tally_window_free) tally_window both;
    tally_window_init(&both, tally_own_reducers(&metric->options));
    if (tally_window_append(&both, earlier) && tally_window_append(&both, &metric->step))
        put_window(to, metric, &both);
    else
        to.outbox->failed = true;
}

/* A 0 stands for no fields at the start of a section, and ends it. */
static void put_zeros(section to) {
    tally_put_u8(&to.lanes->shared, 0);
    tally_put_u8(&to.lanes->local, 0);
}

static void put_sightings(section to, const tally_table *table, bool only_on_epoch) {
    for (size_t i = 0; i < table->nonfinite.count; i++) {
        tally_metric *metric = table->nonfinite.items[i];
        if (only_on_epoch && !metric->options.on_epoch)
            continue;
        tally_put_varint(put_entry(to, metric, metric->met, false), 0);
    }
}

static void put_step(section to, const tally_table *table, const int64_t *step,
                     const tally_row_fields *local_fields) {
    const tally_fields *logged = &table->fields;
    tally_row_fields fields = {.given = logged->given | (step ? TALLY_FIELD_STEP : 0),
                               .step = {step ? *step : logged->step, 0},
                               .epoch = logged->epoch,
                               .wall_time = logged->wall_time};
    tally_put_fields(&to.lanes->shared, &fields, 0);
    tally_put_fields(&to.lanes->local, local_fields, 0);
    for (size_t i = 0; i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (!metric->uncounted)
            put_window(to, metric, &metric->step);
    }
    put_sightings(to, table, false);
    const tally_media *media = &to.outbox->media;
    if (media->open.length)
        tally_media_put(media, media->stays ? &to.lanes->local : &to.lanes->shared);
    put_zeros(to);
}

static inline void put_commit(section to, tally_table *table, const int64_t *step,
                              double wall_time) {
    put_step(to, table, step, &(tally_row_fields){.given = TALLY_STAMPED, .wall_time = wall_time});
    to.outbox->failed |= !tally_table_end_step(table);
    tally_media *media = &to.outbox->media;
    if (media->open.length) {
        media->unsent += media->open.length;
        tally_media_clear(media);
    }
}

void tally_outbox_commit(tally_outbox *outbox, tally_table *table, const int64_t *step,
                         double wall_time) {
    put_commit((section){outbox, &outbox->commits}, table, step, wall_time);
    outbox->commit_count++;
}

void tally_outbox_commit_to(tally_outbox *outbox, tally_table *table, const int64_t *step,
                            double wall_time, tally_batch *batch) {
    outbox->unnumbered = &batch->commits;
    put_commit((section){outbox, &batch->commits.lanes}, table, step, wall_time);
    outbox->unnumbered = NULL;
    batch->commit_count++;
}

static void put_rates(section to, const tally_table *table, bool with_open_step) {
    put_zeros(to);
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
    put_zeros(to);
}

void tally_outbox_close_batch(tally_outbox *outbox, tally_table *table, tally_batch *batch) {
    outbox->unnumbered = &batch->rates;
    if (table->open_uncounted.count)
        put_rates((section){outbox, &batch->rates.lanes}, table, false);
    outbox->unnumbered = NULL;
    tally_table_clear_uncounted(table);
    outbox->media.unsent = 0;
}

/* Copies a lane from `*copied` up to `end`. */
static void copy_lane(tally_buffer *out, const tally_buffer *lane, size_t *copied, size_t end) {
    if (end > *copied)
        tally_put_bytes(out, lane->data + *copied, end - *copied);
    *copied = end;
}

void tally_outbox_number(tally_outbox *outbox, const tally_unnumbered *sections, tally_lanes *out) {
    const tally_buffer *from[] = {&sections->lanes.shared, &sections->lanes.local};
    tally_buffer *to[] = {&out->shared, &out->local};
    size_t copied[] = {0, 0};
    if (from[0]->failed || from[1]->failed) {
        out->shared.failed = true;
        return;
    }
    for (size_t i = 0; i < sections->count; i++) {
        tally_mention mention = sections->mentions[i];
        size_t lane = mention.is_local;
        copy_lane(to[lane], from[lane], &copied[lane], mention.offset);
        put_entry((section){outbox, out}, mention.metric, mention.met, mention.is_local);
    }
    for (size_t lane = 0; lane < 2; lane++)
        copy_lane(to[lane], from[lane], &copied[lane], from[lane]->length);
}

static void put_epoch(section to, const tally_table *table, bool step_stays_open) {
    put_zeros(to);
    for (size_t i = 0; i < table->open_epochs.count; i++) {
        tally_metric *metric = table->open_epochs.items[i];
        if (table->epochs_apart)
            put_window(to, metric, &metric->epoch);
        else
            put_with_open_step(to, metric, &metric->epoch);
    }
    for (size_t i = 0; !table->epochs_apart && i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (metric->options.on_epoch && tally_window_is_empty(&metric->epoch))
            put_window(to, metric, &metric->step);
    }
    if (step_stays_open) /* Its row, which would have them, may never come. */
        put_sightings(to, table, true);
    put_zeros(to);
}

static inline void put_part(tally_lanes *out, const tally_lanes *part) {
    tally_put_buffer(&out->shared, &part->shared);
    tally_put_buffer(&out->local, &part->local);
}

void tally_outbox_put_tail(tally_outbox *outbox, const tally_table *table, bool steps, bool epochs,
                           const int64_t *step, tally_lanes *tail) {
    uint8_t open = (table->open_steps.count ? TALLY_OPEN_VALUES : 0) |
                   (outbox->media.open.length ? TALLY_OPEN_MEDIA : 0);
    tally_put_u8(&tail->shared, steps ? open : 0);
    section to = {outbox, &outbox->section};
    for (tally_part part = TALLY_PART_RATES; part < TALLY_PART_COUNT; part++) {
        tally_lanes_clear(to.lanes);
        if (part == TALLY_PART_RATES && steps)
            put_rates(to, table, true);
        else if (part == TALLY_PART_OPEN_STEP && steps)
            put_step(to, table, step, &(tally_row_fields){0});
        else if (part == TALLY_PART_OPEN_EPOCH && epochs)
            put_epoch(to, table, !steps);
        put_part(tail, to.lanes);
    }
}

/* The scratch section holds the rates. */
static inline void put_body(tally_outbox *outbox, tally_seconds seconds, tally_lanes *body) {
    tally_put_varint(&body->shared, outbox->agreed_count);
    tally_put_buffer(&body->shared, &outbox->declarations);
    tally_put_varint(&body->shared, (uint64_t)(seconds.step * 1e9));
    tally_put_varint(&body->shared, (uint64_t)(seconds.epoch * 1e9));
    put_part(body, &outbox->commits);
    put_part(body, &outbox->section);
    body->shared.failed |= outbox->failed;
}

void tally_outbox_put_body(tally_outbox *outbox, const tally_table *table, tally_seconds seconds,
                           tally_lanes *body) {
    tally_lanes_clear(&outbox->section);
    if (table->open_uncounted.count)
        put_rates((section){outbox, &outbox->section}, table, false);
    put_body(outbox, seconds, body);
}

void tally_outbox_put_batch(tally_outbox *outbox, const tally_batch *batch, tally_lanes *body) {
    tally_outbox_number(outbox, &batch->commits, &outbox->commits);
    tally_lanes_clear(&outbox->section);
    tally_outbox_number(outbox, &batch->rates, &outbox->section);
    put_body(outbox, (tally_seconds){batch->seconds, 0}, body);
    tally_lanes_clear(&outbox->commits);
}

void tally_outbox_sent(tally_outbox *outbox, uint32_t agreed_count) {
    tally_lanes_clear(&outbox->commits);
    outbox->commit_count = 0;
    outbox->agreed_count = agreed_count;
    if (outbox->declared.count) {
        free(outbox->declared.items);
        outbox->declared = (tally_metric_list){0};
        tally_buffer_free(&outbox->declarations);
    }
}
