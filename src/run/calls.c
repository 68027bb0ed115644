/* The calls that a training loop makes on an open run. */
#include "base/clock.h"
#include "run/run.h"

/* The bytes of commits that one rank holds back, and those at which one of several warns. */
enum { HELD_ALONE = 16 << 20, HELD_AMONG_RANKS = TALLY_MAX_FRAME_BYTES / 8 };

tally_status tally_define(tally_run *run, const char *name, const tally_metric_options *options,
                          tally_metric **metric, tally_error *error) {
    return tally_scope_define(&run->scope, name, options, NULL, metric, error);
}

tally_status tally_derive(tally_run *run, const char *name, tally_derivation function,
                          void *context, const char *const *sources, size_t count,
                          tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "derive", error));
    return tally_scope_derive(&run->scope, name, function, context, sources, count, error);
}

/* Many commits wait for an exchange. A run of one rank has nobody to agree with, so it writes them.
 * The caller expects no exchange here, so a non-finite value is raised by the next that is due. */
static tally_status relieve(tally_run *run, size_t held_bytes, const tally_moment *moment,
                            tally_error *error) {
    if (tally_run_world_size(run) == 1) {
        TALLY_TRY(tally_run_check_open(run, "commit", error));
        tally_error cause;
        tally_status status = run->lag
                                  ? tally_run_close_batch(run, moment, &cause)
                                  : tally_run_exchange(run, TALLY_CALL_COMMIT, NULL, NULL, &cause);
        if (status != TALLY_OK)
            return tally_run_conclude(run, status, &cause, error);
    } else if (!run->told_held && held_bytes > HELD_AMONG_RANKS) {
        run->told_held = true;
        tally_warn(run->reducer.caller.warnings,
                   "%d MiB of commits wait for an exchange, which can carry %d MiB at most; call "
                   "flush() on all ranks from time to time, or lower sync_every",
                   HELD_AMONG_RANKS >> 20, TALLY_MAX_FRAME_BYTES >> 20);
    }
    tally_deliver_warnings(&run->reducer.caller);
    return TALLY_OK;
}

static inline void count_commit(tally_run *run, const int64_t *step) {
    const tally_fields *logged = &run->scope.table.fields;
    if (step || logged->given & TALLY_FIELD_STEP)
        run->next_step = step ? *step : logged->step;
    run->next_step = tally_step_after(run->next_step);
    run->has_committed = true;
}

tally_status tally_run_add_commit(tally_run *run, const int64_t *step, const tally_moment *moment,
                                  tally_error *error) {
    tally_scope *scope = &run->scope;
    tally_backlog *backlog = &run->backlog;
    count_commit(run, step);
    if (run->lag) {
        tally_outbox_commit_to(&scope->outbox, &scope->table, step, moment->wall_time,
                               &backlog->open);
        backlog->commit_count++;
        backlog->commits_made++;
        run->reducer.snapshots_hold = false;
    } else {
        tally_outbox_commit(&scope->outbox, &scope->table, step, moment->wall_time);
    }
    if (run->lag && backlog->open.commit_count == run->sync_every) {
        tally_error cause;
        tally_status status = tally_run_close_batch(run, moment, &cause);
        return status == TALLY_OK ? TALLY_OK : tally_run_conclude(run, status, &cause, error);
    }
    size_t held = tally_outbox_held_bytes(&scope->outbox) + tally_batch_bytes(&backlog->open);
    return held > HELD_ALONE ? relieve(run, held, moment, error) : TALLY_OK;
}

tally_status tally_run_keep_pace(tally_run *run, int64_t held_back, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "commit", error));
    tally_error cause;
    tally_status status = tally_run_write_due(run, held_back, &cause);
    if (status == TALLY_OK && run->reducer.nonfinite.status != TALLY_OK) {
        if (held_back)
            return TALLY_OK;
        status = tally_run_meet(run, &cause);
    }
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_commit_at(tally_run *run, const int64_t *step, double wall_time,
                             tally_error *error) {
    bool exchanges = run->lag || tally_commits_to_exchange(run) == 1;
    if (exchanges || run->scope.table.closed)
        TALLY_TRY(tally_run_check_open(run, "commit", error));
    if (!isfinite(wall_time))
        return tally_fail(error, TALLY_INVALID, "cannot commit at the time %g", wall_time);
    if (run->lag || !exchanges) {
        tally_moment moment = tally_run_now(run, wall_time);
        TALLY_TRY(tally_run_add_commit(run, step, &moment, error));
        return run->lag ? tally_run_keep_pace(run, 0, error) : TALLY_OK;
    }
    count_commit(run, step);
    tally_outbox_commit(&run->scope.outbox, &run->scope.table, step, wall_time);
    tally_error cause;
    tally_status status = tally_run_exchange(run, TALLY_CALL_COMMIT, NULL, NULL, &cause);
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_commit(tally_run *run, const int64_t *step, tally_error *error) {
    return tally_commit_at(run, step, tally_wall_time(), error);
}

/* Commits are matched by their order, so ranks that have made fewer must first wait for the others.
 * That also leaves the earlier commits their own rates. */
tally_status tally_commit_aside(tally_run *run, const int64_t *step, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "commit", error));
    tally_error cause;
    tally_status status = tally_run_exchange_aside(run, &cause);
    if (status == TALLY_OK && run->reducer.nonfinite.status == TALLY_OK) {
        run->has_committed = true;
        run->scope.table.fields.given |= TALLY_FIELD_ASIDE;
        tally_outbox_commit(&run->scope.outbox, &run->scope.table, step, tally_wall_time());
        status = tally_run_exchange_aside(run, &cause);
    }
    return tally_run_conclude(run, status, &cause, error);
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
    if (status == TALLY_OK)
        tally_recorder_flush(&run->recorder);
    return tally_run_conclude(run, status, &cause, error);
}

tally_status tally_run_update_config(tally_run *run, const tally_setting *settings, size_t count,
                                     int64_t step, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "update the config", error));
    TALLY_TRY(tally_config_check(settings, count, error));
    TALLY_TRY(tally_config_merge(&run->config, settings, count, error));
    tally_recorder_add_config(&run->recorder, settings, count, step);
    tally_recorder_append(&run->recorder);
    tally_deliver_warnings(&run->reducer.caller);
    return TALLY_OK;
}

tally_status tally_update_config(tally_run *run, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    return tally_run_update_config(run, settings, count, run->next_step, error);
}
