#include <string.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "files/output.h"
#include "messages/progress.h"
#include "runs/loading.h"
#include "runs/paths.h"
#include "view/chart/series_cursor.h"
#include "view/report.h"

static int report(const arguments *given) {
    const char *output = option_text(given, "output");
    const char *against = option_text(given, "against");
    bool force = option_is_set(given, "force");
    if (!output && isatty(STDOUT_FILENO))
        fail("report writes a page; name its file, as in -o report.html");
    strings paths = runs_in(&given->operands);
    check_output(output, force, &paths);

    selection chosen = {.patterns = option_values(given, "metric")};
    tally_x_axis x;
    bool is_bare_name = !tally_read_axis(against, &x);
    tally_buffer axis = {0};
    tally_put_format(&axis, "%s%s", is_bare_name ? "series:" : "", against ? against : "step");
    tally_report page = {.title = option_text(given, "title"),
                         .axis = text_of(&axis),
                         .mean_over = option_text(given, "mean-over"),
                         .choice = choice_of(&chosen),
                         .run_count = paths.count};
    strings labels = label_runs(paths.items, paths.count), names = {0}, keys = {0};
    tally_error error;
    for (size_t index = 0; index < paths.count; index++) {
        const tally_loaded_run *run;
        progress_show("reading", (double)index / (double)paths.count);
        tally_status status =
            tally_report_add(&page, paths.items[index], labels.items[index], &run, &error);
        if (!run) {
            leave_out_run(paths.items[index], &given->operands, status, &error);
            continue;
        }
        require_ok(status, &error);
        tell_loaded_notes(run);
        strings_add_names(&names, &run->names);
        strings_add_names(&names, &run->attachment_names);
        strings_add_names(&keys, &run->config.keys);
    }
    require_some_run(page.board ? page.board->run_count : 0);
    strings_sort(&names);
    strings_sort(&keys);
    require_matches(chosen.patterns, &names);
    if (x.series && !strings_contain(&names, x.series))
        fail("--against: %s", explain_no_match(x.series, &names));
    if (page.mean_over && !strings_contain(&keys, page.mean_over))
        fail("--mean-over: no run has the setting \"%s\"", page.mean_over);

    tally_buffer text = {0};
    require_ok(tally_report_finish(&page, &text, &error), &error);
    write_output(output, force, &text);
    tally_buffer_free(&text);
    tally_buffer_free(&axis);
    tally_report_free(&page);
    strings_free(&keys);
    strings_free(&names);
    strings_free(&labels);
    strings_free(&paths);
    return EXIT_CLEAN;
}

const command REPORT_COMMAND = {
    .name = "report",
    .operands = "PATH...",
    .summary = "Write one self-contained page of charts",
    .details = "It is the page of `steptally serve`, but needs no server and no network.\n"
               "A PATH may be a folder of runs.\n",
    .examples = "  steptally report runs -o report.html\n",
    .options = {{"output", 'o', "FILE", "Write the page here"},
                {"force", 0, NULL, "Replace FILE if it exists"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"title", 0, "TEXT", "The page's heading"},
                {"against", 0, "X", "The x axis: epoch, time, elapsed or a series"},
                {"mean-over", 0, "KEY", "Join runs that differ only in this setting"}},
    .run = report};
