#include "runs/comparison.h"

#include <stdlib.h>

#include "runs/paths.h"

/* Only the first run stays open, since a process may have few files. */
static void take_run(comparison *runs, size_t run, strings *all_names) {
    source *opened = &runs->runs[run];
    tally_overview *seen = runs->seen[run];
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

/* Which series --exact goes through depends on whether any is really named min:NAME. */
static void look_up_names(const strings *paths, strings *names) {
    for (size_t run = 0; run < paths->count; run++) {
        source opened;
        const tally_row *latest;
        /* A failure comes again when the run is read. */
        if (source_try_open(paths->items[run], &opened, NULL) == TALLY_OK &&
            tally_reader_summarize(opened.reader, &latest, NULL) == TALLY_OK)
            source_add_names(&opened, names);
        tally_reader_free(opened.reader);
    }
}

static int by_series(const void *first, const void *second) {
    const result_column *left = first, *right = second;
    int order = tally_compare_names(left->series, right->series);
    return order ? order : (int)left->kind - (int)right->kind;
}

static void settle_results(comparison *runs, selection chosen, const strings *all_names) {
    result_columns all =
        chosen.patterns->count
            ? choose_results(chosen.patterns, all_names)
            : choose_results(&(strings){(char *[]){"*"}, all_names->count > 0, 0}, all_names);
    runs->results = (result_columns){all.items, 0, all.capacity};
    for (size_t index = 0; index < all.count; index++) {
        result_column column = all.items[index];
        if (strings_contain(&runs->names, column.series) &&
            !matches_any(chosen.excluded, column.title)) {
            all.items[runs->results.count++] = column;
            runs->has_best |= column.kind != TALLY_RESULT_LAST;
        } else {
            free(column.title);
        }
    }
    if (all.items)
        qsort(all.items, runs->results.count, sizeof *all.items, by_series);
}

void read_comparison(comparison *runs, const strings *paths, const strings *operands,
                     selection chosen) {
    strings all_names = {0}, wanted = series_patterns(chosen.patterns, &all_names);
    if (runs->differences && wanted.count > chosen.patterns->count) {
        look_up_names(paths, &all_names);
        strings_free(&wanted);
        wanted = series_patterns(chosen.patterns, &all_names);
    }
    selection series = {&wanted, chosen.excluded};
    tally_overview_options options = {.choice = choice_of(&series)};
    runs->configs.run_count = paths->count;
    strings labels = label_runs(paths->items, paths->count);
    runs->runs = allocate(paths->count, sizeof *runs->runs);
    runs->seen = allocate(paths->count, sizeof(tally_overview *));
    for (size_t index = 0; index < paths->count; index++) {
        source *opened = &runs->runs[runs->count];
        tally_error error;
        tally_status status = source_try_open(paths->items[index], opened, &error);
        if (status == TALLY_OK)
            status = source_try_overview(opened, options, &runs->seen[runs->count], &error);
        if (status == TALLY_OK) {
            strings_add(&runs->labels, labels.items[index]);
            take_run(runs, runs->count++, &all_names);
        } else {
            leave_out_run(opened->path, operands, status, &error);
            if (opened->reader)
                source_close(opened);
        }
    }
    if (runs->count < 2)
        fail("compare takes two runs or more, but %s can be read",
             runs->count ? "only one" : "none");
    source_close(&runs->runs[0]);
    strings_sort(&runs->names);
    strings_sort(&all_names);
    settle_results(runs, chosen, &all_names);
    strings_free(&labels);
    strings_free(&wanted);
    strings_free(&all_names);
}
