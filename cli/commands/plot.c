#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "chart/chart.h"
#include "commands/commands.h"
#include "files/output.h"
#include "runs/source.h"

enum { UNSEEN = 0, PASSED_OVER = -1 };
enum { PIPE_WIDTH = 100, USUAL_HEIGHT = 18, PICTURE_WIDTH = 880, PICTURE_HEIGHT = 460 };

typedef struct plot_plan {
    const char *pattern;
    int64_t first_step, last_step;
    strings line_runs, line_series; /* By line, for its label. */
    strings names;                  /* Of all series, for a suggestion. */
} plot_plan;

/* A whole number, also as 5e3, 20k or 1.5M. */
static bool parse_step(const char *word, int64_t *step) {
    char *end;
    errno = 0;
    *step = strtoll(word, &end, 10);
    if (!*end && !errno)
        return true;
    double number = strtod(word, &end);
    if (end == word)
        return false;
    if (*end == 'k' || *end == 'M')
        number = round(number * (*end++ == 'k' ? 1e3 : 1e6));
    if (*end || number != floor(number) || fabs(number) >= 0x1p63)
        return false;
    *step = (int64_t)number;
    return true;
}

static void parse_range(const char *range, plot_plan *plan) {
    char *first = duplicate(range), *last = strchr(first, ':');
    if (last)
        *last++ = '\0';
    if (!last || (*first && !parse_step(first, &plan->first_step)) ||
        (*last && !parse_step(last, &plan->last_step)) || plan->first_step > plan->last_step)
        fail("--steps takes FIRST:LAST, such as 100:5000, 20k: or :300, not \"%s\"", range);
    free(first);
}

/* Gives 1 plus the index of a new line, or PASSED_OVER. */
static int line_for(chart *figure, plot_plan *plan, const char *label, const char *name) {
    if (!matches(plan->pattern, name))
        return PASSED_OVER;
    if (figure->line_count == MAX_LINES)
        fail("a chart holds %d lines at most; choose fewer runs or series, or use steptally report",
             MAX_LINES);
    strings_add(&plan->line_runs, label);
    strings_add(&plan->line_series, name);
    return 1 + (int)chart_add_line(figure);
}

static void read_run(chart *figure, plot_plan *plan, const char *path, const char *label) {
    source run = source_open(path);
    int *lines = NULL; /* By series number. */
    size_t capacity = 0;
    for (const tally_row *row; (row = source_next_row(&run));) {
        bool visible = row->step >= plan->first_step && row->step <= plan->last_step;
        for (const tally_point *point = row->points; point < row->points + row->count; point++) {
            RESERVE(lines, capacity, (size_t)point->series + 1);
            int *line = &lines[point->series];
            if (*line == UNSEEN)
                *line = line_for(figure, plan, label, point->name);
            if (*line != PASSED_OVER)
                chart_add_point(figure, (size_t)*line - 1, row->step, point->value, visible);
        }
    }
    free(lines);
    source_add_names(&run, &plan->names);
    source_close(&run);
}

/* A label says only what tells the lines apart. */
static void label_lines(chart *figure, const plot_plan *plan, size_t run_count) {
    bool one_series = true;
    for (size_t index = 1; index < figure->line_count; index++)
        one_series &= strcmp(plan->line_series.items[index], plan->line_series.items[0]) == 0;
    figure->title = one_series ? plan->line_series.items[0] : plan->pattern;
    for (size_t index = 0; index < figure->line_count; index++) {
        const char *run = plan->line_runs.items[index], *series = plan->line_series.items[index];
        figure->lines[index].label = one_series       ? duplicate(run)
                                     : run_count == 1 ? duplicate(series)
                                                      : formatted("%s: %s", run, series);
    }
}

static void read_runs(chart *figure, plot_plan *plan, const strings *paths) {
    strings labels = label_runs(paths->items, paths->count), lacking = {0};
    for (size_t index = 0; index < paths->count; index++) {
        size_t lines_before = figure->line_count;
        read_run(figure, plan, paths->items[index], labels.items[index]);
        if (figure->line_count == lines_before)
            strings_add(&lacking, paths->items[index]);
    }
    strings_sort(&plan->names);
    if (!plan->line_series.items && tally_is_run(plan->pattern))
        fail("%s is a run; after the runs, plot takes the NAME of a series", plan->pattern);
    if (!plan->line_series.items)
        fail("%s", explain_no_match(plan->pattern, &plan->names));
    for (size_t index = 0; index < lacking.count; index++)
        notify("%s has no series \"%s\"", lacking.items[index], plan->pattern);
    label_lines(figure, plan, paths->count);
    strings_free(&labels);
    strings_free(&lacking);
}

