#include "run/recorder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/run_id.h"
#include "base/utf8.h"

static tally_sink_list sinks_of(const tally_run_options *options) {
    return (tally_sink_list){options->sinks, options->sink_count, options->custom_sinks,
                             options->custom_sink_count};
}

tally_status tally_recorder_check(const tally_run_options *options, tally_error *error) {
    if (options->dir)
        TALLY_TRY(tally_check_folder_name(options->dir, error));
    else if (options->part)
        return tally_fail(error, TALLY_INVALID, "a part needs the folder of its run");
    TALLY_TRY(tally_config_check(options->config, options->config_count, error));
    tally_sink_list sinks = sinks_of(options);
    return tally_sinks_check(&sinks, options->dir, error);
}

void tally_recorder_decline(const tally_run_options *options) {
    tally_sink_list sinks = sinks_of(options);
    tally_sinks_decline(&sinks);
}

tally_status tally_recorder_open(tally_recorder *recorder, const tally_caller *caller,
                                 const tally_run_options *options, tally_writer_start *start,
                                 tally_error *error) {
    *recorder = (tally_recorder){.caller = caller};
    *start = (tally_writer_start){.start_time = tally_wall_time()};
    if (options->dir) {
        tally_before_wait(caller);
        tally_status status = tally_writer_open(options->dir, options->part, options->resume,
                                                caller->warnings, &recorder->writer, start, error);
        tally_after_wait(caller);
        if (status != TALLY_OK) {
            tally_recorder_decline(options);
            return status;
        }
        tally_recorder_add_config(recorder, options->config, options->config_count,
                                  start->counters.step);
        tally_recorder_append(recorder);
    } else {
        tally_make_run_id(start->run_id);
    }
    tally_sink_list sinks = sinks_of(options);
    TALLY_TRY(tally_sinks_open(&sinks, options->dir, options->part, recorder->writer, start,
                               caller->warnings, &recorder->sinks, error));
    if (!options->dir)
        tally_recorder_add_config(recorder, options->config, options->config_count, 0);
    return TALLY_OK;
}

void tally_recorder_close(tally_recorder *recorder, int64_t place, const tally_counters *counters,
                          tally_outcome outcome) {
    tally_recorder open = *recorder;
    *recorder = (tally_recorder){0};
    if (!open.writer && !open.sinks)
        return;
    tally_before_wait(open.caller);
    if (open.writer) {
        tally_writer_reach(open.writer, place);
        tally_writer_end(open.writer, counters, outcome);
    }
    tally_sinks_close(open.sinks, outcome);
    tally_writer_free(open.writer);
    tally_after_wait(open.caller);
}

void tally_recorder_add_row(tally_recorder *recorder, const tally_row *row) {
    if (recorder->writer)
        tally_writer_add_row(recorder->writer, row);
    else if (recorder->sinks)
        tally_sinks_offer_row(recorder->sinks, row);
}

void tally_recorder_add_counters(tally_recorder *recorder, int64_t place,
                                 const tally_counters *counters) {
    if (!recorder->writer)
        return;
    tally_writer_reach(recorder->writer, place);
    tally_writer_add_counters(recorder->writer, counters);
}

void tally_recorder_add_place(tally_recorder *recorder, int64_t place,
                              const tally_counters *counters) {
    if (recorder->writer && tally_writer_reach(recorder->writer, place))
        tally_writer_add_counters(recorder->writer, counters);
}

void tally_recorder_add_event(tally_recorder *recorder, const tally_event *event) {
    if (recorder->writer)
        tally_writer_add_event(recorder->writer, event);
}

void tally_recorder_tell(tally_recorder *recorder, const char *kind, int64_t step,
                         const char *format, ...) {
    char message[2 * TALLY_MAX_SERIES_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!tally_utf8_is_valid(message, strlen(message)))
        tally_utf8_make_printable(message);
    tally_event event = {sizeof event, kind, step, tally_wall_time(), message, NULL, TALLY_NO_RANK};
    tally_recorder_add_event(recorder, &event);
}

