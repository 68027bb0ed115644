#include <stdlib.h>

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "runs/difference.h"
#include "runs/source.h"
#include "terminal/table.h"
#include "text/json.h"
#include "view/phrases.h"
#include "view/settings.h"

typedef struct comparison {
    size_t count;
    source *runs;
    tally_overview **seen;
    difference *differences; /* Of each run from the first; NULL without --exact. */
    bool has_difference;
    strings labels, names;
    tally_config_table configs;
    bool all; /* Also show what is the same. */
} comparison;

static bool result_differs(const comparison *runs, const char *name) {
    const tally_series_overview *first = tally_overview_find(runs->seen[0], name);
    for (size_t run = 1; run < runs->count; run++) {
        const tally_series_overview *other = tally_overview_find(runs->seen[run], name);
        if (!first || !other || first->summary.last.step != other->summary.last.step ||
            !tally_same_value(first->summary.last.value, other->summary.last.value))
            return true;
    }
    return false;
}

/* Prints the table if it has lines, and says how many were left out for being the same. */
static void finish_table(table *grid, size_t same, const char *noun) {
    bool has_lines = grid->cell_count > grid->column_count;
    if (has_lines)
        table_print(grid);
    else
        table_free(grid);
    if (same)
        print(FAINT, "%s%s %s the same%s\n",
              has_lines  ? ""
              : same > 1 ? "All "
                         : "The ",
              tally_counted((int64_t)same, noun).text, same == 1 ? "is" : "are",
              has_lines ? "" : ".");
}

static void print_configs(const comparison *runs) {
    table grid = {0};
    size_t same = 0;
    table_add_column(&grid, "config", COLUMN_SHRINKS);
    for (size_t run = 0; run < runs->count; run++)
        table_add_column(&grid, runs->labels.items[run], COLUMN_SHRINKS);
    for (size_t index = 0; index < runs->configs.count; index++) {
        const tally_config_line *line = &runs->configs.lines[index];
        if (!line->differs && !runs->all) {
            same++;
            continue;
        }
        table_add(&grid, line->differs ? PLAIN : FAINT, "%s", line->key);
        for (size_t run = 0; run < runs->count; run++)
            table_add(&grid, line->differs && line->texts[run] ? line_style(run) : FAINT, "%s",
                      line->texts[run] ? line->texts[run] : "-");
    }
    finish_table(&grid, same, "setting");
    end_line();
}

/* How far a result is from the first run's. */
static void add_change(table *grid, const tally_series_overview *first,
                       const tally_series_overview *other) {
    double from = first ? tally_to_double(first->summary.last.value) : NAN;
    double change = other ? tally_to_double(other->summary.last.value) - from : NAN;
    if (!isfinite(change) || change == 0)
        table_add(grid, FAINT, "%s", "");
    else if (fabs(change) >= 10 * fabs(from) || fabs(change) < 1e-3 * fabs(from))
        table_add(grid, FAINT, "%s%s", change > 0 ? "+" : "", tally_rounded(change, 3).text);
    else
        table_add(grid, FAINT, "%+.1f%%", 100 * change / fabs(from));
}

static void add_result(table *grid, const comparison *runs, const char *name, bool differs) {
    const tally_series_overview *first = tally_overview_find(runs->seen[0], name);
    bool steps_differ = false;
    for (size_t run = 1; first && run < runs->count; run++) {
        const tally_series_overview *other = tally_overview_find(runs->seen[run], name);
        steps_differ |= other && other->summary.last.step != first->summary.last.step;
    }
    table_add(grid, differs ? PLAIN : FAINT, "%s", name);
    for (size_t run = 0; run < runs->count; run++) {
        const tally_series_overview *series = tally_overview_find(runs->seen[run], name);
        table_add_value(grid, differs ? line_style(run) : FAINT,
                        series ? &series->summary.last.value : NULL);
        if (series && steps_differ)
            table_add(grid, FAINT, "@%s", tally_grouped(series->summary.last.step).text);
        else
            table_add(grid, FAINT, "%s", "");
        add_change(grid, first, series);
    }
}

static void print_results(const comparison *runs) {
    table grid = {0};
    size_t same = 0;
    table_add_column(&grid, "last value", COLUMN_SHRINKS);
    for (size_t run = 0; run < runs->count; run++) {
        table_add_column(&grid, runs->labels.items[run], COLUMN_RIGHT | COLUMN_SHRINKS);
        table_add_column(&grid, "", COLUMN_JOINED | COLUMN_OPTIONAL);
        table_add_column(&grid, "", COLUMN_JOINED | COLUMN_OPTIONAL | COLUMN_RIGHT);
    }
    for (size_t index = 0; index < runs->names.count; index++) {
        bool differs = result_differs(runs, runs->names.items[index]);
        if (differs || runs->all)
            add_result(&grid, runs, runs->names.items[index], differs);
        else
            same++;
    }
    finish_table(&grid, same, "last value");
    if (!runs->names.count)
        print(PLAIN, "No values have been logged.\n");
}

static void print_difference(const comparison *runs, size_t run) {
    const difference *found = &runs->differences[run];
    const char *labels[] = {runs->labels.items[0], runs->labels.items[run]};
    tally_buffer message = {0};
    tally_put_format(&message, "%s and %s ", labels[0], labels[1]);
    if (found->name)
        tally_put_format(&message, "first differ at step %s: \"%s\"",
                         tally_grouped(found->step).text, found->name);
    else
        tally_put_text(&message, "have exactly the same points");
    for (int side = 0; found->name && side < 2; side++)
        tally_put_format(&message, " %s %s in %s", side ? "and" : "is",
                         found->has_value[side] ? tally_exact(found->values[side]).text : "missing",
                         labels[side]);
    tally_put_text(&message, ".");
    print_wrapped(found->name ? BAD : GOOD, text_of(&message));
    tally_buffer_free(&message);
}

