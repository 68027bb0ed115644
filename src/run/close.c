/* The ways in which a run ends. */
#include <stdlib.h>

#include "run/run.h"

static void shut_down(tally_run *run, tally_outcome outcome) {
    run->table.closed = true;
    run->failed = outcome == TALLY_FAILED;
    tally_gather_disconnect(&run->gather);
    if (!run->sinks)
        return;
    tally_writer *writer = run->writer;
    tally_sinks *sinks = run->sinks;
    run->writer = NULL;
    run->sinks = NULL;
    tally_run_before_wait(run);
    if (writer)
        tally_writer_end(writer, &run->counters, outcome);
    tally_sinks_close(sinks, outcome);
    tally_writer_free(writer);
    tally_run_after_wait(run);
}

tally_status tally_close(tally_run *run, tally_error *error) {
    if (run->table.closed || tally_run_is_forked(run))
        return TALLY_OK;
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_CLOSE, NULL, NULL, &cause);
    if (status == TALLY_OK && run->gather.lowest == TALLY_CALL_CLOSE) {
        tally_derivations_tell_unused(&run->derivations, tally_run_series(run), run->warnings);
        shut_down(run, TALLY_FINISHED);
    }
    return tally_run_conclude(run, status, &cause, error);
}

void tally_abandon(tally_run *run, tally_outcome outcome, const char *reason) {
    if (run->table.closed || tally_run_is_forked(run))
        return;
    tally_error cause;
    if (tally_run_world_size(run) > 1)
        tally_run_keep_unexchanged(run);
    else if (!run->failed && tally_run_exchange(run, TALLY_CALL_CLOSE, NULL, NULL, &cause))
        tally_warn(run->warnings, "the last values were not written: %s", cause.message);
    if (outcome == TALLY_FAILED)
        tally_run_add_event(run, "failed", run->counters.step, "%s",
                            reason ? reason : "the job failed");
    shut_down(run, outcome == TALLY_FAILED ? TALLY_FAILED : TALLY_EXITED);
    tally_run_deliver_warnings(run);
}

void tally_run_free(tally_run *run) {
    if (!run)
        return;
    tally_abandon(run, TALLY_EXITED, NULL);
    tally_warnings_release(run->warnings);
    tally_table_free(&run->table);
    tally_outbox_free(&run->outbox);
    tally_gather_free(&run->gather);
    tally_merge_free(&run->merge);
    tally_derivations_free(&run->derivations);
    tally_buffer_free(&run->snapshots);
    tally_buffer_free(&run->scratch);
    tally_buffer_free(&run->state);
    tally_run_free_gpu_gauge(run);
    free(run);
}