void tally_recorder_add_config(tally_recorder *recorder, const tally_setting *settings,
                               size_t count, int64_t step) {
    if (recorder->writer)
        tally_writer_add_config(recorder->writer, settings, count, step);
    else if (recorder->sinks)
        tally_sinks_offer_config(recorder->sinks, settings, count);
}

void tally_recorder_append(tally_recorder *recorder) {
    if (!recorder->writer)
        return;
    bool waits = tally_writer_append_waits(recorder->writer);
    if (waits)
        tally_before_wait(recorder->caller);
    tally_writer_append(recorder->writer);
    if (waits)
        tally_after_wait(recorder->caller);
}

void tally_recorder_flush(tally_recorder *recorder) {
    if (!recorder->writer)
        return;
    tally_before_wait(recorder->caller);
    tally_writer_flush(recorder->writer);
    tally_sinks_flush(recorder->sinks);
    tally_after_wait(recorder->caller);
}

static void end_going_back(tally_recorder *recorder, tally_status status,
                           const tally_error *cause) {
    tally_after_wait(recorder->caller);
    if (status != TALLY_OK)
        tally_warn(recorder->caller->warnings, "the later rows stay in the run's history: %s",
                   cause->message);
}

void tally_recorder_restore(tally_recorder *recorder, int64_t sequence, const char *other_state,
                            int64_t place) {
    if (!recorder->writer)
        return;
    tally_error cause;
    tally_before_wait(recorder->caller);
    tally_status status =
        other_state ? tally_writer_restore_other(recorder->writer, sequence, other_state, &cause)
                    : tally_writer_restore(recorder->writer, sequence, place, &cause);
    end_going_back(recorder, status, &cause);
}

void tally_recorder_rewind(tally_recorder *recorder, int64_t sequence, int64_t step,
                           int64_t *epoch) {
    if (!recorder->writer)
        return;
    tally_error cause;
    tally_before_wait(recorder->caller);
    end_going_back(recorder, tally_writer_rewind(recorder->writer, sequence, step, epoch, &cause),
                   &cause);
}

void tally_recorder_move_changes(tally_recorder *recorder, int64_t from, int64_t to) {
    if (recorder->writer)
        tally_writer_move_changes(recorder->writer, from, to);
}

void tally_recorder_tell_lost(tally_recorder *recorder, tally_warnings *warnings, int64_t step,
                              const char *advice, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tally_recorder_tell(recorder, "missing", step, "%s", message);
    tally_warn(warnings, "%s; %s", message, advice);
}

static void tell_gap(tally_recorder *recorder, int64_t step, int64_t checkpoint_step) {
    tally_recorder_tell_lost(
        recorder, recorder->caller->warnings, step,
        "training can go on without them, but for a whole series resume from an earlier "
        "checkpoint, or from a newer copy of the run's folder",
        "the checkpoint is newer than the run log, which lacks the rows between its own step "
        "%" PRId64 " and the checkpoint's step %" PRId64,
        step, checkpoint_step);
}

void tally_recorder_tell_missing(tally_recorder *recorder, int64_t place,
                                 const tally_counters *counters) {
    if (!recorder->writer)
        return;
    int64_t step;
    tally_before_wait(recorder->caller);
    bool lacks = tally_writer_lacks(recorder->writer, place, counters, &step);
    tally_after_wait(recorder->caller);
    if (lacks)
        tell_gap(recorder, step, counters->step);
}

void tally_recorder_tell_missing_steps(tally_recorder *recorder, int64_t from, int64_t to) {
    if (!recorder->writer)
        return;
    tally_before_wait(recorder->caller);
    bool lacks = tally_writer_lacks_steps(recorder->writer, to, &from);
    tally_after_wait(recorder->caller);
    if (lacks)
        tell_gap(recorder, from, to);
}
