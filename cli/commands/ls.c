#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "files/output.h"
#include "messages/progress.h"
#include "runs/columns.h"
#include "runs/paths.h"
#include "runs/source.h"
#include "runs/titles.h"
#include "terminal/table.h"
#include "text/json.h"
#include "view/text/phrases.h"

typedef enum sort_column { BY_RUN, BY_STATUS, BY_STEP, BY_UPDATED, BY_NAME } sort_column;
static const char *const COLUMN_NAMES[] = {"run", "status", "step", "updated"};
static const char CONFIG_PREFIX[] = "config/";

typedef struct listed_run {
    const char *path;
    size_t place; /* In the table of configs. */
    char *format; /* NULL if it cannot be read. */
    tally_run_state state;
    double update_time;
    tally_run_results results;
    tally_value key;      /* To sort by; NaN for none. */
    const char *key_text; /* Failing that. */
} listed_run;

typedef struct listing {
    strings paths, all_names;
    strings patterns, wanted; /* As given, and of the series to read. */
    strings keys;
    listed_run *runs;
    tally_config_table configs; /* Of no runs, unless a setting may be asked for. */
    result_columns columns;
    const tally_config_line **settings;
    sort_column sort;
    const char *sort_name, *sort_key; /* The series, and the setting, that --sort may mean. */
    int direction;
} listing;

static bool is_wanted(const void *patterns, const char *name) {
    return matches_any(patterns, name);
}

/* A run that cannot be read is still listed, and spoils nothing for the others. */
static void read_run(listing *list, listed_run *run) {
    source opened = {.path = run->path};
    tally_run_info info = {.update_time = NAN};
    tally_error error;
    bool with_best = list->wanted.count > list->patterns.count;
    tally_choice choice = {list->wanted.count ? is_wanted : tally_keeps_none, &list->wanted};
    if (tally_reader_open(run->path, &opened.reader, &error) != TALLY_OK ||
        tally_results_read(opened.reader, choice, with_best, &run->results, &error) != TALLY_OK) {
        notify("%s", error.message);
    } else {
        info = source_info(&opened);
        run->format = duplicate(info.format);
        if (list->patterns.count)
            source_add_names(&opened, &list->all_names);
    }
    run->state = info.state;
    run->update_time = info.update_time;
    for (size_t index = 0; index < info.note_count; index++)
        if (strcmp(info.notes[index].kind, "damage") == 0)
            notify("%s", info.notes[index].message);
    if (list->configs.run_count)
        require_memory(tally_config_table_add(&list->configs, info.config, info.config_count));
    tally_reader_free(opened.reader);
}

static const tally_value *value_of(const listed_run *run, const result_column *column) {
    uint32_t number = tally_names_find(&run->results.names, column->series, strlen(column->series));
    return number == TALLY_NO_NAME
               ? NULL
               : &tally_result(&run->results.summaries[number], column->kind)->value;
}

static void choose_columns(listing *list) {
    strings_sort(&list->all_names);
    for (size_t index = 0; list->sort_key && index < list->all_names.count; index++)
        if (matches(list->sort_name, list->all_names.items[index]))
            list->sort_key = NULL;
    if (list->sort_key) {
        free(list->patterns.items[--list->patterns.count]);
        strings_add(&list->keys, list->sort_key);
    }
    list->columns = choose_results(&list->patterns, &list->all_names);
    list->settings = choose_settings("--config", &list->keys, &list->configs);
}

static void set_key(listing *list, listed_run *run, const result_column *result,
                    const tally_config_line *setting) {
    const tally_value *value = result ? value_of(run, result) : NULL;
    run->key_text = setting ? setting->texts[run->place] : NULL;
    tally_value keys[] = {
        [BY_RUN] = tally_int(run - list->runs),
        [BY_STATUS] = run->state ? tally_int(run->state) : tally_float(NAN),
        [BY_STEP] = run->results.has_rows ? tally_int(run->results.step) : tally_float(NAN),
        [BY_UPDATED] = tally_float(run->update_time),
        [BY_NAME] = value ? *value : tally_float(number_in(run->key_text)),
    };
    run->key = keys[list->sort];
}

/* In either direction, numbers come first, then texts, and last the runs without a value. */
static int by_key(const void *first, const void *second, void *direction) {
    const listed_run *left = first, *right = second;
    int order =
        (isnan(tally_to_double(left->key)) != 0) - (isnan(tally_to_double(right->key)) != 0);
    if (!order && !isnan(tally_to_double(left->key)))
        order = *(int *)direction * tally_compare_values(left->key, right->key);
    else if (!order && left->key_text && right->key_text)
        order = *(int *)direction * tally_compare_names(left->key_text, right->key_text);
    else if (!order)
        order = !left->key_text - !right->key_text;
    return order ? order : tally_compare_names(left->path, right->path);
}

static void sort_runs(listing *list) {
    const result_column *result = NULL;
    const tally_config_line *setting = NULL;
    for (size_t index = 0; list->sort_key && !setting && list->settings[index]; index++)
        if (matches(list->sort_key, list->settings[index]->key))
            setting = list->settings[index];
    for (size_t index = 0; list->sort_name && !setting && !result && index < list->columns.count;
         index++)
        if (is_named(&list->columns.items[index], list->sort_name, &list->all_names))
            result = &list->columns.items[index];
    for (size_t index = 0; index < list->paths.count; index++)
        set_key(list, &list->runs[index], result, setting);
    qsort_r(list->runs, list->paths.count, sizeof *list->runs, by_key, &list->direction);
}

