#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "files/output.h"
#include "runs/curves.h"
#include "runs/histograms.h"
#include "runs/paths.h"
#include "terminal/terminal.h"

enum { FEWEST_COLUMNS = 512, MOST_COLUMNS = 2048 }; /* To which a long line is thinned. */
enum { PIPE_WIDTH = 100, USUAL_HEIGHT = 18, PICTURE_WIDTH = 880, PICTURE_HEIGHT = 460 };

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
    plan.operands = paths;
    plan.range = range;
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
    check_order(&paths, plan.pattern);

    static strings runs;
    runs = runs_in(&paths);
    check_output(output, force, &runs);

    static chart figure = {.values = {.low = INFINITY, .high = -INFINITY}};
    figure.curves.smoothing = option_number(given, "smooth", 0, 0, 0.999999);
    figure.curves.width =
        (size_t)fmin(fmax(output ? width : 2 * width, FEWEST_COLUMNS), MOST_COLUMNS);
    tally_read_axis(option_text(given, "against"), &figure.curves.axis);
    figure.values.logarithmic = option_is_set(given, "log");
    figure.mean_over = option_text(given, "mean-over");
    plan.with_parents = option_is_set(given, "parents");
    if (plan.with_parents && figure.mean_over)
        fail("a mean has no parent; give --parents or --mean-over, not both");
    tally_buffer picture = {0};
    const tally_board *board;
    if (fill_chart(&figure, &plan, &runs, &board)) {
        chart_check_values(&figure);
        if (output)
            chart_add_svg(&picture, &figure, width, height);
        else
            chart_print(&figure, width, height);
    } else if (figure.curves.smoothing > 0 || figure.curves.axis.kind != TALLY_X_STEP ||
               figure.mean_over || plan.with_parents) {
        fail(
            "--smooth, --against, --mean-over and --parents need a series, and \"%s\" matches only "
            "histograms or media",
            plan.pattern);
    } else {
        draw_histograms(board, &plan, figure.values.logarithmic, width, height,
                        output ? &picture : NULL);
    }
    if (output)
        write_output(output, force, &picture);
    tally_buffer_free(&picture);
    return EXIT_CLEAN;
}

const command PLOT_COMMAND = {
    .name = "plot",
    .operands = "PATH... NAME",
    .summary = "Draw a series of one or more runs, in the terminal or as SVG",
    .details = "A PATH may be a folder of runs, and NAME a glob. A one-step spike always shows,\n"
               "and × on the axis marks a NaN or an infinity. A histogram is drawn in shades.\n",
    .examples = "  steptally plot runs/digits '*loss' --log\n"
                "  steptally plot runs val/loss --against tokens --mean-over seed\n"
                "  steptally plot runs/* train/loss --smooth 0.9 --steps 1k: -o loss.svg\n",
    .options = {{"smooth", 's', "WEIGHT", "A moving average, from 0 (none) to 0.999999"},
                {"log", 'l', NULL, "Put the values on a log scale"},
                {"steps", 0, "A:B", "Only the steps from A to B; either may be left out"},
                {"against", 0, "X", "The x axis: epoch, time, elapsed or a series"},
                {"mean-over", 0, "KEY", "Join runs that differ only in this setting"},
                {"parents", 0, NULL, "Also draw the runs whose states these loaded"},
                {"width", 0, "N", "In characters, or with -o in pixels"},
                {"height", 0, "N", "In lines, or with -o in pixels"},
                {"output", 'o', "FILE", "Write an SVG picture"},
                {"force", 0, NULL, "Replace FILE if it exists"}},
    .run = plot};
