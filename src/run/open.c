/* Opening a run. The ranks first compare their settings. Then the writer opens the folder and the
 * sinks, and tells the others where the run stands. A failure on any rank fails all of them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/structs.h"
#include "run/agreement.h"
#include "run/folder.h"
#include "run/run.h"
#include "runlog/parts.h"
#include "runlog/settings.h"

static tally_status check_options(tally_run *run, const tally_run_options *options,
                                  tally_error *error) {
    if (options->refusal)
        return tally_fail(error, TALLY_INVALID, "%s", options->refusal);
    if (options->writer_rank < 0 || options->writer_rank >= tally_run_world_size(run))
        return tally_fail(error, TALLY_INVALID, "writer_rank is %d, but the ranks are 0 to %d",
                          options->writer_rank, tally_run_world_size(run) - 1);
    if (options->sync_every < 0)
        return tally_fail(error, TALLY_INVALID, "sync_every is %" PRId64 "; it must be at least 1",
                          options->sync_every);
    if (options->lag < 0 || options->lag > TALLY_MAX_LAG)
        return tally_fail(error, TALLY_INVALID, "lag is %" PRId64 "; it must be from 0 to %d",
                          options->lag, TALLY_MAX_LAG);
    if (options->part)
        TALLY_TRY(tally_check_part_name(options->part, error));
    if (options->part && options->next_free_dir)
        return tally_fail(error, TALLY_INVALID,
                          "a part belongs in its run's folder, so it cannot take a new one; give "
                          "it that run's dir, or the part another name");
    if (tally_run_is_writer(run))
        TALLY_TRY(tally_recorder_check(options, error));
    else if (tally_config_check(options->config, options->config_count, NULL) != TALLY_OK)
        return TALLY_OK; /* Only the writer's must be sound. */
    return tally_config_merge(&run->config, options->config, options->config_count, error);
}

static tally_status agree_on_settings(tally_run *run, const tally_run_options *options,
                                      tally_error *error) {
    tally_buffer *out = &run->message;
    if (tally_put_outcome(out, check_options(run, options, error), error)) {
        tally_put_format(out, "backend=\"%s\", writer_rank=%d, sync_every=",
                         run->reducer.gather.transport.name, options->writer_rank);
        if (options->sync_every == TALLY_SYNC_NEVER)
            tally_put_text(out, "None");
        else
            tally_put_format(out, "%" PRId64, options->sync_every);
        if (options->lag)
            tally_put_format(out, ", lag=%" PRId64, options->lag);
        if (options->part)
            tally_put_format(out, ", part=\"%s\"", options->part);
    }
    tally_status status =
        tally_gather_messages(&run->reducer.gather, TALLY_CALL_OPEN, &run->message, error);
    if (status == TALLY_SYNC)
        return tally_fail(error, status,
                          "cannot open the run: %.800s; all ranks must open it, and code under `if "
                          "rank == 0:` needs backend=\"serial\"",
                          error->message);
    TALLY_TRY(status);
    TALLY_TRY(tally_take_outcomes(&run->reducer.gather, "open the run", TALLY_SYNC, error));
    return tally_check_same_text(&run->reducer.gather, "opened the run with", error);
}

static void announce_resume(tally_run *run, const tally_run_options *options) {
    const tally_counters *counters = &run->at.counters;
    /* A run whose rows are given their epochs, as under Lightning, counts none of its own. */
    char epoch[sizeof ", epoch -9223372036854775808"] = "";
    if (counters->epoch != 0)
        (void)snprintf(epoch, sizeof epoch, ", epoch %" PRId64, counters->epoch);
    tally_recorder_tell(&run->recorder, "resume", counters->step, "reopened at step %" PRId64 "%s",
                        counters->step, epoch);
    tally_recorder_append(&run->recorder);
    if (!run->is_reopened && options->part)
        tally_warn(run->reducer.caller.warnings,
                   "continuing the part \"%s\" of the run in %.600s at step %" PRId64
                   "%s; for a new part, use another name",
                   options->part, options->dir, counters->step, epoch);
    else if (!run->is_reopened)
        tally_warn(run->reducer.caller.warnings,
                   "continuing the run in %.600s at step %" PRId64
                   "%s; for a new run, use another folder",
                   options->dir, counters->step, epoch);
}

static tally_status open_recorder(tally_run *run, tally_run_options options, tally_buffer *dir,
                                  tally_writer_start *start, tally_error *error) {
    const tally_caller *caller = &run->reducer.caller;
    if (options.dir) {
        tally_before_wait(caller);
        tally_status status = tally_choose_folder(options.dir, options.next_free_dir, dir, error);
        tally_after_wait(caller);
        if (status != TALLY_OK) {
            tally_recorder_decline(&options);
            return status;
        }
        if (options.next_free_dir) {
            options.dir = tally_buffer_text(dir);
            options.resume = false;
        }
    }
    return tally_recorder_open(&run->recorder, caller, &options, start, error);
}

