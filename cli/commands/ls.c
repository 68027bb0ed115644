#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/patterns.h"
#include "base/names.h"
#include "commands/commands.h"
#include "files/output.h"
#include "messages/progress.h"
#include "runs/source.h"
#include "terminal/table.h"
#include "text/json.h"
#include "view/phrases.h"

typedef enum sort_column { BY_RUN, BY_STATUS, BY_STEP, BY_UPDATED, BY_METRIC } sort_column;
static const char *const COLUMN_NAMES[] = {"run", "status", "step", "updated"};

typedef struct listed_run {
    const char *path;
    char *format; /* NULL if it cannot be read. */
    tally_run_state state;
    bool has_rows;
    int64_t step;
    double update_time;
    tally_names names; /* Of the chosen series, which number their values. */
    tally_value *values;
    bool has_key;
    tally_value key; /* To sort by. */
} listed_run;

typedef struct listing {
    strings paths, patterns, all_names, columns;
    listed_run *runs;
    sort_column sort;
    const char *sort_metric;
    int direction;
} listing;

static void keep_values(listing *list, listed_run *run, const tally_row *latest) {
    run->values = allocate(latest->count, sizeof *run->values);
    strings_make_room(&list->all_names, latest->count);
    for (const tally_point *point = latest->points; point < latest->points + latest->count;
         point++) {
        strings_add(&list->all_names, point->name);
        if (matches_any(&list->patterns, point->name)) {
            uint32_t number = tally_names_add(&run->names, point->name, strlen(point->name));
            if (number == TALLY_NO_NAME)
                fail("out of memory");
            run->values[number] = point->value;
        }
    }
}

/* A run that cannot be read is still listed, and spoils nothing for the others. */
static void read_run(listing *list, listed_run *run) {
    source opened = {.path = run->path};
    const tally_row *latest;
    tally_error error;
    run->update_time = NAN;
    if (tally_reader_open(run->path, &opened.reader, &error) != TALLY_OK ||
        tally_reader_summarize(opened.reader, &latest, &error) != TALLY_OK) {
        notify("%s", error.message);
    } else {
        tally_run_info info = source_info(&opened);
        run->format = duplicate(info.format);
        run->state = info.state;
        run->update_time = info.update_time;
        run->has_rows = latest != NULL;
        run->step = latest ? latest->step : 0;
        if (latest && list->patterns.count)
            keep_values(list, run, latest);
        for (size_t index = 0; index < info.note_count; index++)
            if (strcmp(info.notes[index].kind, "damage") == 0)
                notify("%s", info.notes[index].message);
    }
    tally_reader_free(opened.reader);
}

static const tally_value *value_of(const listed_run *run, const char *name) {
    uint32_t number = tally_names_find(&run->names, name, strlen(name));
    return number == TALLY_NO_NAME ? NULL : &run->values[number];
}

/* In the order of the patterns. */
static void choose_columns(listing *list) {
    strings_sort(&list->all_names);
    require_matches(&list->patterns, &list->all_names);
    for (size_t index = 0; index < list->patterns.count; index++) {
        strings earlier = {list->patterns.items, index, 0};
        for (size_t at = 0; at < list->all_names.count; at++) {
            const char *name = list->all_names.items[at];
            if (matches(list->patterns.items[index], name) && !matches_any(&earlier, name))
                strings_add(&list->columns, name);
        }
    }
}

static void set_key(listing *list, listed_run *run, const char *metric) {
    const tally_value *value = metric ? value_of(run, metric) : NULL;
    tally_value keys[] = {
        [BY_RUN] = tally_int(run - list->runs),
        [BY_STATUS] = run->state ? tally_int(run->state) : tally_float(NAN),
        [BY_STEP] = run->has_rows ? tally_int(run->step) : tally_float(NAN),
        [BY_UPDATED] = tally_float(run->update_time),
        [BY_METRIC] = value ? *value : tally_float(NAN),
    };
    run->key = keys[list->sort];
    run->has_key = !isnan(tally_to_double(run->key));
}

/* Runs without a value come last in either direction. */
static int by_key(const void *first, const void *second, void *direction) {
    const listed_run *left = first, *right = second;
    int order = left->has_key && right->has_key
                    ? *(int *)direction * tally_compare_values(left->key, right->key)
                    : right->has_key - left->has_key;
    return order ? order : tally_compare_names(left->path, right->path);
}

static void sort_runs(listing *list) {
    const char *metric = NULL;
    for (size_t index = 0; list->sort_metric && !metric && index < list->columns.count; index++)
        if (matches(list->sort_metric, list->columns.items[index]))
            metric = list->columns.items[index];
    for (size_t index = 0; index < list->paths.count; index++)
        set_key(list, &list->runs[index], metric);
    qsort_r(list->runs, list->paths.count, sizeof *list->runs, by_key, &list->direction);
}