static void check_points(chart *figure, const char *range) {
    if (figure->steps.low > figure->steps.high)
        fail("\"%s\" has no points in the steps %s", figure->title, range);
    bool has_values = figure->values.low <= figure->values.high;
    if (figure->not_positive_count && !has_values)
        fail("\"%s\" has no value above 0 to put on a log scale", figure->title);
    if (figure->not_positive_count)
        notify("the log scale leaves out %s of 0 or less",
               tally_counted(figure->not_positive_count, "value").text);
    if (!has_values) /* Only the marks of NaNs are drawn. */
        figure->values = (axis){.low = 0, .high = 1};
}

static int usual_height(void) {
    int room = terminal_height() - 6;
    return room > USUAL_HEIGHT ? USUAL_HEIGHT : room < 4 ? 4 : room;
}

/* A series' name that is out of place would otherwise be reported as a missing file. */
static void check_order(const strings *paths, const char *pattern) {
    bool ends_in_run = tally_is_run(pattern), has_run = false;
    for (size_t index = 0; index < paths->count; index++) {
        const char *path = paths->items[index];
        if (access(path, F_OK) == 0)
            has_run = true;
        else if (errno == ENOENT && (has_run || ends_in_run))
            fail("cannot read %s: %s; plot takes the runs first and then one NAME, which may be a "
                 "glob such as '*loss'",
                 path, strerror(ENOENT));
    }
}

static int plot(const arguments *given) {
    const char *output = option_text(given, "output"), *range = option_text(given, "steps");
    bool force = option_is_set(given, "force");
    strings paths = {given->operands.items, given->operands.count - 1, 0};
    static plot_plan plan = {.first_step = INT64_MIN, .last_step = INT64_MAX};
    plan.pattern = paths.items[paths.count];
    if (range)
        parse_range(range, &plan);
    int room = terminal_width() == UNLIMITED ? PIPE_WIDTH : terminal_width();
    int width = output ? (int)option_count(given, "width", PICTURE_WIDTH, 320, 10000)
                       : (int)option_count(given, "width", room, 20, 1000);
    int height = output ? (int)option_count(given, "height", PICTURE_HEIGHT, 200, 10000)
                        : (int)option_count(given, "height", usual_height(), 2, 1000);
    const char *extension = output ? strrchr(output, '.') : NULL;
    if (extension && !strchr(extension, '/') && strcasecmp(extension, ".svg") != 0)
        fail("plot writes SVG; give -o a name that ends in .svg, not %s", output);
    check_output(output, force, &paths);
    check_order(&paths, plan.pattern);

    static chart figure = {.steps = {INFINITY, -INFINITY, .whole = true},
                           .values = {.low = INFINITY, .high = -INFINITY}};
    figure.smoothing = option_number(given, "smooth", 0, 0, 0.999999);
    figure.values.logarithmic = option_is_set(given, "log");
    read_runs(&figure, &plan, &paths);
    check_points(&figure, range);
    if (output) {
        tally_buffer picture = {0};
        chart_add_svg(&picture, &figure, width, height);
        write_output(output, force, &picture);
        tally_buffer_free(&picture);
    } else {
        chart_print(&figure, width, height);
    }
    return EXIT_CLEAN;
}

const command PLOT_COMMAND = {
    .name = "plot",
    .operands = "PATH... NAME",
    .summary = "Draw a series of one or more runs, in the terminal or as SVG",
    .details = "NAME may be a glob. A one-step spike always shows, and × on the axis marks a\n"
               "NaN or an infinity.\n",
    .examples = "  steptally plot runs/digits '*loss' --log\n"
                "  steptally plot runs/* train/loss --smooth 0.9 --steps 1k: -o loss.svg\n",
    .options = {{"smooth", 's', "WEIGHT", "A moving average, from 0 (none) to 0.999999"},
                {"log", 'l', NULL, "Put the values on a log scale"},
                {"steps", 0, "A:B", "Only the steps from A to B; either may be left out"},
                {"width", 0, "N", "In characters, or with -o in pixels"},
                {"height", 0, "N", "In lines, or with -o in pixels"},
                {"output", 'o', "FILE", "Write an SVG picture"},
                {"force", 0, NULL, "Replace FILE if it exists"}},
    .run = plot};
