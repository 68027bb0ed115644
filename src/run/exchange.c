/* Exchanging until a call completes. In each round the lowest call of any rank completes, and ranks
 * in higher calls go round again, so uneven ranks never wait for each other in vain. */
#include "base/clock.h"
#include "run/run.h"
#include "run/snapshot.h"

static bool ends_epoch(tally_call call) {
    return call == TALLY_CALL_END_EPOCH || call == TALLY_CALL_CLOSE;
}

/* The lowest rank whose call is not that of rank 0, or 0. */
static int first_in_other_call(const tally_gather *gather) {
    for (int rank = 1; rank < gather->transport.world_size; rank++)
        if (gather->frames[rank].call != gather->frames[0].call)
            return rank;
    return 0;
}

static tally_status fail_calls(const tally_gather *gather, int rank, int other,
                               tally_error *error) {
    return tally_fail(error, TALLY_SYNC,
                      "rank %d called %s while rank %d called %s; all ranks must call Run, "
                      "load_state_dict and rewind together",
                      rank, tally_call_name(gather->frames[rank].call), other,
                      tally_call_name(gather->frames[other].call));
}

static tally_status check_calls(const tally_gather *gather, tally_error *error) {
    for (int rank = 1; rank < gather->transport.world_size; rank++) {
        tally_call first = gather->frames[0].call;
        tally_call call = gather->frames[rank].call;
        if (call != first && (call > TALLY_CALL_CLOSE || first > TALLY_CALL_CLOSE))
            return fail_calls(gather, 0, rank, error);
    }
    return TALLY_OK;
}

tally_status tally_run_gather_scratch(tally_run *run, tally_call call, tally_error *error) {
    tally_frame frame = {call, tally_cursor_over(NULL, 0), tally_cursor_of(&run->scratch)};
    TALLY_TRY(tally_gather_frames(&run->gather, &frame, error));
    int other = first_in_other_call(&run->gather);
    return other ? fail_calls(&run->gather, 0, other, error) : TALLY_OK;
}

static void write_snapshot(tally_run *run) {
    tally_buffer_clear(&run->scratch);
    tally_put_snapshot(&run->scratch, &run->table, tally_run_series(run));
}

/* A flush carries each rank's snapshot in its tail. They are gathered again if a rank in a higher
 * call sent none, or if this exchange's rows have moved a rank's own totals. */
static tally_status keep_snapshots(tally_run *run, bool formed_rows, tally_error *error) {
    if (first_in_other_call(&run->gather) || (formed_rows && run->merge.catalog.has_local_total)) {
        write_snapshot(run);
        TALLY_TRY(tally_run_gather_scratch(run, TALLY_CALL_FLUSH, error));
    }
    tally_buffer_clear(&run->snapshots);
    for (int rank = 0; rank < tally_run_world_size(run); rank++) {
        const tally_cursor *tail = &run->gather.frames[rank].tail;
        tally_put_sized(&run->snapshots, tail->at, tally_cursor_left(tail));
    }
    run->snapshots_sequence = run->sequence;
    return run->snapshots.failed ? tally_fail_memory(error) : TALLY_OK;
}

static void start_next_epoch(tally_run *run) {
    tally_buffer_clear(&run->snapshots);
    run->snapshots_sequence = run->sequence;
    if (run->gather.lowest == TALLY_CALL_END_EPOCH) {
        run->counters.epoch = tally_step_after(run->counters.epoch);
        if (run->writer)
            tally_writer_add_counters(run->writer, &run->counters);
    }
}

static tally_status go_round(tally_run *run, tally_call call, const tally_buffer *tail,
                             tally_error *error) {
    double now = tally_steady_time();
    tally_frame shared, local;
    tally_outbox_frames(&run->outbox, &run->table, call,
                        (tally_spans){now - run->started.step, now - run->started.epoch}, &shared,
                        &local);
    if (tail)
        shared.tail = tally_cursor_of(tail);
    TALLY_TRY(tally_gather_frames(&run->gather, &shared, error));
    TALLY_TRY(check_calls(&run->gather, error));
    TALLY_TRY(tally_merge_begin(&run->merge, &run->gather, &local, &run->outbox.declared,
                                run->options.writer_rank, error));
    tally_outbox_sent(&run->outbox, &run->table, (uint32_t)run->merge.catalog.names.count);

    tally_call lowest = run->gather.lowest;
    if (ends_epoch(lowest))
        tally_table_clear(&run->table);
    int64_t first_sequence = run->sequence;
    TALLY_TRY(tally_run_form_rows(run, ends_epoch(lowest), error));
    bool formed_rows = run->sequence != first_sequence;
    run->next_step = run->counters.step;
    if (formed_rows)
        run->started.step = now;
    if (ends_epoch(lowest)) {
        run->started.epoch = now;
        start_next_epoch(run);
    }
    tally_run_append(run);
    if (lowest == TALLY_CALL_FLUSH && tally_run_world_size(run) > 1)
        return keep_snapshots(run, formed_rows, error);
    return TALLY_OK;
}

tally_status tally_run_exchange(tally_run *run, tally_call call, const int64_t *step,
                                const tally_buffer *arguments, tally_error *error) {
    bool sends_snapshot = call == TALLY_CALL_FLUSH && tally_run_world_size(run) > 1;
    for (size_t round = 0;; round++) {
        /* A tail can be long, so a waiting rank writes it anew only when it may have changed: after
         * its own commits and declarations have gone, and after another rank's end_epoch. */
        if (round < 2 || run->gather.lowest == TALLY_CALL_END_EPOCH) {
            if (ends_epoch(call))
                tally_outbox_write_tails(&run->outbox, &run->table, step);
            else if (sends_snapshot)
                write_snapshot(run);
        }
        TALLY_TRY(go_round(run, call, sends_snapshot ? &run->scratch : arguments, error));
        if (run->gather.lowest == call || run->nonfinite.status != TALLY_OK)
            return TALLY_OK;
    }
}
