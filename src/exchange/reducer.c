#include "exchange/reducer.h"

#include "base/clock.h"
#include "exchange/finalise.h"
#include "exchange/snapshot.h"

tally_status tally_reducer_init(tally_job_reducer *reducer, const tally_caller *caller,
                                tally_scope *scopes, unsigned scope_count, tally_error *error) {
    *reducer = (tally_job_reducer){.caller = *caller,
                                   .scopes = scopes,
                                   .scope_count = scope_count,
                                   .saved_count = 1,
                                   .snapshots_hold = true};
    for (unsigned i = 0; i < scope_count; i++)
        tally_scope_init(&scopes[i]);
    if (!(reducer->caller.warnings = tally_warnings_new()))
        return tally_fail_memory(error);
    return tally_reducer_connect(reducer, NULL, error);
}

tally_status tally_reducer_connect(tally_job_reducer *reducer, const tally_transport *transport,
                                   tally_error *error) {
    double now = tally_steady_time();
    tally_gather_free(&reducer->gather);
    TALLY_TRY(tally_gather_init(&reducer->gather, transport, error));
    reducer->merging.scopes = reducer->scopes;
    reducer->merging.scope_count = reducer->scope_count;
    reducer->merging.is_writer = reducer->gather.transport.rank == reducer->writer_rank;
    reducer->gather.merger = &tally_frame_merger;
    reducer->gather.merger_context = &reducer->merging;
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        tally_scope *scope = &reducer->scopes[i];
        scope->started = (tally_seconds){now, now};
        scope->outbox.media.stays = reducer->gather.transport.rank == reducer->writer_rank;
        scope->table.world_size = scope->catalog.world_size = reducer->gather.transport.world_size;
    }
    return TALLY_OK;
}

void tally_reducer_close(tally_job_reducer *reducer) {
    for (unsigned i = 0; i < reducer->scope_count; i++)
        reducer->scopes[i].table.closed = true;
    tally_gather_disconnect(&reducer->gather);
}

void tally_reducer_free(tally_job_reducer *reducer) {
    for (unsigned i = 0; i < reducer->scope_count; i++)
        tally_scope_free(&reducer->scopes[i]);
    tally_warnings_release(reducer->caller.warnings);
    tally_gather_free(&reducer->gather);
    tally_buffer_free(&reducer->snapshots);
    tally_lanes_free(&reducer->body);
    tally_lanes_free(&reducer->tail);
    tally_inbox_free(&reducer->inbox);
    tally_section_free(&reducer->section);
    tally_merging_free(&reducer->merging);
}

/* ---- Sending ---- */

static bool takes_snapshots(const tally_job_reducer *reducer, tally_call call) {
    return call == TALLY_CALL_FLUSH && reducer->gather.transport.world_size > 1;
}

static void write_tail(tally_job_reducer *reducer, const tally_request *request) {
    tally_lanes_clear(&reducer->tail);
    if (takes_snapshots(reducer, request->call))
        tally_put_snapshot(&reducer->tail.shared, reducer->scopes, reducer->saved_count, true);
    for (unsigned i = 0; tally_call_closes_windows(request->call) && i < reducer->scope_count; i++)
        tally_outbox_put_tail(&reducer->scopes[i].outbox, &reducer->scopes[i].table,
                              request->steps >> i & 1, request->epochs >> i & 1, request->step,
                              &reducer->tail);
}

tally_status tally_reducer_start(tally_job_reducer *reducer, tally_request *request,
                                 tally_error *error) {
    double now = reducer->now = tally_steady_time();
    /* A tail can be long, so a waiting rank writes it anew only when it may have changed: after
     * its own commits and declarations have gone, and after another rank's end_epoch. */
    if (request->rounds++ < 2 || reducer->gather.lowest == TALLY_CALL_END_EPOCH)
        write_tail(reducer, request);
    tally_lanes *body = &reducer->body, *tail = &reducer->tail;
    tally_lanes_clear(body);
    tally_put_varint(&body->shared, request->place);
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        tally_scope *scope = &reducer->scopes[i];
        tally_seconds seconds = {now - scope->started.step, now - scope->started.epoch};
        if (request->batch)
            tally_outbox_put_batch(&scope->outbox, request->batch, body);
        else
            tally_outbox_put_body(&scope->outbox, &scope->table, seconds, body);
    }
    body->shared.failed |= body->local.failed || tail->local.failed;
    tally_frame shared = {request->call, tally_cursor_of(&body->shared),
                          tally_cursor_of(request->message ? request->message : &tail->shared)};
    return request->batch ? tally_gather_start(&reducer->gather, &shared, error)
                          : tally_gather_frames(&reducer->gather, &shared, error);
}

/* ---- Receiving ---- */

typedef struct receiver {
    tally_job_reducer *reducer;
    tally_scope *scope;
    tally_row_taker take;
    void *context;
    tally_batch *batch; /* That was sent, or NULL. */
} receiver;

