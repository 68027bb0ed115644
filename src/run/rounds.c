/* A collective call of a run: it exchanges, round after round, until the others have come to it. */
#include "run/run.h"

static tally_status go_round(tally_run *run, tally_request request, tally_error *error) {
    tally_job_reducer *reducer = &run->reducer;
    enum { MANY_STEPS = 10 };
    if (tally_call_closes_windows(request.call) && !run->has_committed &&
        run->scope.table.step_count >= MANY_STEPS)
        tally_table_tell_of_steps(&run->scope.table);
    tally_run_append_aside(run);
    if (run->backlog.commit_count)
        TALLY_TRY(tally_run_catch_up(run, error));
    do {
        TALLY_TRY(tally_reducer_exchange(reducer, &request, tally_run_take_row, run, error));
        run->next_step = run->at.counters.step;
        if (tally_call_closes_windows(reducer->gather.lowest))
            tally_know_all_empty(reducer);
        if (reducer->gather.lowest == TALLY_CALL_END_EPOCH) {
            run->at.counters.epoch = tally_step_after(run->at.counters.epoch);
            tally_recorder_add_counters(&run->recorder, run->at.sequence, &run->at.counters);
        }
        if (reducer->gather.lowest == TALLY_CALL_FLUSH) /* A state may be saved next. */
            tally_recorder_add_place(&run->recorder, run->at.sequence, &run->at.counters);
        tally_run_append_aside(run);
        tally_recorder_append(&run->recorder);
    } while (!tally_is_complete(reducer, &request) &&
             (reducer->nonfinite.status == TALLY_OK || !tally_run_may_raise(run)));
    return TALLY_OK;
}

tally_status tally_run_exchange(tally_run *run, tally_call call, const int64_t *step,
                                const tally_buffer *message, tally_error *error) {
    tally_request request = {
        .call = call, .steps = 1, .epochs = 1, .step = step, .message = message};
    return go_round(run, request, error);
}

tally_status tally_run_exchange_aside(tally_run *run, tally_error *error) {
    return go_round(run, (tally_request){.call = TALLY_CALL_COMMIT, .place = TALLY_PLACE_ASIDE},
                    error);
}
