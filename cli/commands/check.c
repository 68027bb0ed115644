#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/patterns.h"
#include "base/clock.h"
#include "commands/commands.h"
#include "runs/problems.h"
#include "runs/source.h"
#include "runs/spikes.h"
#include "runs/stalls.h"
#include "steptally/sink.h"
#include "text/json.h"
#include "text/phrases.h"

typedef struct series_check {
    const char *name;
    bool chosen;
    int64_t last_step; /* Outside evaluations. */
    int64_t back_count, back_from, back_to;
    int64_t nonfinite_count, nonfinite_step;
    bool first_was_nan;
    spike_finder spikes;
} series_check;

typedef struct inspection {
    const strings *patterns, *excluded;
    series_check *series; /* By number. */
    size_t series_capacity;
    stall_finder stalls;
    int64_t row_count, point_count;
    bool in_evaluation; /* Its rows may be at any step, such as an earlier checkpoint's. */
    char *failure;      /* The message of the last "failed" event. */
    problem_list problems;
    tally_run_info info; /* Once the run has been read. */
    char *dir;
} inspection;

static bool is_checked(const inspection *found, const char *name) {
    return is_chosen(found->patterns, name) && !matches_any(found->excluded, name);
}

static void check_step(series_check *series, int64_t step) {
    if (step < series->last_step && !series->back_count++) {
        series->back_from = series->last_step;
        series->back_to = step;
    }
    series->last_step = step;
}

static void check_row(inspection *found, const tally_row *row) {
    found->row_count++;
    found->point_count += (int64_t)row->count;
    stalls_add_row(&found->stalls, row->step, row->wall_time);
    for (const tally_point *point = row->points; point < row->points + row->count; point++) {
        RESERVE(found->series, found->series_capacity, (size_t)point->series + 1);
        series_check *series = &found->series[point->series];
        if (!series->name)
            *series = (series_check){.name = point->name,
                                     .chosen = is_checked(found, point->name),
                                     .last_step = INT64_MIN};
        if (!series->chosen)
            continue;
        if (!found->in_evaluation)
            check_step(series, row->step);
        double number = tally_to_double(point->value);
        if (isfinite(number)) {
            spikes_add(&series->spikes, row->step, number);
        } else if (!series->nonfinite_count++) {
            series->nonfinite_step = row->step;
            series->first_was_nan = isnan(number);
        }
    }
}

/* Only the event knows the rank, and it is all that is left of a value that was skipped. */
static void add_nonfinite_event(inspection *found, const tally_event *event) {
    if (!event->name || is_checked(found, event->name))
        problems_add(&found->problems, NONFINITE, event->name, &event->step,
                     duplicate(event->message))
            ->rank = event->rank;
}

/* Events outlive the rows that a run supersedes when it goes back to `step`. */
static void withdraw(problem_list *problems, problem_kind kind, int64_t step) {
    for (size_t index = 0; index < problems->count; index++)
        if (problems->items[index].kind == kind && problems->items[index].step >= step)
            problems->items[index].withdrawn = true;
}

static void check_event(inspection *found, const tally_event *event) {
    if (strcmp(event->kind, "nonfinite") == 0) {
        add_nonfinite_event(found, event);
    } else if (strcmp(event->kind, "dropped") == 0) {
        problems_add(&found->problems, DAMAGE, NULL, &event->step, duplicate(event->message));
    } else if (strcmp(event->kind, "missing") == 0) {
        withdraw(&found->problems, MISSING, event->step); /* Each load of the state tells of it. */
        problems_add(&found->problems, MISSING, NULL, &event->step, duplicate(event->message));
    } else if (strcmp(event->kind, "resume") == 0 || strcmp(event->kind, "rewind") == 0) {
        withdraw(&found->problems, NONFINITE, event->step);
        withdraw(&found->problems, MISSING, event->step);
        stalls_add_resume(&found->stalls);
        found->in_evaluation = false;
    } else if (strcmp(event->kind, "evaluation") == 0) {
        found->in_evaluation = true;
    } else if (strcmp(event->kind, "failed") == 0) {
        free(found->failure);
        found->failure = duplicate(event->message);
    }
}

