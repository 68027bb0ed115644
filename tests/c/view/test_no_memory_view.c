/* Each allocation fails in turn, while runs are found, summed up and kept, and answers are made. */
#include "base/crc32c.h"
#include "faults/memory.h"
#include "history/reader.h"
#include "support/testing.h"
#include "view/answers.h"
#include "view/report.h"
#include "view/runs/overview.h"
#include "view/runs/results.h"
#include "view/runs/search.h"

static char *const paths[] = {TESTS_DIR "/golden/v1.tally", TESTS_DIR "/fuzz/seeds/events/restart",
                              TESTS_DIR "/fuzz/seeds/events/tensorflow"};

static bool keeps_all(const void *context, const char *name) {
    (void)context, (void)name;
    return true;
}

static bool add_part(void *out, const void *bytes, size_t count) {
    *(uint32_t *)out = tally_crc32c(*(uint32_t *)out, bytes, count);
    return true;
}

static void ask(tally_board *board, const char *route, const char *name, tally_parameter extra,
                outcome *found) {
    tally_parameter given[] = {{"name", name}, {"run", "0"},      {"superseded", "1"},
                               {"width", "2"}, {"smooth", "0.5"}, {"items", "0-2"},
                               extra};
    tally_error error;
    tally_buffer out = {0};
    uint32_t checksum = 0;
    tally_status status = route ? tally_board_answer(board, route, given, 7, &out, &error)
                                : tally_board_csv(board, given, 7, add_part, &checksum, &error);
    if (went_well(found, status, &error))
        note_text(found, "%x\n", tally_crc32c(checksum, out.data, out.length));
    tally_buffer_free(&out);
}

static void try_answers(const char *dir, const void *argument, outcome *found) {
    static const char *const ROUTES[] = {"runs", "names",    "settings",    "values",   "curves",
                                         "run",  "findings", "attachments", "contents", NULL};
    (void)dir, (void)argument;
    tally_error error;
    tally_board *board;
    act_as(0);
    tally_status status = tally_board_new((tally_choice){keeps_all, NULL}, &board, &error);
    for (size_t index = 0; index < 3 && status == TALLY_OK; index++)
        status = tally_board_read(board, paths[index], paths[index], &error);
    if (!went_well(found, status, &error)) {
        tally_board_free(board);
        return;
    }
    const tally_loaded_run *first = board->runs[0]->loader.loaded;
    const char *name = first->names.texts[0];
    for (size_t index = 0; index < sizeof ROUTES / sizeof *ROUTES; index++)
        ask(board, ROUTES[index], name, (tally_parameter){"x", "elapsed"}, found);
    ask(board, "curves", name, (tally_parameter){"mean_over", first->config.settings[0].key},
        found);
    ask(board, "curves", board->runs[1]->loader.loaded->names.texts[0],
        (tally_parameter){"x", "series:loss"}, found);
    tally_board_free(board);
}

static void try_overview(const char *dir, const void *argument, outcome *found) {
    (void)dir, (void)argument;
    tally_error error;
    tally_reader *reader;
    tally_overview *seen;
    tally_names runs = {0};
    assert_ok(tally_reader_open(paths[0], &reader, &error));
    act_as(0);
    tally_overview_options options = {.buckets = 16, .total_buckets = 32};
    if (went_well(found, tally_overview_read(reader, options, &seen, &error), &error))
        note_text(found, "%zu series, %zu events\n", seen->series_count, seen->events.count);
    tally_overview_free(seen);
    tally_reader_free(reader);
    if (went_well(found, tally_find_runs(paths[0], &runs, NULL, NULL, &error), &error))
        note_text(found, "%zu runs\n", runs.count);
    tally_names_free(&runs);
}

static void try_search(const char *dir, const void *root, outcome *found) {
    (void)dir;
    tally_error error;
    tally_names runs = {0};
    act_as(0);
    if (went_well(found, tally_find_runs(root, &runs, NULL, NULL, &error), &error)) {
        assert_true(runs.count > 0);
        for (size_t index = 0; index < runs.count; index++)
            note_text(found, "%s\n", runs.texts[index]);
    }
    tally_names_free(&runs);
}

static void try_results(const char *dir, const void *with_best, outcome *found) {
    (void)dir;
    tally_error error;
    tally_reader *reader;
    tally_run_results results = {0};
    assert_ok(tally_reader_open(paths[0], &reader, &error));
    act_as(0);
    if (went_well(found,
                  tally_results_read(reader, (tally_choice){0}, *(const bool *)with_best, &results,
                                     &error),
                  &error))
        note_text(found, "%zu series\n", results.names.count);
    tally_results_free(&results);
    tally_reader_free(reader);
}

static void try_superseded(const char *dir, const void *argument, outcome *found) {
    (void)dir, (void)argument;
    tally_error error;
    tally_reader *reader;
    tally_history *history;
    assert_ok(tally_reader_open(paths[1], &reader, &error));
    tally_reader_give_superseded(reader);
    act_as(0);
    if (went_well(found, tally_history_load(reader, &history, &error), &error))
        note_text(found, "%zu lines\n", tally_history_line_count(history));
    tally_history_free(history);
    tally_reader_free(reader);
}

static void try_report(const char *dir, const void *argument, outcome *found) {
    (void)dir, (void)argument;
    tally_error error;
    const tally_loaded_run *run;
    tally_buffer page = {0};
    tally_report report = {.axis = "step", .mean_over = "seed", .run_count = 1};
    act_as(0);
    if (went_well(found, tally_report_add(&report, paths[0], "a", &run, &error), &error) &&
        went_well(found, tally_report_finish(&report, &page, &error), &error))
        note_text(found, "%x\n", tally_crc32c(0, page.data, page.length));
    tally_buffer_free(&page);
    tally_report_free(&report);
}

static void an_answer_is_right_or_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_answers, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_report, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_overview, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_results, &(bool){false}, 0, JUST_ONCE);
    fail_each_allocation(try_results, &(bool){true}, 0, JUST_ONCE);
    fail_each_allocation(try_superseded, NULL, 0, JUST_ONCE);
}

static void a_search_finds_every_run_or_gives_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_search, TESTS_DIR "/golden", 0, JUST_ONCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_is_right_or_an_error),
        cmocka_unit_test(a_search_finds_every_run_or_gives_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
