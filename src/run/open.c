/* Opening a run. The ranks first compare their settings. Then the writer opens the folder and the
 * sinks, and tells the others where the run stands. A failure on any rank fails all of them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/run_id.h"
#include "run/run.h"
#include "run/verdict.h"

static tally_sink_list sinks_of(const tally_run_options *options) {
    return (tally_sink_list){options->sinks, options->sink_count, options->custom_sinks,
                             options->custom_sink_count};
}

static tally_status check_options(tally_run *run, tally_error *error) {
    const tally_run_options *options = &run->options;
    if (options->refusal)
        return tally_fail(error, TALLY_INVALID, "%s", options->refusal);
    if (options->writer_rank < 0 || options->writer_rank >= tally_run_world_size(run))
        return tally_fail(error, TALLY_INVALID, "writer_rank is %d, but the ranks are 0 to %d",
                          options->writer_rank, tally_run_world_size(run) - 1);
    if (options->sync_every < 0)
        return tally_fail(error, TALLY_INVALID, "sync_every is %" PRId64 "; it must be at least 1",
                          options->sync_every);
    if (!tally_run_is_writer(run))
        return TALLY_OK;
    if (options->dir)
        TALLY_TRY(tally_check_folder_name(options->dir, error));
    TALLY_TRY(tally_config_check(options->config, options->config_count, error));
    tally_sink_list sinks = sinks_of(options);
    return tally_sinks_check(&sinks, options->dir, error);
}

static tally_status agree_on_settings(tally_run *run, tally_error *error) {
    const tally_run_options *options = &run->options;
    tally_buffer *out = &run->scratch;
    if (tally_put_verdict(out, check_options(run, error), error)) {
        tally_put_format(out,
                         "backend=\"%s\", writer_rank=%d, sync_every=", run->gather.transport.name,
                         options->writer_rank);
        if (options->sync_every == TALLY_SYNC_NEVER)
            tally_put_text(out, "None");
        else
            tally_put_format(out, "%" PRId64, options->sync_every);
    }
    tally_status status = tally_run_gather_scratch(run, TALLY_CALL_OPEN, error);
    if (status == TALLY_SYNC)
        return tally_fail(error, status,
                          "cannot open the run: %.800s; all ranks must open it, and code under `if "
                          "rank == 0:` needs backend=\"serial\"",
                          error->message);
    TALLY_TRY(status);
    TALLY_TRY(tally_take_verdicts(&run->gather, "open the run", TALLY_SYNC, error));
    return tally_check_same_text(&run->gather, "opened the run with", error);
}

/* Takes over the custom sinks, also on failure. */
static tally_status open_outputs(tally_run *run, tally_writer_start *start, tally_error *error) {
    const tally_run_options *options = &run->options;
    tally_sink_list sinks = sinks_of(options);
    tally_status status = TALLY_OK;
    if (options->dir) {
        tally_run_before_wait(run);
        status = tally_writer_open(options->dir, options->resume, run->warnings, &run->writer,
                                   start, error);
        tally_run_after_wait(run);
    } else {
        *start = (tally_writer_start){.start_time = tally_wall_time()};
        tally_make_run_id(start->run_id);
    }
    if (status != TALLY_OK) {
        tally_sinks_decline(&sinks);
        return status;
    }
    run->counters = start->counters;
    if (run->writer) {
        tally_writer_add_config(run->writer, options->config, options->config_count,
                                start->counters.step);
        tally_run_append(run);
    }
    TALLY_TRY(tally_sinks_open(&sinks, options->dir, run->writer, start, run->warnings, &run->sinks,
                               error));
    if (!run->writer)
        tally_sinks_offer_config(run->sinks, options->config, options->config_count);
    return TALLY_OK;
}

static void announce_resume(tally_run *run, const tally_counters *counters) {
    /* A run whose rows are given their epochs, as under Lightning, counts none of its own. */
    char epoch[sizeof ", epoch -9223372036854775808"] = "";
    if (counters->epoch != 0)
        (void)snprintf(epoch, sizeof epoch, ", epoch %" PRId64, counters->epoch);
    tally_run_add_event(run, "resume", counters->step, "reopened at step %" PRId64 "%s",
                        counters->step, epoch);
    tally_run_append(run);
    tally_warn(run->warnings,
               "continuing the run in %.600s at step %" PRId64
               "%s; for a new run, use another folder",
               run->options.dir, counters->step, epoch);
}