static void print_table(const listing *list) {
    table grid = {0};
    table_add_column(&grid, "run", COLUMN_SHRINKS);
    table_add_column(&grid, "status", 0);
    table_add_column(&grid, "step", COLUMN_RIGHT);
    table_add_column(&grid, "updated", COLUMN_RIGHT);
    for (size_t index = 0; index < list->columns.count; index++)
        table_add_column(&grid, list->columns.items[index], COLUMN_RIGHT | COLUMN_SHRINKS);
    table_add_column(&grid, "format", COLUMN_OPTIONAL);
    for (const listed_run *run = list->runs; run < list->runs + list->paths.count; run++) {
        table_add(&grid, PLAIN, "%s", run->path);
        if (run->format)
            table_add(&grid, state_style(run->state), "%s",
                      run->state ? tally_run_state_name(run->state) : "-");
        else
            table_add(&grid, BAD, "unreadable");
        table_add(&grid, PLAIN, "%s", run->has_rows ? tally_grouped(run->step).text : "-");
        table_add(&grid, FAINT, "%s", tally_age(run->update_time).text);
        for (size_t index = 0; index < list->columns.count; index++)
            table_add_value(&grid, PLAIN, value_of(run, list->columns.items[index]));
        table_add(&grid, FAINT, "%s", run->format ? format_title(run->format) : "");
    }
    table_print(&grid);
}

static void print_json(const listing *list) {
    tally_json document = {0};
    tally_json_open(&document, NULL, '[');
    for (const listed_run *run = list->runs; run < list->runs + list->paths.count; run++) {
        tally_json_open(&document, NULL, '{');
        tally_json_string(&document, "path", run->path);
        tally_json_string(&document, "format", run->format);
        tally_json_string(&document, "status",
                          run->format ? tally_run_state_name(run->state) : "unreadable");
        tally_json_optional(&document, "step", run->has_rows, tally_int(run->step));
        tally_json_time(&document, "updated", run->update_time);
        tally_json_open(&document, "metrics", '{');
        for (size_t index = 0; index < run->names.count; index++)
            tally_json_value(&document, run->names.texts[index], run->values[index]);
        tally_json_close(&document, '}');
        tally_json_close(&document, '}');
    }
    tally_json_close(&document, ']');
    json_print(&document);
}

static void choose_sort(listing *list, const char *word) {
    list->sort = BY_RUN;
    while (word && list->sort < BY_METRIC && strcmp(word, COLUMN_NAMES[list->sort]) != 0)
        list->sort++;
    if (list->sort == BY_METRIC)
        strings_add(&list->patterns, list->sort_metric = word);
}

static int ls(const arguments *given) {
    static listing list;
    list.direction = option_is_set(given, "reverse") ? -1 : 1;
    const strings *metrics = option_values(given, "metric"), *roots = &given->operands;
    for (size_t index = 0; index < metrics->count; index++)
        strings_add(&list.patterns, metrics->items[index]);
    choose_sort(&list, option_text(given, "sort"));
    for (size_t index = 0; index < roots->count; index++)
        find_runs(roots->items[index], &list.paths);
    if (!roots->count)
        find_runs(".", &list.paths);
    strings_sort(&list.paths);

    list.runs = allocate(list.paths.count, sizeof *list.runs);
    for (size_t index = 0; index < list.paths.count; index++) {
        progress_show("reading", (double)index / (double)list.paths.count);
        list.runs[index].path = list.paths.items[index];
        read_run(&list, &list.runs[index]);
    }
    if (list.paths.count) {
        choose_columns(&list);
        sort_runs(&list);
    } else {
        notify("there are no runs under %s", roots->count == 1 ? roots->items[0]
                                             : roots->count    ? "these folders"
                                                               : "this folder");
    }
    if (option_is_set(given, "json"))
        print_json(&list);
    else if (list.paths.count)
        print_table(&list);
    return EXIT_CLEAN;
}

const command LS_COMMAND = {
    .name = "ls",
    .operands = "[ROOT...]",
    .summary = "List the runs under a folder",
    .details = "The status is running, finished, failed, exited (without closing the run) or\n"
               "killed, where the format records one.\n",
    .examples = "  steptally ls runs\n"
                "  steptally ls runs -m '*loss' --sort val/acc --reverse\n",
    .options = {{"metric", 'm', "NAME", "Add last values as columns: a name or a glob; repeatable"},
                {"sort", 's', "COLUMN", "Sort by run, status, step, updated or a series"},
                {"reverse", 'r', NULL, "Put the greatest first"},
                {"json", 0, NULL, "Print JSON"}},
    .run = ls};
