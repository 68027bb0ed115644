/* The reducer by itself, as an adapter uses it: several scopes, and ranks that pass each other. */
#include <stdio.h>

#include "exchange/reducer.h"
#include "support/ranks.h"
#include "support/testing.h"

enum { RANKS = 3, FIRST = 1, SECOND = 2, BOTH = 3 };

typedef struct rank {
    tally_job_reducer reducer;
    tally_scope scopes[2];
    char rows[256];
} rank;

static void note_row(void *context, tally_scope *scope, tally_period period,
                     const tally_section *section) {
    (void)period, (void)section;
    rank *self = context;
    const tally_series_set *series = &scope->catalog.series;
    for (const tally_point *at = series->points; at < series->points + series->point_count; at++) {
        size_t length = strlen(self->rows);
        snprintf(self->rows + length, sizeof self->rows - length, "%d:%s=%g ",
                 (int)(scope - self->scopes), at->name, tally_to_double(at->value));
    }
}

static rank *start(test_rank *test) {
    rank *self = (rank *)test->argument + test->rank;
    tally_reducer_init(&self->reducer, &(tally_caller){0}, self->scopes, 2, NULL);
    tally_reducer_connect(&self->reducer, &test->transport, NULL);
    self->scopes[0].table.epochs_apart = self->scopes[1].table.epochs_apart = true;
    return self;
}

static void log_x(rank *self, int scope, tally_metric_options options, int64_t value) {
    tally_metric *metric;
    if (tally_scope_define(&self->scopes[scope], "x", &options, NULL, &metric, NULL) == TALLY_OK)
        tally_log(metric, tally_int(value), tally_int(1), NULL);
}

static tally_status exchange(rank *self, tally_request request) {
    request.call = TALLY_CALL_END_EPOCH;
    do
        TALLY_TRY(tally_reducer_exchange(&self->reducer, &request, note_row, self, NULL));
    while (!tally_is_complete(&self->reducer, &request));
    return TALLY_OK;
}

static void assert_all_ranks_get(tally_status (*function)(test_rank *), const char *rows) {
    test_rank tests[RANKS];
    rank ranks[RANKS] = {0};
    run_test_ranks(tests, RANKS, function, ranks);
    for (int i = 0; i < RANKS; i++) {
        assert_int_equal(tests[i].status, TALLY_OK);
        assert_string_equal(ranks[i].rows, rows);
        tally_reducer_close(&ranks[i].reducer);
        tally_reducer_free(&ranks[i].reducer);
    }
    free_test_ranks(tests, RANKS);
}

static tally_status close_one_scope_at_a_time(test_rank *test) {
    rank *self = start(test);
    tally_metric_options sum = tally_metric_defaults();
    sum.reduce = TALLY_SUM;
    log_x(self, 0, tally_metric_defaults(), test->rank);
    log_x(self, 1, sum, 10);
    TALLY_TRY(exchange(self, (tally_request){.steps = SECOND}));
    log_x(self, 0, tally_metric_defaults(), 5);
    return exchange(self, (tally_request){.steps = BOTH});
}

static void test_scopes_have_their_own_names_and_close_apart(void **state) {
    (void)state;
    assert_all_ranks_get(close_one_scope_at_a_time, "1:x=30 0:x=3 ");
}

/* Rank r has r batches, and then all meet at place 9. */
static tally_status pass_each_other(test_rank *test) {
    rank *self = start(test);
    for (int batch = 0; batch < test->rank; batch++) {
        log_x(self, 0, tally_metric_defaults(), 10 * batch + test->rank);
        TALLY_TRY(exchange(self, (tally_request){.place = (uint64_t)batch, .steps = FIRST}));
    }
    log_x(self, 0, tally_metric_defaults(), 100 + test->rank);
    return exchange(self, (tally_request){.place = 9, .steps = FIRST});
}

static void test_windows_count_only_at_their_ranks_place(void **state) {
    (void)state;
    assert_all_ranks_get(pass_each_other, "0:x=1.5 0:x=12 0:x=101 ");
}

static tally_status end_an_epoch_within_a_step(test_rank *test) {
    rank *self = start(test);
    tally_metric_options pair = tally_metric_defaults();
    pair.reduce = TALLY_TOTAL;
    pair.on_epoch = true;
    log_x(self, 0, pair, 1);
    TALLY_TRY(exchange(self, (tally_request){.epochs = FIRST}));
    log_x(self, 0, pair, 10);
    TALLY_TRY(exchange(self, (tally_request){.steps = FIRST}));
    log_x(self, 0, pair, 100);
    return exchange(self, (tally_request){.steps = FIRST, .epochs = FIRST});
}

static void test_a_pair_counts_each_value_once_when_its_windows_close_apart(void **state) {
    (void)state;
    assert_all_ranks_get(end_an_epoch_within_a_step,
                         "0:x_epoch=3 0:x_step=33 0:x_step=333 0:x_epoch=333 ");
}

static tally_status look_at_an_open_epoch(test_rank *test) {
    rank *self = start(test);
    tally_metric_options epoch = tally_metric_defaults();
    epoch.on_step = false;
    epoch.on_epoch = true;
    for (unsigned turn = 0; turn < 3; turn++) {
        log_x(self, 0, epoch, 2 * (int64_t)turn);
        TALLY_TRY(exchange(self, (tally_request){.epochs = FIRST, .kept_epochs = !turn}));
    }
    return TALLY_OK;
}

static void test_a_kept_epoch_window_gives_a_result_and_stays_open(void **state) {
    (void)state;
    assert_all_ranks_get(look_at_an_open_epoch, "0:x=0 0:x=1 0:x=4 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scopes_have_their_own_names_and_close_apart),
        cmocka_unit_test(test_windows_count_only_at_their_ranks_place),
        cmocka_unit_test(test_a_pair_counts_each_value_once_when_its_windows_close_apart),
        cmocka_unit_test(test_a_kept_epoch_window_gives_a_result_and_stays_open),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    use_tree_from("2");
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
