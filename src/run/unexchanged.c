/* When the ranks can no longer exchange, the writer's own values are kept as events: as points,
 * one rank's numbers would pass for the job's. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/number.h"
#include "run/run.h"

enum { LONGEST_MESSAGE = 1 << 15 };

typedef struct report {
    tally_run *run;
    tally_period period;
    int64_t step;
    tally_buffer message;
} report;

static void add_event(report *to) {
    const char *message = tally_buffer_text(&to->message);
    if (message && *message) {
        tally_event event = {sizeof event,           "unexchanged", to->step,
                             tally_wall_time(),      message,       NULL,
                             tally_run_rank(to->run)};
        tally_recorder_add_event(&to->run->recorder, &event);
    }
    tally_buffer_clear(&to->message);
}

static void put_result(report *to, const tally_metric *metric, tally_measure measure,
                       tally_value result) {
    if (to->message.length)
        tally_put_text(&to->message, ", ");
    else
        tally_put_format(&to->message, "on rank %d alone: ", tally_run_rank(to->run));
    tally_series_name series;
    tally_name_series(metric->name, &metric->options, measure.name, to->period, &series);
    tally_put_text(&to->message, series.text);
    tally_put_text(&to->message, measure.reducer & (TALLY_TOTAL | TALLY_RATE) ? " += " : " = ");
    tally_put_value_text(&to->message, result);
    if (to->message.length > LONGEST_MESSAGE)
        add_event(to);
}

/* With `across`, the section has a result for each reducer in place of the window. */
static void put_results(report *to, const tally_metric *metric, tally_cursor *in) {
    const tally_metric_options *options = &metric->options;
    TALLY_SCOPED(tally_window_free) tally_window window;
    tally_window_init(&window, tally_own_reducers(options));
    if (!options->across && tally_window_combine(&window, in) != TALLY_OK)
        tally_cursor_fail(in);
    TALLY_EACH_MEASURE(measure, options) {
        tally_value result;
        if (options->across)
            result = tally_get_own_result(in, options->across);
        else if (in->failed || measure.reducer == TALLY_HISTOGRAM ||
                 !tally_window_measure(&window, measure, options->norm_order, &result))
            continue;
        if (options->logger && !in->failed)
            put_result(to, metric, measure, result);
    }
}

static const tally_metric *own_metric(const tally_run *run, uint64_t reference) {
    const tally_outbox *outbox = &run->scope.outbox;
    if (reference < outbox->agreed_count)
        return run->scope.catalog.metrics[reference].local;
    reference -= outbox->agreed_count;
    return reference < outbox->declared.count ? outbox->declared.items[reference] : NULL;
}

static void put_entries(report *to, tally_cursor *in) {
    uint64_t reference;
    tally_met met;
    while (tally_get_entry(in, &reference, &met)) {
        const tally_metric *metric = own_metric(to->run, reference);
        if (reference == TALLY_MEDIA_REFERENCE) {
            tally_get_rank(in, 0);
            tally_get_sized(in);
            continue;
        }
        if (!metric)
            tally_cursor_fail(in);
        else if (met)
            tally_get_rank(in, 0);
        else
            put_results(to, metric, in);
    }
}

/* Reports the next section of both lanes. */
static void report_section(report *to, tally_cursor *shared, tally_cursor *local) {
    tally_row_fields fields = tally_get_fields(shared, 0);
    tally_get_fields(local, 0);
    if (fields.given & TALLY_FIELD_STEP)
        to->step = fields.step.step;
    put_entries(to, shared);
    put_entries(to, local);
    add_event(to);
}

/* Reports all the sections of both lanes. Each takes a step, if they are commits. */
static void report_sections(report *to, const tally_lanes *lanes, bool are_commits) {
    tally_cursor shared = tally_cursor_of(&lanes->shared);
    tally_cursor local = tally_cursor_of(&lanes->local);
    while (tally_cursor_left(&shared) && !shared.failed && !local.failed) {
        report_section(to, &shared, &local);
        if (are_commits)
            to->step = tally_step_after(to->step);
    }
}

static void report_batch(report *to, const tally_batch *batch) {
    TALLY_SCOPED(tally_lanes_free) tally_lanes commits = {0}, rates = {0};
    tally_outbox_number(&to->run->scope.outbox, &batch->commits, &commits);
    tally_outbox_number(&to->run->scope.outbox, &batch->rates, &rates);
    report_sections(to, &commits, true);
    report_sections(to, &rates, false);
}

/* A failure has an event of its own, and a failed exchange has said that its commit is no row. */
static void tell_lost_commits(tally_run *run, tally_outcome outcome) {
    int64_t count = tally_run_unexchanged(run), step = run->at.counters.step;
    if (count > (run->failed ? 1 : 0))
        tally_recorder_tell_lost(
            outcome == TALLY_FAILED ? &(tally_recorder){0} : &run->recorder,
            run->reducer.caller.warnings, step,
            run->lag ? "call flush() or close() on every rank before the job ends, or lower lag"
                     : "call flush() or close() on every rank before the job ends, or lower "
                       "sync_every",
            "the run ended before its ranks had exchanged %" PRId64
            " commit%s, so the rows from step %" PRId64 " on are missing",
            count, count == 1 ? "" : "s", step);
}

void tally_run_keep_unexchanged(tally_run *run, tally_outcome outcome) {
    tally_outbox *outbox = &run->scope.outbox;
    tell_lost_commits(run, outcome);
    if (!run->recorder.writer)
        return;
    report to = {.run = run, .period = TALLY_PERIOD_STEP, .step = run->at.counters.step};
    report_sections(&to, &outbox->commits, true);
    for (const tally_batch *batch = run->backlog.first; batch; batch = batch->next)
        report_batch(&to, batch);
    report_batch(&to, &run->backlog.open);

    TALLY_SCOPED(tally_lanes_free) tally_lanes tail = {0};
    tally_outbox_put_tail(outbox, &run->scope.table, true, true, NULL, &tail);
    tally_cursor shared = tally_cursor_of(&tail.shared);
    tally_cursor local = tally_cursor_of(&tail.local);
    tally_get_u8(&shared);
    for (tally_part part = TALLY_PART_RATES;
         part < TALLY_PART_COUNT && !shared.failed && !local.failed; part++) {
        tally_cursor shared_section = tally_get_sized(&shared);
        tally_cursor local_section = tally_get_sized(&local);
        to.period = part == TALLY_PART_OPEN_EPOCH ? TALLY_PERIOD_EPOCH : TALLY_PERIOD_STEP;
        report_section(&to, &shared_section, &local_section);
    }
    tally_buffer_free(&to.message);
}
