#include "view/check/check.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/rows.h"
#include "history/folder/source.h"
#include "steptally/sink.h"
#include "view/check/naming.h"
#include "view/check/rises.h"
#include "view/check/stalls.h"
#include "view/check/stragglers.h"
#include "view/text/phrases.h"

typedef struct series_check {
    const char *name;
    bool chosen, may_spike, has_gone_back;
    int64_t last_step, last_aside_step; /* Outside evaluations. */
    int64_t top_step;
    int64_t back_count, back_from, back_to;
    int64_t nonfinite_count, nonfinite_step;
    bool first_was_nan;
    tally_spike_finder spikes;
    tally_rise_finder *rises; /* For a loss. */
} series_check;

/* Each of a run's logs has a course of its own, and a name in two of them is checked twice. */
typedef struct log_check {
    series_check *series; /* By number. */
    size_t series_count, series_capacity;
    bool in_evaluation; /* Its rows may be at any step, such as an earlier checkpoint's. */
} log_check;

typedef struct inspection {
    tally_checkup *checkup;
    tally_problems *problems; /* The checkup's. */
    log_check *logs;          /* By the reader's numbers for their writers. */
    size_t log_count, log_capacity;
    uint32_t writer; /* Of the item in hand. */
    tally_stall_finder stalls;
    double latest_time; /* Of the rows so far, or else of the run's start. */
    tally_straggler_finder stragglers;
    tally_buffer failure; /* ": " and the message of the last "failed" event. */
    tally_run_info info;  /* Complete once the run has been read. */
    char *dir;
} inspection;

static void check_step(series_check *series, int64_t step, bool is_aside) {
    series->has_gone_back |= step < (is_aside ? series->last_aside_step : series->last_step);
    if (is_aside) { /* Such a step may count anything, such as a validation's batches. */
        series->last_aside_step = step;
        return;
    }
    if (step < series->last_step && !series->back_count++) {
        series->back_from = series->last_step;
        series->back_to = step;
    }
    series->last_step = step;
}

static void start_series(inspection *found, series_check *series, const tally_point *first) {
    /* Times and the machine's load come in bursts in a healthy job, and a rank is no amount. */
    bool is_bursty = tally_is_time_or_load(first->name);
    bool may_spike = (found->checkup->names_series || !is_bursty) && !tally_is_a_rank(first->name);
    *series = (series_check){.name = first->name,
                             .chosen = tally_is_kept(found->checkup->choice, first->name),
                             .may_spike = may_spike,
                             .last_step = INT64_MIN,
                             .top_step = INT64_MIN,
                             .last_aside_step = INT64_MIN};
    if (series->chosen && series->may_spike && !(first->flags & TALLY_POINT_TOTAL) &&
        tally_is_loss(first->name))
        found->problems->failed |= !(series->rises = calloc(1, sizeof *series->rises));
}

/* A row that was written aside may have a time from any clock. */
static void check_time(inspection *found, const tally_row *row) {
    if (row->is_aside &&
        (row->wall_time < found->latest_time || row->wall_time > tally_wall_time()))
        return;
    found->latest_time = row->wall_time;
    tally_stalls_add_row(&found->stalls, row->step, row->wall_time);
}

static void check_row(inspection *found, const tally_row *row) {
    found->checkup->row_count++;
    found->checkup->point_count += (int64_t)row->count;
    log_check *log = &found->logs[found->writer];
    /* A part waits for the main run as long as it likes, and has other ranks. */
    if (!found->writer)
        check_time(found, row);
    if (!found->writer && !log->in_evaluation)
        tally_stragglers_add_row(&found->stragglers, row);
    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        if (!TALLY_EXTEND(log->series, log->series_count, log->series_capacity,
                          (size_t)point->series + 1, 0)) {
            found->problems->failed = true;
            return;
        }
        series_check *series = &log->series[point->series];
        if (!series->name)
            start_series(found, series, point);
        if (!series->chosen)
            continue;
        /* A late result says nothing of what came just before it. */
        bool is_late = row->is_aside && row->step < series->top_step;
        if (row->step > series->top_step)
            series->top_step = row->step;
        if (!log->in_evaluation)
            check_step(series, row->step, row->is_aside);
        double number = tally_to_double(point->value);
        if (isfinite(number)) {
            /* Where the steps go back, an earlier model may be speaking. */
            if (series->rises && !log->in_evaluation && !series->has_gone_back && !is_late)
                tally_rises_add(series->rises, &series->spikes, row->step, number);
            if (series->may_spike && !is_late)
                tally_spikes_add(&series->spikes, row->step, number);
        } else if (!series->nonfinite_count++) {
            series->nonfinite_step = row->step;
            series->first_was_nan = isnan(number);
        }
    }
}