static void cut_ending(char *name, const char *const *endings, size_t count) {
    for (size_t index = 0, length = strlen(name); index < count; index++) {
        size_t ending = strlen(endings[index]);
        if (length > ending && strcmp(name + length - ending, endings[index]) == 0) {
            name[length - ending] = '\0';
            return;
        }
    }
}

/* A metric's series are named "metric", "metric_epoch", "metric/max_step" and so on. */
static bool belongs_to_any(const char *series, const strings *metrics) {
    static const char *const WINDOWS[] = {"_step", "_epoch"};
    static const char *const REDUCERS[] = {"/mean", "/sum", "/min",   "/max",
                                           "/last", "/std", "/total", "/rate"};
    char *name = duplicate(series);
    bool found = strings_contain(metrics, name);
    cut_ending(name, WINDOWS, COUNT_OF(WINDOWS));
    found |= strings_contain(metrics, name);
    cut_ending(name, REDUCERS, COUNT_OF(REDUCERS));
    found |= strings_contain(metrics, name);
    free(name);
    return found;
}

static void report_nonfinite(inspection *found, const series_check *series) {
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" was %s at step %lld", series->name,
                     series->first_was_nan ? "NaN" : "infinite", (long long)series->nonfinite_step);
    if (series->nonfinite_count > 1)
        tally_put_format(&message, ", and not finite at %s",
                         counted(series->nonfinite_count - 1, "later point").text);
    problems_add(&found->problems, NONFINITE, series->name, &series->nonfinite_step,
                 text_of(&message));
}

static void report_spikes(inspection *found, const series_check *series) {
    const spike *first = &series->spikes.first, *largest = &series->spikes.largest;
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" jumped to %s at step %lld, from ", series->name,
                     rounded(first->value, 4).text, (long long)first->step);
    if (first->usual_low < first->usual_high)
        tally_put_format(&message, "between %s and ", rounded(first->usual_low, 4).text);
    tally_put_text(&message, rounded(first->usual_high, 4).text);
    if (series->spikes.count > 1)
        tally_put_format(&message, "; the largest of %s is %s at step %lld",
                         counted(series->spikes.count, "spike").text,
                         rounded(largest->value, 4).text, (long long)largest->step);
    problems_add(&found->problems, SPIKE, series->name, &first->step, text_of(&message));
}

static void report_backwards(inspection *found, const series_check *series) {
    tally_buffer message = {0};
    tally_put_format(&message, "\"%s\" went back from step %lld to step %lld", series->name,
                     (long long)series->back_from, (long long)series->back_to);
    if (series->back_count > 1)
        tally_put_format(&message, ", and %s", counted(series->back_count - 1, "more time").text);
    problems_add(&found->problems, BACKWARDS, series->name, &series->back_to, text_of(&message));
}

static void report_series(inspection *found) {
    strings told = {0}; /* The metrics whose first NaN an event has told of. */
    for (size_t index = 0; index < found->problems.count; index++) {
        const problem *each = &found->problems.items[index];
        if (each->kind == NONFINITE && each->series && !each->withdrawn)
            strings_add(&told, each->series);
    }
    strings_sort(&told);
    for (size_t index = 0; index < found->series_capacity; index++) {
        series_check *series = &found->series[index];
        spikes_finish(&series->spikes);
        if (series->nonfinite_count && !belongs_to_any(series->name, &told))
            report_nonfinite(found, series);
        if (series->spikes.count)
            report_spikes(found, series);
        if (series->back_count)
            report_backwards(found, series);
    }
    strings_free(&told);
}

static void report_stalls(inspection *found, double threshold) {
    for (size_t index = 0; index < LONGEST_PAUSES; index++) {
        const stall *pause = &found->stalls.longest[index];
        if (pause->seconds > threshold)
            problems_add(&found->problems, STALL, NULL, &pause->step,
                         formatted("nothing was logged for %s after step %lld",
                                   duration(pause->seconds).text, (long long)pause->step));
    }
    double silence = tally_wall_time() - found->info.update_time;
    if (found->info.state == TALLY_STATE_RUNNING && silence > threshold)
        problems_add(
            &found->problems, STALL, NULL, NULL,
            formatted("the run is open, but has logged nothing for %s", duration(silence).text));
}