static void write_start(tally_run *run, tally_error *error) {
    tally_buffer *out = &run->scratch;
    tally_writer_start start;
    if (!tally_put_verdict(out, open_outputs(run, &start, error), error))
        return;
    if (start.resumed)
        announce_resume(run, &start.counters);
    tally_put_bytes(out, start.run_id, TALLY_RUN_ID_SIZE - 1);
    tally_put_signed(out, start.sequence);
    tally_put_counters(out, &start.counters);
    tally_run_put_logged_totals(run, out);
}

static tally_status share_start(tally_run *run, tally_error *error) {
    if (tally_run_is_writer(run))
        write_start(run, error);
    else
        tally_put_verdict(&run->scratch, TALLY_OK, NULL);
    TALLY_TRY(tally_run_gather_scratch(run, TALLY_CALL_OPEN, error));
    TALLY_TRY(tally_take_verdicts(&run->gather, "open the run", TALLY_SYNC, error));

    tally_cursor in = run->gather.frames[run->options.writer_rank].tail;
    tally_get_into(&in, run->run_id, TALLY_RUN_ID_SIZE - 1);
    run->sequence = run->snapshots_sequence = tally_get_place(&in);
    run->counters = tally_get_counters(&in);
    run->next_step = run->counters.step;
    return tally_run_take_logged_totals(run, &in, error);
}

static bool keep_waiting(void *context) {
    tally_run *run = context;
    tally_run_deliver_warnings(run);
    return !run->options.keep_waiting || run->options.keep_waiting(run->options.context);
}

static tally_status start_run(tally_run *run, tally_error *error) {
    tally_status status = tally_gather_init(&run->gather, run->options.transport, error);
    if (status == TALLY_OK && !(run->warnings = tally_warnings_new()))
        status = tally_fail_memory(error);
    if (status == TALLY_OK) {
        tally_warnings_on_wait(run->warnings, keep_waiting, run);
        status = agree_on_settings(run, error);
    }
    if (status != TALLY_OK || !tally_run_is_writer(run)) {
        tally_sink_list sinks = sinks_of(&run->options);
        tally_sinks_decline(&sinks);
    }
    return status == TALLY_OK ? share_start(run, error) : status;
}

static void undo_start(tally_run *run) {
    run->table.closed = true;
    tally_gather_disconnect(&run->gather);
    tally_run_before_wait(run);
    if (run->writer)
        tally_writer_end(run->writer, &run->counters, TALLY_FAILED);
    tally_sinks_close(run->sinks, TALLY_FAILED);
    tally_writer_free(run->writer);
    tally_run_after_wait(run);
    tally_run_free(run);
}

tally_status tally_run_open(const tally_run_options *options, tally_run **run, tally_error *error) {
    *run = NULL;
    tally_run_options defaults = tally_run_defaults();
    if (!options)
        options = &defaults;
    if (options->size < sizeof *options)
        return tally_fail(error, TALLY_INVALID,
                          "start the run's options from tally_run_defaults()");
    tally_run *opened = calloc(1, sizeof *opened);
    if (!opened) {
        tally_sink_list sinks = sinks_of(options);
        tally_sinks_decline(&sinks);
        if (options->transport && options->transport->release)
            options->transport->release(options->transport->self);
        return tally_fail_memory(error);
    }
    tally_table_init(&opened->table);
    opened->options = *options;
    opened->process = getpid();

    tally_error cause;
    tally_status status = start_run(opened, &cause);
    if (status != TALLY_OK) {
        undo_start(opened);
        return tally_fail(error, status, "%s", cause.message);
    }
    opened->started.step = opened->started.epoch = tally_steady_time();
    *run = opened;
    tally_run_deliver_warnings(opened);
    return TALLY_OK;
}