/* Only the event knows the rank, and it is all that is left of a value that was skipped. */
static void add_nonfinite_event(inspection *found, const tally_event *event) {
    if (event->name && !tally_is_kept(found->checkup->choice, event->name))
        return;
    tally_problem *added = tally_problems_add(found->problems, TALLY_PROBLEM_NONFINITE, event->name,
                                              &event->step, "%s", event->message);
    if (added) {
        added->rank = event->rank;
        added->writer = found->writer;
    }
}

/* Events outlive the rows that a run supersedes when it goes back to `step`. */
static void withdraw(inspection *found, tally_problem_kind kind, int64_t step) {
    for (size_t index = 0; index < found->problems->count; index++) {
        tally_problem *each = &found->problems->items[index];
        each->withdrawn |=
            each->kind == kind && each->step >= step && each->writer == found->writer;
    }
}

static void check_event(inspection *found, const tally_event *event) {
    if (strcmp(event->kind, "nonfinite") == 0) {
        add_nonfinite_event(found, event);
    } else if (strcmp(event->kind, "dropped") == 0) {
        tally_problems_add(found->problems, TALLY_PROBLEM_DAMAGE, NULL, &event->step, "%s",
                           event->message);
    } else if (strcmp(event->kind, "missing") == 0) {
        /* Each load of the state tells of it. */
        withdraw(found, TALLY_PROBLEM_MISSING, event->step);
        tally_problem *added = tally_problems_add(found->problems, TALLY_PROBLEM_MISSING, NULL,
                                                  &event->step, "%s", event->message);
        if (added)
            added->writer = found->writer;
    } else if (strcmp(event->kind, "resume") == 0 || strcmp(event->kind, "rewind") == 0) {
        withdraw(found, TALLY_PROBLEM_NONFINITE, event->step);
        withdraw(found, TALLY_PROBLEM_MISSING, event->step);
        if (!found->writer)
            tally_stalls_add_resume(&found->stalls);
        found->logs[found->writer].in_evaluation = false;
    } else if (strcmp(event->kind, "evaluation") == 0) {
        found->logs[found->writer].in_evaluation = true;
    } else if (strcmp(event->kind, "failed") == 0 && !found->writer) {
        tally_buffer_clear(&found->failure);
        tally_put_format(&found->failure, ": %s", event->message);
    }
}

/* Adds a problem whose message was put together in a buffer, and frees that. */
static void report(inspection *found, tally_problem_kind kind, const char *series,
                   const int64_t *step, tally_buffer *message) {
    const char *text = tally_buffer_text(message);
    found->problems->failed |= !text;
    if (text)
        tally_problems_add(found->problems, kind, series, step, "%s", text);
    tally_buffer_free(message);
}

static void report_nonfinite(inspection *found, const series_check *series) {
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" was %s at step %lld", series->name,
                     series->first_was_nan ? "NaN" : "infinite", (long long)series->nonfinite_step);
    if (series->nonfinite_count > 1)
        tally_put_format(&message, ", and not finite at %s",
                         tally_counted(series->nonfinite_count - 1, "later point").text);
    report(found, TALLY_PROBLEM_NONFINITE, series->name, &series->nonfinite_step, &message);
}