static void print_comparison(const comparison *runs) {
    if (runs->configs.count)
        print_configs(runs);
    print_results(runs);
    if (runs->differences)
        end_line();
    for (size_t run = 1; runs->differences && run < runs->count; run++)
        print_difference(runs, run);
}

static void json_add_differences(tally_json *document, const comparison *runs) {
    tally_json_open(document, "differences", '[');
    for (size_t run = 1; run < runs->count; run++) {
        const difference *found = &runs->differences[run];
        if (!found->name)
            continue;
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "run", runs->runs[run].path);
        tally_json_int(document, "step", found->step);
        tally_json_string(document, "name", found->name);
        tally_json_open(document, "values", '[');
        for (int side = 0; side < 2; side++)
            tally_json_optional(document, NULL, found->has_value[side], found->values[side]);
        tally_json_close(document, ']');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
}

static void json_add_results(tally_json *document, const comparison *runs) {
    tally_json_open(document, "results", '{');
    for (size_t index = 0; index < runs->names.count; index++) {
        const char *name = runs->names.items[index];
        if (!runs->all && !result_differs(runs, name))
            continue;
        tally_json_open(document, name, '[');
        for (size_t run = 0; run < runs->count; run++) {
            const tally_series_overview *series = tally_overview_find(runs->seen[run], name);
            if (series)
                tally_json_add_mark(document, NULL, series->summary.last);
            else
                tally_json_string(document, NULL, NULL);
        }
        tally_json_close(document, ']');
    }
    tally_json_close(document, '}');
}

static void print_json(const comparison *runs) {
    tally_json document = {0};
    tally_json_open(&document, NULL, '{');
    tally_json_open(&document, "runs", '[');
    for (size_t run = 0; run < runs->count; run++)
        tally_json_string(&document, NULL, runs->runs[run].path);
    tally_json_close(&document, ']');
    tally_json_open(&document, "config", '{');
    for (size_t index = 0; index < runs->configs.count; index++) {
        const tally_config_line *line = &runs->configs.lines[index];
        if (!line->differs && !runs->all)
            continue;
        tally_json_open(&document, line->key, '[');
        for (size_t run = 0; run < runs->count; run++)
            tally_json_literal(&document, NULL, line->jsons[run]);
        tally_json_close(&document, ']');
    }
    tally_json_close(&document, '}');
    json_add_results(&document, runs);
    if (runs->differences)
        json_add_differences(&document, runs);
    tally_json_close(&document, '}');
    json_print(&document);
}

/* Only the first run stays open, since a process may have few files. */
static void read_run(comparison *runs, size_t run, tally_overview_options options,
                     strings *all_names) {
    source *opened = &runs->runs[run];
    tally_overview *seen = runs->seen[run] = source_overview(opened, options);
    tally_run_info info = source_info(opened);
    require_memory(tally_config_table_add(&runs->configs, info.config, info.config_count));
    source_add_names(opened, all_names);
    source_tell_notes(opened);
    strings_make_room(&runs->names, seen->series_count);
    for (size_t index = 0; index < seen->series_count; index++) {
        strings_add(&runs->names, seen->series[index].name);
        seen->series[index].name = duplicate(seen->series[index].name); /* To outlive its reader. */
    }
    if (run && runs->differences) {
        runs->differences[run] = first_difference((source *[]){&runs->runs[0], opened},
                                                  (const tally_overview *[]){runs->seen[0], seen});
        runs->has_difference |= runs->differences[run].name != NULL;
    }
    if (run)
        source_close(opened);
}

static void read_runs(comparison *runs, const strings *paths, selection chosen) {
    tally_overview_options options = {.choice = choice_of(&chosen)};
    strings all_names = {0};
    runs->count = runs->configs.run_count = paths->count;
    runs->labels = label_runs(paths->items, paths->count);
    runs->runs = allocate(paths->count, sizeof *runs->runs);
    runs->seen = allocate(paths->count, sizeof(tally_overview *));
    for (size_t run = 0; run < paths->count; run++) {
        runs->runs[run] = source_open(paths->items[run]);
        read_run(runs, run, options, &all_names);
    }
    source_close(&runs->runs[0]);
    strings_sort(&runs->names);
    strings_sort(&all_names);
    require_matches(chosen.patterns, &all_names);
    strings_free(&all_names);
}

static int compare(const arguments *given) {
    static comparison runs;
    runs.all = option_is_set(given, "all");
    if (option_is_set(given, "exact"))
        runs.differences = allocate(given->operands.count, sizeof *runs.differences);
    read_runs(&runs, &given->operands,
              (selection){.patterns = option_values(given, "metric"),
                          .excluded = option_values(given, "exclude")});
    if (option_is_set(given, "json"))
        print_json(&runs);
    else
        print_comparison(&runs);
    return runs.has_difference ? EXIT_FOUND : EXIT_CLEAN;
}

const command COMPARE_COMMAND = {
    .name = "compare",
    .operands = "PATH PATH...",
    .summary = "Show what differs between runs, in config and in results",
    .details = "With --exact, each run is compared with the first, point by point, by step and\n"
               "value, and the exit status is 1 if any differs.\n",
    .examples = "  steptally compare runs/baseline runs/warmup\n"
                "  steptally compare --exact runs/whole runs/resumed -x '*/rate'\n",
    .options = {{"exact", 0, NULL, "Name the first step where the runs differ"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"exclude", 'x', "NAME", "Not these series, such as timings; repeatable"},
                {"all", 'a', NULL, "Also show what is the same"},
                {"json", 0, NULL, "Print JSON"}},
    .run = compare};
