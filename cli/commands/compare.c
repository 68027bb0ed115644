#include <stdlib.h>

#include "commands/commands.h"
#include "runs/comparison.h"
#include "runs/paths.h"
#include "terminal/table.h"
#include "text/json.h"
#include "view/text/phrases.h"

/* NULL if the run lacks it. */
static const tally_value_at *result_of(const comparison *runs, size_t item, size_t run) {
    const result_column *column = &runs->results.items[item];
    const tally_series_overview *series = tally_overview_find(runs->seen[run], column->series);
    return series ? tally_result(&series->summary, column->kind) : NULL;
}

static bool result_differs(const comparison *runs, size_t item) {
    const tally_value_at *first = result_of(runs, item, 0);
    for (size_t run = 1; run < runs->count; run++) {
        const tally_value_at *other = result_of(runs, item, run);
        if (!first || !other || first->step != other->step ||
            !tally_same_value(first->value, other->value))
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

/* A setting or a result that is shown. */
typedef struct shown_item {
    const char *title;
    size_t index;
    bool differs, steps_differ;
} shown_item;

typedef struct section {
    const char *title, *noun;
    bool has_results; /* Else settings. */
    shown_item *items;
    size_t count, same_count;
} section;

/* How far a result is from the first run's. */
static void add_change(table *grid, const tally_value_at *first, const tally_value_at *other) {
    double from = first ? tally_to_double(first->value) : NAN;
    double change = other ? tally_to_double(other->value) - from : NAN;
    if (!isfinite(change) || change == 0)
        table_add(grid, FAINT, "%s", "");
    else if (fabs(change) >= 10 * fabs(from) || fabs(change) < 1e-3 * fabs(from))
        table_add(grid, FAINT, "%s%s", change > 0 ? "+" : "", tally_rounded(change, 3).text);
    else
        table_add(grid, FAINT, "%+.1f%%", 100 * change / fabs(from));
}

static void add_cells(table *grid, const comparison *runs, const section *part,
                      const shown_item *item, size_t run) {
    style look = item->differs ? line_style(run) : FAINT;
    if (!part->has_results) {
        table_add_setting(grid, look, runs->configs.lines[item->index].texts[run]);
        return;
    }
    const tally_value_at *result = result_of(runs, item->index, run);
    table_add_value(grid, look, result ? &result->value : NULL);
    if (result && item->steps_differ)
        table_add(grid, FAINT, "@%s", tally_grouped(result->step).text);
    else
        table_add(grid, FAINT, "%s", "");
    add_change(grid, result_of(runs, item->index, 0), result);
}

/* It has a column for each run, or if it is turned, a line. */
static table make_table(const comparison *runs, const section *part, bool turned) {
    table grid = {.wraps = true};
    size_t columns = turned ? part->count : runs->count, lines = turned ? runs->count : part->count;
    table_add_column(&grid, part->title, COLUMN_SHRINKS);
    for (size_t column = 0; column < columns; column++) {
        table_add_column(&grid, turned ? part->items[column].title : runs->labels.items[column],
                         COLUMN_SHRINKS | (part->has_results ? COLUMN_RIGHT : 0));
        if (part->has_results) {
            table_add_column(&grid, "", COLUMN_JOINED | COLUMN_OPTIONAL);
            table_add_column(&grid, "", COLUMN_JOINED | COLUMN_OPTIONAL | COLUMN_RIGHT);
        }
    }
    for (size_t line = 0; line < lines; line++) {
        table_add(&grid, turned || part->items[line].differs ? PLAIN : FAINT, "%s",
                  turned ? runs->labels.items[line] : part->items[line].title);
        for (size_t column = 0; column < columns; column++)
            add_cells(&grid, runs, part, &part->items[turned ? column : line],
                      turned ? line : column);
    }
    return grid;
}

static void add_item(section *part, const comparison *runs, shown_item item) {
    if (item.differs || runs->all)
        part->items[part->count++] = item;
    else
        part->same_count++;
}

/* Frees its items. */
static void print_section(const comparison *runs, section *part) {
    table grid = make_table(runs, part, false);
    if (part->count && part->count < runs->count && table_width(&grid) > terminal_width()) {
        table_free(&grid);
        grid = make_table(runs, part, true);
    }
    finish_table(&grid, part->same_count, part->noun);
    free(part->items);
}

static void print_configs(const comparison *runs) {
    section part = {"config", "setting",
                    .items = allocate(runs->configs.count, sizeof(shown_item))};
    for (size_t index = 0; index < runs->configs.count; index++) {
        const tally_config_line *line = &runs->configs.lines[index];
        add_item(&part, runs, (shown_item){line->key, index, line->differs, false});
    }
    print_section(runs, &part);
    end_line();
}

static void print_results(const comparison *runs) {
    const char *noun = runs->has_best ? "result" : "last value";
    section part = {noun, noun, true, .items = allocate(runs->results.count, sizeof(shown_item))};
    for (size_t index = 0; index < runs->results.count; index++) {
        shown_item item = {runs->results.items[index].title, index, result_differs(runs, index),
                           false};
        const tally_value_at *first = result_of(runs, index, 0);
        for (size_t run = 1; first && run < runs->count; run++) {
            const tally_value_at *other = result_of(runs, index, run);
            item.steps_differ |= other && other->step != first->step;
        }
        add_item(&part, runs, item);
    }
    print_section(runs, &part);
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
    for (size_t index = 0; index < runs->results.count; index++) {
        if (!runs->all && !result_differs(runs, index))
            continue;
        tally_json_open(document, runs->results.items[index].title, '[');
        for (size_t run = 0; run < runs->count; run++) {
            const tally_value_at *result = result_of(runs, index, run);
            if (result)
                tally_json_add_value_at(document, NULL, *result);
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

static int compare(const arguments *given) {
    static comparison runs;
    static strings paths;
    paths = runs_in(&given->operands);
    if (paths.count < 2)
        fail("compare takes two runs or more, or a folder of them, but was given only %s",
             paths.items[0]);
    runs.all = option_is_set(given, "all");
    if (option_is_set(given, "exact"))
        runs.differences = allocate(paths.count, sizeof *runs.differences);
    read_comparison(&runs, &paths, &given->operands,
                    (selection){.patterns = option_values(given, "metric"),
                                .excluded = option_values(given, "exclude")});
    if (option_is_set(given, "json"))
        print_json(&runs);
    else
        print_comparison(&runs);
    if (runs.differences && runs.count < paths.count)
        return EXIT_TROUBLE; /* A run that was left out is not known to be the same. */
    return runs.has_difference ? EXIT_FOUND : EXIT_CLEAN;
}

const command COMPARE_COMMAND = {
    .name = "compare",
    .operands = "PATH...",
    .summary = "Show what differs between runs, in config and in results",
    .details = "A PATH may be a folder of runs. -m min:NAME and -m max:NAME show best values.\n"
               "With --exact, each run is compared with the first, point by point, by step and\n"
               "value, and the exit status is 1 if any differs.\n",
    .examples = "  steptally compare runs/baseline runs/warmup\n"
                "  steptally compare runs -m min:val/loss\n"
                "  steptally compare --exact runs/whole runs/resumed -x '*/rate' -x 'time/*'\n",
    .options = {{"exact", 0, NULL, "Name the first step where the runs differ"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"exclude", 'x', "NAME", "Not these series, such as timings; repeatable"},
                {"all", 'a', NULL, "Also show what is the same"},
                {"json", 0, NULL, "Print JSON"}},
    .run = compare};