/* Only the settings that a reopened run was not given again travel, since a config may be large. */
static void put_earlier_settings(tally_run *run, bool resumed) {
    const tally_config *all = resumed ? tally_writer_config(run->recorder.writer) : &run->config;
    tally_setting *earlier = calloc(all->count + 1, sizeof *earlier);
    size_t count = 0;
    for (size_t i = 0; earlier && i < all->count; i++)
        if (!tally_config_find(&run->config, all->settings[i].key))
            earlier[count++] = all->settings[i];
    run->message.failed |= !earlier;
    tally_put_settings(&run->message, earlier, count);
    free(earlier);
}

static void write_start(tally_run *run, const tally_run_options *options, tally_error *error) {
    tally_writer_start start = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer dir = {0};
    tally_status status = open_recorder(run, *options, &dir, &start, error);
    run->at = (tally_state_head){.sequence = start.sequence, .counters = start.counters};
    memcpy(run->at.run_id, start.run_id, TALLY_RUN_ID_SIZE);
    if (!tally_put_outcome(&run->message, status, error))
        return;
    if (start.resumed)
        announce_resume(run, options);
    tally_put_state_head(&run->message, &run->at);
    tally_put_buffer(&run->message, &dir);
    put_earlier_settings(run, start.resumed);
    tally_run_put_logged_totals(run, &run->message);
}

static tally_status take_folder(tally_run *run, tally_cursor *in, tally_error *error) {
    tally_cursor dir = tally_get_sized(in);
    size_t length = tally_cursor_left(&dir);
    if (length && !(run->dir = strndup((const char *)dir.at, length)))
        return tally_fail_memory(error);
    tally_status status = tally_get_settings(in, &run->config);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    return status == TALLY_OK ? TALLY_OK : tally_fail_frame(error, run->reducer.writer_rank);
}

static tally_status share_start(tally_run *run, const tally_run_options *options,
                                tally_error *error) {
    tally_gather *gather = &run->reducer.gather;
    if (tally_run_is_writer(run))
        write_start(run, options, error);
    else
        tally_put_outcome(&run->message, TALLY_OK, NULL);
    TALLY_TRY(tally_gather_messages(gather, TALLY_CALL_OPEN, &run->message, error));
    TALLY_TRY(tally_take_outcomes(gather, "open the run", TALLY_SYNC, error));

    tally_cursor in = tally_frame_of(gather, options->writer_rank)->tail;
    run->at = tally_get_state_head(&in);
    memcpy(run->id, run->at.run_id, sizeof run->id);
    if (options->part)
        tally_make_state_id(run->at.run_id, options->part);
    run->next_step = run->at.counters.step;
    run->watch.has_step = run->watch.counts = run->next_step != 0;
    TALLY_TRY(take_folder(run, &in, error));
    tally_scope_clear(&run->scope); /* Rates do not count the time that opening took. */
    return tally_run_take_logged_totals(run, &in, error);
}

static bool keep_waiting(void *context) {
    tally_run *run = context;
    tally_deliver_warnings(&run->reducer.caller);
    return !run->keep_waiting || run->keep_waiting(run->reducer.caller.context);
}

/* `run` is NULL if memory is short. */
static tally_status join_ranks(tally_run *run, const tally_run_options *options,
                               tally_error *error) {
    tally_caller caller = {NULL, options->context, options->on_warning, options->before_wait,
                           options->after_wait};
    if (!run || tally_reducer_init(&run->reducer, &caller, &run->scope, 1, error) != TALLY_OK) {
        if (options->transport && options->transport->release)
            options->transport->release(options->transport->self);
        return tally_fail_memory(error);
    }
    run->reducer.writer_rank = options->writer_rank;
    run->scope.table.warnings = run->reducer.caller.warnings;
    run->sync_every = options->sync_every;
    run->lag = options->lag;
    run->keep_waiting = options->keep_waiting;
    run->fork_depth = tally_fork_depth();
    tally_warnings_on_wait(run->reducer.caller.warnings, keep_waiting, run);
    TALLY_TRY(tally_reducer_connect(&run->reducer, options->transport, error));
    return agree_on_settings(run, options, error);
}

tally_status tally_run_start(const tally_run_options *options, bool is_reopened, tally_run **run,
                             tally_error *error) {
    *run = NULL;
    tally_run_options whole = tally_run_defaults();
    if (options && !TALLY_IS_SIZED(options))
        return tally_fail(error, TALLY_INVALID,
                          "start the run's options from tally_run_defaults()");
    if (options)
        TALLY_COPY_FIELDS(&whole, options);

    tally_run *opened = calloc(1, sizeof *opened);
    tally_error cause;
    tally_status status = join_ranks(opened, &whole, &cause);
    if (status != TALLY_OK || !tally_run_is_writer(opened))
        tally_recorder_decline(&whole);
    if (status == TALLY_OK) {
        opened->is_reopened = is_reopened;
        status = share_start(opened, &whole, &cause);
    }
    if (status != TALLY_OK) {
        if (opened)
            tally_run_shut_down(opened, TALLY_FAILED);
        tally_run_free(opened);
        return tally_fail(error, status, "%s", cause.message);
    }
    *run = opened;
    tally_deliver_warnings(&opened->reducer.caller);
    return TALLY_OK;
}

tally_status tally_run_open(const tally_run_options *options, tally_run **run, tally_error *error) {
    return tally_run_start(options, false, run, error);
}
