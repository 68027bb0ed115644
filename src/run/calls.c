/* The calls of a training loop that may exchange: commit, end_epoch and flush. */
#include "base/clock.h"
#include "run/run.h"

/* The bytes of commits that one rank holds back, and those at which one of several warns. */
enum { HELD_ALONE = 16 << 20, HELD_AMONG_RANKS = TALLY_MAX_FRAME_BYTES / 8 };

tally_status tally_run_check_open(const tally_run *run, const char *call, tally_error *error) {
    if (run->table.closed)
        return tally_fail(error, TALLY_CLOSED, "cannot %s: the run %s", call,
                          run->failed ? "has failed" : "is closed");
    if (tally_run_is_forked(run))
        return tally_fail(error, TALLY_CLOSED,
                          "cannot %s in a forked process: the run belongs to its parent; return "
                          "the values and log them there",
                          call);
    return TALLY_OK;
}

tally_status tally_run_conclude(tally_run *run, tally_status status, const tally_error *cause,
                                tally_error *error) {
    if (status != TALLY_OK && status != TALLY_INVALID) {
        run->failed = true; /* An exchange may be half done, so no other may follow. */
        tally_abandon(run, TALLY_FAILED, cause->message);
    }
    tally_run_deliver_warnings(run);
    if (status != TALLY_OK)
        return tally_fail(error, status, "%s", cause->message);
    if (run->nonfinite.status == TALLY_OK)
        return TALLY_OK;
    run->nonfinite.status = TALLY_OK;
    return tally_fail(error, TALLY_NONFINITE, "%s", run->nonfinite.message);
}

/* Many commits wait for an exchange. A run of one rank has nobody to agree with, so it writes them.
 * The caller expects no exchange here, so a non-finite value is raised by the next that is due. */
static tally_status relieve(tally_run *run, tally_error *error) {
    if (tally_run_world_size(run) == 1) {
        TALLY_TRY(tally_run_check_open(run, "commit", error));
        tally_error cause;
        tally_status status = tally_run_exchange(run, TALLY_CALL_COMMIT, NULL, NULL, &cause);
        if (status != TALLY_OK)
            return tally_run_conclude(run, status, &cause, error);
    } else if (!run->told_held && tally_outbox_held_bytes(&run->outbox) > HELD_AMONG_RANKS) {
        run->told_held = true;
        tally_warn(run->warnings,
                   "%d MiB of commits wait for an exchange, which can carry %d MiB at most; call "
                   "flush() on all ranks from time to time, or lower sync_every",
                   HELD_AMONG_RANKS >> 20, TALLY_MAX_FRAME_BYTES >> 20);
    }
    tally_run_deliver_warnings(run);
    return TALLY_OK;
}

tally_status tally_commit_at(tally_run *run, const int64_t *step, double wall_time,
                             tally_error *error) {
    /* Asking for the process id is a system call, which a commit that stays here can do without. */
    bool exchanges = tally_commits_to_exchange(run) == 1;
    if (exchanges || run->table.closed)
        TALLY_TRY(tally_run_check_open(run, "commit", error));
    if (!isfinite(wall_time))
        return tally_fail(error, TALLY_INVALID, "cannot commit at the time %g", wall_time);

    const tally_fields *logged = &run->table.fields;
    if (step || logged->given & TALLY_FIELD_STEP)
        run->next_step = step ? *step : logged->step;
    run->next_step = tally_step_after(run->next_step);
    tally_outbox_commit(&run->outbox, &run->table, step, wall_time);
    if (!exchanges)
        return tally_outbox_held_bytes(&run->outbox) > HELD_ALONE ? relieve(run, error) : TALLY_OK;
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_COMMIT, NULL, NULL, &cause);
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_commit(tally_run *run, const int64_t *step, tally_error *error) {
    return tally_commit_at(run, step, tally_wall_time(), error);
}

tally_status tally_end_epoch(tally_run *run, const int64_t *step, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "end the epoch", error));
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_END_EPOCH, step, NULL, &cause);
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_flush(tally_run *run, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "flush", error));
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_FLUSH, NULL, NULL, &cause);
    if (status == TALLY_OK && run->writer) {
        tally_run_before_wait(run);
        tally_writer_flush(run->writer);
        tally_sinks_flush(run->sinks);
        tally_run_after_wait(run);
    }
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_update_config(tally_run *run, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "update the config", error));
    TALLY_TRY(tally_config_check(settings, count, error));
    if (run->writer)
        tally_writer_add_config(run->writer, settings, count, run->next_step);
    else if (run->sinks)
        tally_sinks_offer_config(run->sinks, settings, count);
    tally_run_append(run);
    tally_run_deliver_warnings(run);
    return TALLY_OK;
}