static void report_spikes(inspection *found, const series_check *series) {
    const tally_spike *first = &series->spikes.first, *largest = &series->spikes.largest;
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" jumped to %s at step %lld, from ", series->name,
                     tally_rounded(first->value, 4).text, (long long)first->step);
    if (first->usual_low < first->usual_high)
        tally_put_format(&message, "between %s and ", tally_rounded(first->usual_low, 4).text);
    tally_put_text(&message, tally_rounded(first->usual_high, 4).text);
    if (series->spikes.count > 1)
        tally_put_format(&message, "; the largest of %s is %s at step %lld",
                         tally_counted(series->spikes.count, "spike").text,
                         tally_rounded(largest->value, 4).text, (long long)largest->step);
    report(found, TALLY_PROBLEM_SPIKE, series->name, &first->step, &message);
}

static void report_divergence(inspection *found, const series_check *series) {
    const tally_rise_finder *rise = series->rises;
    tally_problems_add(found->problems, TALLY_PROBLEM_DIVERGENCE, series->name, &rise->onset,
                       "\"%s\" rose from about %s at step %lld, and stayed up: it ends near %s",
                       series->name, tally_rounded(rise->base, 4).text, (long long)rise->onset,
                       tally_rounded(rise->level, 4).text);
}

static void report_backwards(inspection *found, const series_check *series) {
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" went back from step %lld to step %lld", series->name,
                     (long long)series->back_from, (long long)series->back_to);
    if (series->back_count > 1)
        tally_put_format(&message, ", and %s",
                         tally_counted(series->back_count - 1, "more time").text);
    report(found, TALLY_PROBLEM_BACKWARDS, series->name, &series->back_to, &message);
}

static void report_series(inspection *found, size_t writer) {
    tally_names told = {0}; /* The metrics whose first NaN an event has told of. */
    for (size_t index = 0; index < found->problems->count; index++) {
        const tally_problem *each = &found->problems->items[index];
        if (each->kind == TALLY_PROBLEM_NONFINITE && each->series && !each->withdrawn &&
            each->writer == writer)
            found->problems->failed |=
                tally_names_add(&told, each->series, strlen(each->series)) == TALLY_NO_NAME;
    }
    for (size_t index = 0; index < found->logs[writer].series_count; index++) {
        series_check *series = &found->logs[writer].series[index];
        if (series->rises && tally_rises_finish(series->rises, &series->spikes))
            report_divergence(found, series);
        tally_spikes_finish(&series->spikes);
        if (series->nonfinite_count && !tally_belongs_to_any(series->name, &told))
            report_nonfinite(found, series);
        if (series->spikes.count)
            report_spikes(found, series);
        if (series->back_count)
            report_backwards(found, series);
    }
    tally_names_free(&told);
}

static void report_stalls(inspection *found, double threshold) {
    for (size_t index = 0; index < TALLY_LONGEST_PAUSES; index++) {
        const tally_stall *pause = &found->stalls.longest[index];
        if (pause->seconds > threshold)
            tally_problems_add(found->problems, TALLY_PROBLEM_STALL, NULL, &pause->step,
                               "nothing was logged for %s after step %lld",
                               tally_duration(pause->seconds).text, (long long)pause->step);
    }
    double silence = tally_wall_time() - found->info.update_time;
    if (found->info.state == TALLY_STATE_RUNNING && silence > threshold)
        tally_problems_add(found->problems, TALLY_PROBLEM_STALL, NULL, NULL,
                           "the run is open, but has logged nothing for %s",
                           tally_duration(silence).text);
}

bool tally_note_is_damage(const tally_note *note, tally_run_state state) {
    /* The file of a live run may end in a record that is being written. */
    bool is_cut = strcmp(note->kind, TALLY_NOTE_CUT) == 0 && state != TALLY_STATE_RUNNING;
    return is_cut || strcmp(note->kind, TALLY_NOTE_DAMAGE) == 0 ||
           strcmp(note->kind, TALLY_NOTE_SKIPPED) == 0;
}