/* Adds each rank's next section of a part to the row. */
static tally_status combine(const receiver *to, tally_part part, tally_error *error) {
    tally_job_reducer *reducer = to->reducer;
    return tally_inbox_combine(&reducer->inbox, part, &to->scope->catalog, &reducer->section,
                               error);
}

static tally_status form_row(const receiver *to, tally_period period, double seconds,
                             tally_error *error) {
    tally_job_reducer *reducer = to->reducer;
    tally_scope *scope = to->scope;
    bool is_epoch = period == TALLY_PERIOD_EPOCH;
    tally_finalising how = {.period = period,
                            .seconds = seconds,
                            .is_writer = reducer->gather.transport.rank == reducer->writer_rank,
                            .epochs_apart = scope->table.epochs_apart};
    tally_series_start_row(&scope->catalog.series);
    if (!tally_finalise(&reducer->section, &scope->catalog, &how))
        return tally_fail_memory(error);
    if (scope->derivations.count)
        tally_derivations_apply(&scope->derivations, &scope->catalog.series, period,
                                reducer->caller.warnings);
    to->take(to->context, scope, period, &reducer->section);
    tally_section_clear(&reducer->section, &scope->catalog, is_epoch);
    reducer->snapshots_hold = false;
    return TALLY_OK;
}