static void report_state(inspection *found) {
    if (found->info.state == TALLY_STATE_KILLED)
        problems_add(&found->problems, FAILED, NULL, NULL,
                     duplicate("the run was killed before it could end"));
    if (found->info.state == TALLY_STATE_FAILED)
        problems_add(&found->problems, FAILED, NULL, NULL,
                     formatted("the run failed%s%s", found->failure ? ": " : "",
                               found->failure ? found->failure : ""));
    for (size_t index = 0; index < found->info.note_count; index++) {
        const tally_note *note = &found->info.notes[index];
        /* The file of a live run may end in a record that is being written. */
        bool is_cut = strcmp(note->kind, "cut") == 0 && found->info.state != TALLY_STATE_RUNNING;
        if (is_cut || strcmp(note->kind, "damage") == 0 || strcmp(note->kind, "skipped") == 0)
            problems_add(&found->problems, DAMAGE, NULL, NULL, duplicate(note->message));
        else
            notify("%s", note->message);
    }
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
                         counted(state->rows_behind, "row").text);
    else
        tally_put_format(&message, "%s holds rows that were superseded", state->name);
    if (!is_live)
        tally_put_format(&message, "; run steptally sync %s", found->dir);
    problems_add(&found->problems, SINK, NULL, NULL, text_of(&message));
}

static void report_sinks(inspection *found, const char *path) {
    found->dir = run_folder(path);
    tally_error error;
    if (tally_list_sinks(found->dir, report_sink, found, &error) != TALLY_OK)
        problems_add(&found->problems, SINK, NULL, NULL, duplicate(error.message));
}

static void print_summary(const inspection *found, const char *path) {
    problems_print(&found->problems);
    if (found->problems.count)
        end_line();
    char *summary =
        formatted("%s: %s in %s with %s", path,
                  found->problems.count ? counted((int64_t)found->problems.count, "problem").text
                                        : "no problems",
                  counted(found->row_count, "row").text, counted(found->point_count, "point").text);
    print_wrapped(found->problems.count ? BOLD : GOOD, summary);
    free(summary);
}

static void print_json(const inspection *found, const char *path) {
    json document = {0};
    json_open(&document, NULL, '{');
    json_string(&document, "path", path);
    json_int(&document, "rows", found->row_count);
    json_int(&document, "points", found->point_count);
    json_add_problems(&document, &found->problems);
    json_close(&document, '}');
    json_print(&document);
}

static int check(const arguments *given) {
    static inspection found;
    found.patterns = option_values(given, "metric");
    found.excluded = option_values(given, "exclude");
    const strings *ignored = option_values(given, "ignore");
    for (size_t index = 0; index < ignored->count; index++)
        problems_ignore(&found.problems, ignored->items[index]);
    double stall_seconds = option_number(given, "stall", NAN, 0.001, 1e8);
    source run = source_open(given->operands.items[0]);
    for (tally_item item; source_next(&run, &item);) {
        if (item.row)
            check_row(&found, item.row);
        else
            check_event(&found, item.event);
    }
    source_require_matches(&run, found.patterns);
    found.info = source_info(&run);
    report_series(&found);
    report_state(&found);
    report_stalls(&found, isnan(stall_seconds) ? stalls_threshold(&found.stalls) : stall_seconds);
    if (strcmp(found.info.format, "runlog") == 0 && !found.problems.ignored[SINK])
        report_sinks(&found, run.path);
    problems_finish(&found.problems);
    if (option_is_set(given, "json"))
        print_json(&found, run.path);
    else
        print_summary(&found, run.path);
    tally_reader_free(run.reader);
    return found.problems.count ? EXIT_FOUND : EXIT_CLEAN;
}

const command CHECK_COMMAND = {
    .name = "check",
    .operands = "PATH",
    .summary = "Look for damage, NaNs, spikes, stalls and sinks that are behind",
    .details = "The exit status is 0 without problems, 1 with any, and 2 if PATH cannot be read.\n"
               "Kinds: damage, missing, failed, nonfinite, spike, stall, backwards and sink.\n",
    .examples = "  steptally check runs/digits\n"
                "  steptally check runs/digits --ignore spike,stall || echo 'look at this run'\n",
    .options = {{"ignore", 'i', "KINDS", "Kinds of problem to pass over, parted by commas"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"exclude", 'x', "NAME", "Not these series; repeatable"},
                {"stall", 0, "SECONDS", "The pause between rows that counts as a stall"},
                {"json", 0, NULL, "Print JSON"}},
    .run = check};
