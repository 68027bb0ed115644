/* Telling the run log and the user what happened. */
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "run/run.h"

void tally_run_before_wait(const tally_run *run) {
    if (run->options.before_wait)
        run->options.before_wait(run->options.context);
}

void tally_run_after_wait(const tally_run *run) {
    if (run->options.after_wait)
        run->options.after_wait(run->options.context);
}

void tally_run_deliver_warnings(tally_run *run) {
    tally_warnings_deliver(run->warnings, run->options.on_warning, run->options.context);
}

void tally_run_add_event_about(tally_run *run, const char *name, int rank, const char *kind,
                               int64_t step, const char *format, ...) {
    if (!run->writer)
        return;
    char message[2 * TALLY_MAX_SERIES_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!tally_utf8_is_valid(message, strlen(message)))
        tally_utf8_make_printable(message);
    tally_event event = {sizeof event, kind, step, tally_wall_time(), message, name, rank};
    tally_writer_add_event(run->writer, &event);
}

void tally_run_append(tally_run *run) {
    if (!run->writer)
        return;
    bool waits = tally_writer_append_waits(run->writer);
    if (waits)
        tally_run_before_wait(run);
    tally_writer_append(run->writer);
    if (waits)
        tally_run_after_wait(run);
}