static tally_status finish_row(const receiver *to, tally_period period, tally_error *error) {
    tally_job_reducer *reducer = to->reducer;
    tally_seconds seconds = reducer->inbox.seconds;
    if (to->take)
        return form_row(to, period, period == TALLY_PERIOD_EPOCH ? seconds.epoch : seconds.step,
                        error);
    if (!to->batch)
        return tally_fail(error, TALLY_INVALID, "only a batch can keep its rows");
    to->batch->seconds = seconds.step;
    tally_section_encode(&reducer->section, &to->scope->catalog, 0, &to->batch->rows);
    tally_section_clear(&reducer->section, &to->scope->catalog, false);
    return to->batch->rows.failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_reducer_form_kept(tally_job_reducer *reducer, const tally_batch *batch,
                                     tally_row_taker take, void *context, tally_error *error) {
    receiver to = {reducer, reducer->scopes, take, context, NULL};
    tally_catalog *catalog = &to.scope->catalog;
    tally_origin origin = {.is_whole = true, .agreed_count = (uint32_t)catalog->names.count};
    tally_section_clear(&reducer->section, catalog, false); /* Of what a failure has left. */
    for (tally_cursor in = tally_cursor_of(&batch->rows); tally_cursor_left(&in);) {
        if (tally_section_combine(&reducer->section, catalog, &origin, &in) != TALLY_OK)
            return tally_fail_memory(error);
        TALLY_TRY(form_row(&to, TALLY_PERIOD_STEP, batch->seconds, error));
    }
    return TALLY_OK;
}

/* Adds the rates of all steps since the last exchange to the last of their rows.
 *
 * One that keeps skipping windows is likely to be a count that was added up over them. A single gap
 * is no sign of that: an evaluation's commit leaves one. */
static tally_status combine_rates(const receiver *to, tally_error *error) {
    enum { TOLD = 2 };
    const tally_section *section = &to->reducer->section;
    tally_catalog *catalog = &to->scope->catalog;
    size_t first = section->metric_count;
    if (section->fields.given & TALLY_FIELD_ASIDE) /* It is no step, so it leaves no gap. */
        return combine(to, TALLY_PART_RATES, error);
    uint32_t window = catalog->rate_window++;
    TALLY_TRY(combine(to, TALLY_PART_RATES, error));
    for (size_t i = first; i < section->metric_count; i++) {
        tally_shared_metric *rate = &catalog->metrics[section->metrics[i]];
        bool follows_gap = rate->next_window != window;
        rate->next_window = window + 1;
        if (rate->gap_count == TOLD)
            continue;
        rate->gap_count = follows_gap ? rate->gap_count + 1 : 0;
        if (rate->gap_count == TOLD)
            tally_warn(
                to->reducer->caller.warnings,
                "\"%.200s\" is a rate, but only some steps log it. It is divided by the time "
                "of its own step, so it reads too high if it also counts the steps before; "
                "log each step's own count at every step",
                rate->name);
    }
    return TALLY_OK;
}

static tally_status form_rows(const receiver *to, double now, tally_error *error) {
    const tally_inbox *inbox = &to->reducer->inbox;
    bool has_commit = tally_inbox_has(inbox, TALLY_PART_COMMITS);
    bool ends_step = tally_inbox_has(inbox, TALLY_PART_OPEN_STEP);
    bool ends_epoch = tally_inbox_has(inbox, TALLY_PART_OPEN_EPOCH);
    /* At a run's end_epoch, media alone make no step, which would shift all later ones. */
    bool epoch_takes_media =
        to->reducer->gather.lowest == TALLY_CALL_END_EPOCH && !to->scope->table.epochs_apart;
    bool has_step = inbox->open_step & ~(epoch_takes_media ? TALLY_OPEN_MEDIA : 0);
    if (ends_step && !to->batch)
        to->scope->started.step = now;
    while (has_commit) {
        TALLY_TRY(combine(to, TALLY_PART_COMMITS, error));
        if (!to->batch && !(to->reducer->section.fields.given & TALLY_FIELD_ASIDE))
            to->scope->started.step = now;
        has_commit = tally_inbox_has(inbox, TALLY_PART_COMMITS);
        if (!has_commit && !has_step)
            TALLY_TRY(combine_rates(to, error));
        TALLY_TRY(finish_row(to, TALLY_PERIOD_STEP, error));
    }
    if (ends_step)
        TALLY_TRY(combine(to, TALLY_PART_OPEN_STEP, error));
    /* A step with no value may have fields, sightings and media, which an epoch's row takes. */
    tally_row_fields fields = to->reducer->section.fields;
    if (ends_step && (has_step || !ends_epoch)) {
        TALLY_TRY(combine_rates(to, error));
        TALLY_TRY(finish_row(to, TALLY_PERIOD_STEP, error));
    }
    if (!ends_epoch)
        return TALLY_OK;
    to->scope->started.epoch = now;
    to->reducer->section.fields = fields;
    TALLY_TRY(combine(to, TALLY_PART_OPEN_EPOCH, error));
    return finish_row(to, TALLY_PERIOD_EPOCH, error);
}

/* A flush carries each rank's snapshot in its tail. They are gathered again if the frames were
 * merged, if a rank in a higher call sent none, or if this exchange's rows have moved a rank's own
 * totals. */
static tally_status keep_snapshots(tally_job_reducer *reducer, bool moved_totals,
                                   tally_error *error) {
    tally_gather *gather = &reducer->gather;
    if (gather->is_merged || moved_totals ||
        tally_check_calls(gather, TALLY_CALL_COMMIT, NULL) != TALLY_OK) {
        tally_buffer *own = &reducer->body.shared;
        tally_buffer_clear(own);
        tally_put_snapshot(own, reducer->scopes, reducer->saved_count, true);
        TALLY_TRY(tally_gather_messages(gather, TALLY_CALL_FLUSH, own, error));
    }
    tally_buffer_clear(&reducer->snapshots);
    for (int rank = 0; rank < gather->transport.world_size; rank++) {
        const tally_cursor *tail = &tally_frame_of(gather, rank)->tail;
        tally_put_sized(&reducer->snapshots, tail->at, tally_cursor_left(tail));
    }
    reducer->snapshots_hold = true;
    return reducer->snapshots.failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_reducer_finish(tally_job_reducer *reducer, const tally_request *request,
                                  tally_row_taker take, void *context, tally_error *error) {
    tally_gather *gather = &reducer->gather;
    tally_inbox *inbox = &reducer->inbox;
    tally_frame local = {request->call, tally_cursor_of(&reducer->body.local),
                         tally_cursor_of(&reducer->tail.local)};
    TALLY_TRY(tally_gather_finish(gather, error));
    TALLY_TRY(tally_check_calls(gather, TALLY_CALL_CLOSE, error));
    TALLY_TRY(tally_inbox_open(inbox, gather, reducer->writer_rank, error));
    bool tail_counts = tally_call_closes_windows(gather->lowest) && inbox->place == request->place;
    bool moved_totals = false;
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        tally_scope *scope = &reducer->scopes[i];
        TALLY_TRY(tally_inbox_next_scope(inbox, gather, &local, &scope->catalog,
                                         &scope->outbox.declared, error));
        tally_outbox_sent(&scope->outbox, (uint32_t)scope->catalog.names.count);
        if (!request->batch) {
            tally_table_clear_uncounted(&scope->table);
            scope->outbox.media.unsent = 0;
        }
        if (tail_counts && request->steps >> i & 1) {
            tally_table_clear_steps(&scope->table);
            tally_media_clear(&scope->outbox.media);
        }
        if (tail_counts && (request->epochs & ~request->kept_epochs) >> i & 1)
            tally_table_clear_epochs(&scope->table);
        uint64_t row = scope->catalog.series.row;
        receiver to = {reducer, scope, take, context, request->batch};
        TALLY_TRY(form_rows(&to, reducer->now, error));
        moved_totals |= scope->catalog.has_local_total && scope->catalog.series.row != row;
    }
    if (request->message && gather->is_merged) /* It was left behind. */
        return tally_gather_messages(gather, request->call, request->message, error);
    return takes_snapshots(reducer, gather->lowest) ? keep_snapshots(reducer, moved_totals, error)
                                                    : TALLY_OK;
}

tally_status tally_reducer_exchange(tally_job_reducer *reducer, tally_request *request,
                                    tally_row_taker take, void *context, tally_error *error) {
    TALLY_TRY(tally_reducer_start(reducer, request, error));
    return tally_reducer_finish(reducer, request, take, context, error);
}