static void print_table(const listing *list) {
    table grid = {.wraps = true};
    table_add_column(&grid, "run", COLUMN_SHRINKS);
    table_add_column(&grid, "status", 0);
    table_add_column(&grid, "step", COLUMN_RIGHT);
    table_add_column(&grid, "updated", COLUMN_RIGHT);
    for (size_t index = 0; list->settings[index]; index++)
        table_add_column(&grid, list->settings[index]->key, COLUMN_SHRINKS);
    for (size_t index = 0; index < list->columns.count; index++)
        table_add_column(&grid, list->columns.items[index].title, COLUMN_RIGHT | COLUMN_SHRINKS);
    table_add_column(&grid, "format", COLUMN_OPTIONAL);
    for (const listed_run *run = list->runs; run < list->runs + list->paths.count; run++) {
        table_add(&grid, PLAIN, "%s", run->path);
        if (run->format)
            table_add(&grid, state_style(run->state), "%s",
                      run->state ? tally_run_state_name(run->state) : "-");
        else
            table_add(&grid, BAD, "unreadable");
        table_add(&grid, PLAIN, "%s",
                  run->results.has_rows ? tally_grouped(run->results.step).text : "-");
        table_add(&grid, FAINT, "%s", tally_age(run->update_time).text);
        for (size_t index = 0; list->settings[index]; index++)
            table_add_setting(&grid, PLAIN, list->settings[index]->texts[run->place]);
        for (size_t index = 0; index < list->columns.count; index++)
            table_add_value(&grid, PLAIN, value_of(run, &list->columns.items[index]));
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
        tally_json_optional(&document, "step", run->results.has_rows, tally_int(run->results.step));
        tally_json_time(&document, "updated", run->update_time);
        tally_json_open(&document, "metrics", '{');
        for (size_t index = 0; index < list->columns.count; index++) {
            const tally_value *value = value_of(run, &list->columns.items[index]);
            if (value)
                tally_json_value(&document, list->columns.items[index].title, *value);
        }
        tally_json_close(&document, '}');
        if (list->keys.count) {
            tally_json_open(&document, "config", '{');
            for (const tally_config_line **line = list->settings; *line; line++)
                if ((*line)->jsons[run->place])
                    tally_json_literal(&document, (*line)->key, (*line)->jsons[run->place]);
            tally_json_close(&document, '}');
        }
        tally_json_close(&document, '}');
    }
    tally_json_close(&document, ']');
    json_print(&document);
}

static void choose_sort(listing *list, const char *word) {
    list->sort = BY_RUN;
    while (word && list->sort < BY_NAME && strcmp(word, COLUMN_NAMES[list->sort]) != 0)
        list->sort++;
    if (!word || list->sort != BY_NAME)
        return;
    strings_add(&list->patterns, list->sort_name = word);
    for (size_t index = 0; index < list->keys.count; index++)
        if (strcmp(list->keys.items[index], word) == 0)
            list->sort_key = word;
    if (strncmp(word, CONFIG_PREFIX, strlen(CONFIG_PREFIX)) == 0)
        list->sort_key = word + strlen(CONFIG_PREFIX);
}

static int ls(const arguments *given) {
    static listing list;
    list.direction = option_is_set(given, "reverse") ? -1 : 1;
    const strings *metrics = option_values(given, "metric"), *roots = &given->operands;
    for (size_t index = 0; index < metrics->count; index++)
        strings_add(&list.patterns, metrics->items[index]);
    const strings *keys = option_values(given, "config");
    for (size_t index = 0; index < keys->count; index++)
        strings_add(&list.keys, keys->items[index]);
    choose_sort(&list, option_text(given, "sort"));
    list.wanted = series_patterns(&list.patterns, &(strings){0});
    for (size_t index = 0; index < roots->count; index++)
        find_runs(roots->items[index], &list.paths);
    if (!roots->count)
        find_runs(".", &list.paths);
    strings_sort(&list.paths);

    list.configs.run_count = list.keys.count || list.sort_key ? list.paths.count : 0;
    list.runs = allocate(list.paths.count, sizeof *list.runs);
    for (size_t index = 0; index < list.paths.count; index++) {
        progress_show("reading", (double)index / (double)list.paths.count);
        list.runs[index] = (listed_run){.path = list.paths.items[index], .place = index};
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
               "killed, where the format records one. A series stands for its last value,\n"
               "and min:NAME and max:NAME for its best, which takes reading each run whole.\n",
    .examples = "  steptally ls runs\n"
                "  steptally ls runs -m '*loss' --sort val/acc --reverse\n"
                "  steptally ls runs --config opt/lr --sort min:val/loss\n",
    .options = {{"metric", 'm', "NAME", "Add series as columns: a name or a glob; repeatable"},
                {"config", 'c', "KEY", "Add settings as columns, likewise"},
                {"sort", 's', "COLUMN", "By run, status, step, updated, a series or config/KEY"},
                {"reverse", 'r', NULL, "Put the greatest first"},
                {"json", 0, NULL, "Print JSON"}},
    .run = ls};