static void report_state(inspection *found) {
    if (found->info.state == TALLY_STATE_KILLED)
        tally_problems_add(found->problems, TALLY_PROBLEM_FAILED, NULL, NULL,
                           "the run was killed before it could end");
    const char *failure = tally_buffer_text(&found->failure);
    found->problems->failed |= !failure;
    if (found->info.state == TALLY_STATE_FAILED && failure)
        tally_problems_add(found->problems, TALLY_PROBLEM_FAILED, NULL, NULL, "the run failed%s",
                           failure);
    for (size_t index = 0; index < found->info.note_count; index++)
        if (tally_note_is_damage(&found->info.notes[index], found->info.state))
            tally_problems_add(found->problems, TALLY_PROBLEM_DAMAGE, NULL, NULL, "%s",
                               found->info.notes[index].message);
}

static void report_sink(void *context, const tally_sink_state *state) {
    enum { ROWS_UNDER_WAY = 1000 };
    inspection *found = context;
    /* A live run's sinks always trail it a little. */
    bool is_live = found->info.state == TALLY_STATE_RUNNING;
    if (is_live ? state->rows_behind <= ROWS_UNDER_WAY : !state->rows_behind && !state->superseded)
        return;
    tally_buffer message = {0};
    if (state->rows_behind)
        tally_put_format(&message, "%s is %s behind", state->name,
                         tally_counted(state->rows_behind, "row").text);
    else
        tally_put_format(&message, "%s holds rows that were superseded", state->name);
    if (!is_live)
        tally_put_format(&message, "; run steptally sync %s", found->dir);
    report(found, TALLY_PROBLEM_SINK, NULL, NULL, &message);
}

static void report_sinks(inspection *found, const char *path) {
    found->dir = tally_folder_of(path);
    tally_error error;
    tally_status status =
        found->dir ? tally_list_sinks(found->dir, report_sink, found, &error) : TALLY_NO_MEMORY;
    if (status == TALLY_NO_MEMORY)
        found->problems->failed = true;
    else if (status != TALLY_OK)
        tally_problems_add(found->problems, TALLY_PROBLEM_SINK, NULL, NULL, "%s", error.message);
}

static void free_inspection(inspection *found) {
    for (size_t writer = 0; writer < found->log_count; writer++) {
        const log_check *log = &found->logs[writer];
        for (size_t index = 0; index < log->series_count; index++)
            free(log->series[index].rises);
        free(log->series);
    }
    free(found->logs);
    tally_stragglers_free(&found->stragglers);
    tally_buffer_free(&found->failure);
    free(found->dir);
}

tally_status tally_check_run(tally_reader *reader, const char *path, tally_checkup *checkup,
                             tally_error *error) {
    TALLY_SCOPED(free_inspection)
    inspection found = {.checkup = checkup, .problems = &checkup->problems};
    found.info.size = sizeof found.info;
    tally_reader_info(reader, &found.info);
    found.latest_time = found.info.start_time;
    tally_item item;
    do {
        TALLY_TRY(tally_reader_next(reader, &item, error));
        found.writer = reader->findings.writer;
        if (!TALLY_EXTEND(found.logs, found.log_count, found.log_capacity, (size_t)found.writer + 1,
                          0))
            return tally_fail_memory(error);
        if (item.row)
            check_row(&found, item.row);
        else if (item.event)
            check_event(&found, item.event);
    } while (item.row || item.event);
    tally_reader_info(reader, &found.info);
    for (size_t writer = found.log_count; writer--;)
        report_series(&found, writer);
    report_state(&found);
    tally_stragglers_report(&found.stragglers, checkup->choice, found.problems);
    report_stalls(&found, checkup->stall_seconds > 0 ? checkup->stall_seconds
                                                     : tally_stalls_threshold(&found.stalls));
    /* The sinks beside a copy with another name are not its own. */
    if (tally_reads_main_log(reader) && !found.problems->ignored[TALLY_PROBLEM_SINK])
        report_sinks(&found, path);
    tally_problems_finish(found.problems);
    return found.problems->failed ? tally_fail_memory(error) : TALLY_OK;
}
