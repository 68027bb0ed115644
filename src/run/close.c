/* The ways in which a run ends. */
#include <stdlib.h>

#include "run/under_way.h"
#include "system/gauge.h"
#include "system/monitor.h"

tally_status tally_run_conclude(tally_run *run, tally_status status, const tally_error *cause,
                                tally_error *error) {
    if (status != TALLY_OK && status != TALLY_INVALID) {
        run->failed = true; /* An exchange may be half done, so no other may follow. */
        tally_abandon(run, TALLY_FAILED, cause->message);
    }
    tally_deliver_warnings(&run->reducer.caller);
    if (status != TALLY_OK)
        return tally_fail(error, status, "%s", cause->message);
    if (run->reducer.nonfinite.status == TALLY_OK)
        return TALLY_OK;
    run->reducer.nonfinite.status = TALLY_OK;
    return tally_fail(error, TALLY_NONFINITE, "%s", run->reducer.nonfinite.message);
}

void tally_run_shut_down(tally_run *run, tally_outcome outcome) {
    run->failed = outcome == TALLY_FAILED;
    tally_reducer_close(&run->reducer);
    tally_recorder_close(&run->recorder, run->at.sequence, &run->at.counters, outcome);
}

tally_status tally_close(tally_run *run, tally_error *error) {
    if (run->scope.table.closed || tally_run_is_forked(run))
        return TALLY_OK;
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_CLOSE, NULL, NULL, &cause);
    if (status == TALLY_OK && run->reducer.gather.lowest == TALLY_CALL_CLOSE) {
        tally_derivations_tell_unused(&run->scope.derivations, &run->scope.catalog.series,
                                      run->reducer.caller.warnings);
        tally_run_shut_down(run, TALLY_FINISHED);
    }
    return tally_run_conclude(run, status, &cause, error);
}

/* One rank can still write out its open windows. A job may save a checkpoint afterwards, and that
 * must not find them closed, so the state and the step stay as they were before. */
static tally_status write_last_values(tally_run *run, tally_error *error) {
    if (tally_run_unexchanged(run))
        TALLY_TRY(tally_run_exchange(run, TALLY_CALL_FLUSH, NULL, NULL, error));
    tally_run_write_state(run, &run->last_state);
    int64_t step = run->next_step;
    tally_status status = tally_run_exchange(run, TALLY_CALL_CLOSE, NULL, NULL, error);
    run->next_step = step;
    return status;
}

/* How many rows have arrived early differs between ranks, so the state stays as it was before. */
static void keep_what_is_left(tally_run *run, tally_outcome outcome) {
    if (run->backlog.first && run->backlog.first->has_arrived) {
        run->last_state_lacks = !tally_run_write_state(run, &run->last_state);
        tally_run_write_arrived(run);
    }
    tally_run_keep_unexchanged(run, outcome);
}

void tally_abandon(tally_run *run, tally_outcome outcome, const char *reason) {
    if (run->scope.table.closed || tally_run_is_forked(run))
        return;
    tally_error cause;
    if (tally_run_world_size(run) > 1)
        keep_what_is_left(run, outcome);
    else if (!run->failed && write_last_values(run, &cause) != TALLY_OK)
        tally_warn(run->reducer.caller.warnings, "the last values were not written: %s",
                   cause.message);
    if (outcome == TALLY_FAILED)
        tally_recorder_tell(&run->recorder, "failed", run->at.counters.step, "%s",
                            reason ? reason : "the job failed");
    tally_run_shut_down(run, outcome == TALLY_FAILED ? TALLY_FAILED : TALLY_EXITED);
    tally_deliver_warnings(&run->reducer.caller);
}

void tally_run_free(tally_run *run) {
    if (!run)
        return;
    tally_abandon(run, TALLY_EXITED, NULL);
    tally_reducer_free(&run->reducer);
    tally_backlog_free(&run->backlog);
    tally_buffer_free(&run->message);
    tally_buffer_free(&run->state);
    tally_buffer_free(&run->last_state);
    tally_gauge_free(run->gpu_gauge);
    tally_monitor_free(run->monitor);
    free(run->aside.points);
    free(run->aside.places);
    tally_config_free(&run->config);
    free(run->dir);
    free(run);
}
