/* Going back: to a saved state, or to a step. */
#include <inttypes.h>

#include "base/clock.h"
#include "run/snapshot.h"
#include "run/state.h"
#include "run/verdict.h"

/* Exchanges the commits so far, and checks that all ranks passed the arguments in `scratch`. */
static tally_status agree(tally_run *run, tally_call call, const char *action, const char *verb,
                          tally_error *error) {
    TALLY_TRY(tally_run_exchange(run, call, NULL, &run->scratch, error));
    TALLY_TRY(tally_take_verdicts(&run->gather, action, TALLY_INVALID, error));
    return tally_check_same_text(&run->gather, verb, error);
}

/* Takes one sequence number, for the record that supersedes rows. */
static void continue_from(tally_run *run, const tally_counters *counters) {
    tally_table_clear(&run->table);
    run->counters = *counters;
    run->next_step = counters->step;
    run->snapshots_sequence = ++run->sequence;
    tally_buffer_clear(&run->snapshots);
    if (run->writer)
        tally_writer_add_counters(run->writer, counters);
    tally_run_append(run);
    run->started.step = run->started.epoch = tally_steady_time();
}

static void warn_not_superseded(tally_run *run, const tally_error *cause) {
    tally_warn(run->warnings, "the later rows stay in the run's history: %s", cause->message);
}

/* Rank r takes snapshot r, and the last rank takes any that are left, so that each counts once and
 * in its order. Those of other ranks are checked too, so that all ranks come to the same verdict.
 */
static tally_status restore(tally_run *run, const tally_state *state, bool apply, bool *dropped,
                            tally_error *error) {
    int last_rank = tally_run_world_size(run) - 1;
    tally_restoring restoring = {
        .run = run, .apply = apply, .same_ranks = state->rank_count == last_rank + 1};
    TALLY_TRY(tally_restore_snapshot(&restoring, state->totals, error));
    restoring.local = true;
    tally_cursor snapshots = state->snapshots;
    for (int rank = 0; rank < state->rank_count; rank++) {
        tally_cursor snapshot = tally_get_sized(&snapshots);
        if (!apply || (rank < last_rank ? rank : last_rank) == tally_run_rank(run))
            TALLY_TRY(tally_restore_snapshot(&restoring, snapshot, error));
    }
    *dropped |= restoring.dropped;
    return TALLY_OK;
}

static void supersede_after(tally_run *run, const tally_state *state) {
    bool is_own = !strcmp(state->run_id, run->run_id);
    tally_run_add_event(run, "resume", state->counters.step,
                        "loaded a state of %s at step %" PRId64 ", epoch %" PRId64,
                        is_own ? "this run" : "another run", state->counters.step,
                        state->counters.epoch);
    if (!run->writer || !is_own)
        return;
    tally_error cause;
    tally_run_before_wait(run);
    tally_status status = tally_writer_restore(run->writer, run->sequence, state->place, &cause);
    tally_run_after_wait(run);
    if (status != TALLY_OK)
        warn_not_superseded(run, &cause);
}

static tally_status load(tally_run *run, const char *text, tally_state *state, tally_error *error) {
    bool dropped = false;
    tally_status verdict = tally_state_parse(text, state, error);
    if (verdict == TALLY_OK)
        verdict = restore(run, state, false, &dropped, error);
    if (tally_put_verdict(&run->scratch, verdict, error))
        tally_put_format(&run->scratch, "the state at step %" PRId64 " (row %" PRId64 " of run %s)",
                         state->counters.step, state->place, state->run_id);
    TALLY_TRY(agree(run, TALLY_CALL_LOAD_STATE, "load the state", "loaded", error));

    supersede_after(run, state);
    continue_from(run, &state->counters);
    tally_series_set *set = tally_run_series(run);
    for (size_t i = 0; i < set->names.count; i++)
        if (set->items[i].total)
            tally_window_clear(set->items[i].total);
    tally_status status = restore(run, state, true, &dropped, error);
    if (status != TALLY_OK) /* Half of it is in, so the run cannot go on. */
        return status == TALLY_INVALID ? TALLY_FORMAT : status;

    if (state->rank_count == tally_run_world_size(run))
        tally_put_bytes(&run->snapshots, state->snapshots.at, tally_cursor_left(&state->snapshots));
    else
        run->snapshots_sequence = -1;
    if (dropped)
        tally_warn(run->warnings,
                   "the state was saved on %d ranks and is loaded on %d, so the open windows and "
                   "totals of metrics with across or sync_dist=False are dropped",
                   state->rank_count, tally_run_world_size(run));
    return run->snapshots.failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_load_state(tally_run *run, const char *state, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "load a state", error));
    tally_state parsed;
    tally_error cause;
    tally_status status = load(run, state, &parsed, &cause);
    tally_buffer_free(&parsed.bytes);
    return tally_run_conclude(run, status, &cause, error);
}

/* The writer's part. It tells the others the epoch and the totals that the run log gives. */
static void supersede_from(tally_run *run, int64_t step) {
    int64_t epoch = run->counters.epoch;
    if (run->writer) {
        tally_error cause;
        tally_run_before_wait(run);
        tally_status status = tally_writer_rewind(run->writer, run->sequence, step, &epoch, &cause);
        tally_run_after_wait(run);
        if (status != TALLY_OK)
            warn_not_superseded(run, &cause);
    }
    tally_put_signed(&run->scratch, epoch);
    tally_run_put_logged_totals(run, &run->scratch);
}

static tally_status rewind_to(tally_run *run, int64_t step, const int64_t *epoch,
                              tally_error *error) {
    tally_put_verdict(&run->scratch, TALLY_OK, NULL);
    tally_put_format(&run->scratch, "step %" PRId64, step);
    if (epoch)
        tally_put_format(&run->scratch, " in epoch %" PRId64, *epoch);
    TALLY_TRY(agree(run, TALLY_CALL_REWIND, "rewind", "rewound to", error));

    tally_buffer_clear(&run->scratch);
    if (tally_run_is_writer(run))
        supersede_from(run, step);
    TALLY_TRY(tally_run_gather_scratch(run, TALLY_CALL_REWIND, error));
    tally_cursor in = run->gather.frames[run->options.writer_rank].tail;
    int64_t logged_epoch = tally_get_signed(&in);
    TALLY_TRY(tally_run_take_logged_totals(run, &in, error));

    tally_counters counters = {step, epoch ? *epoch : logged_epoch, step > 0 ? step - 1 : 0};
    tally_run_add_event(run, "rewind", step, "rewound to step %" PRId64 ", epoch %" PRId64, step,
                        counters.epoch);
    continue_from(run, &counters);
    return TALLY_OK;
}

tally_status tally_rewind(tally_run *run, int64_t step, const int64_t *epoch, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "rewind", error));
    tally_error cause;
    return tally_run_conclude(run, rewind_to(run, step, epoch, &cause), &cause, error);
}
