/* Exchanges between ranks: what they cost in collectives, and how they fail. */
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

static tally_status open_run(test_rank *self) {
    return tally_run_open(&self->options, &self->run, &self->error);
}

static tally_status log_and_commit(test_rank *self, int name_count) {
    for (int i = 0; i < name_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "metric/%d", i);
        TALLY_TRY(log_mean(self->run, name, i + self->rank * 0.25, &self->error));
    }
    return tally_commit(self->run, NULL, &self->error);
}

static void assert_all_fail(tally_status (*function)(test_rank *), tally_status status,
                            const char *part) {
    test_rank ranks[3];
    run_test_ranks(ranks, 3, function, NULL);
    for (int rank = 0; rank < 3; rank++) {
        assert_int_equal(ranks[rank].status, status);
        assert_contains(ranks[rank].error.message, part);
        assert_true(!ranks[rank].run || !tally_run_is_open(ranks[rank].run));
    }
    free_test_ranks(ranks, 3);
}

static tally_status train_steadily(test_rank *self) {
    TALLY_TRY(open_run(self));
    TALLY_TRY(log_and_commit(self, 100));
    self->gather_count = 0;
    for (int step = 0; step < 50; step++)
        TALLY_TRY(log_and_commit(self, step % 5 ? 20 : 100));
    return TALLY_OK;
}

static void a_steady_commit_is_one_small_collective(void **state) {
    (void)state;
    test_rank ranks[3];
    run_test_ranks(ranks, 3, train_steadily, NULL);
    for (int rank = 0; rank < 3; rank++) {
        assert_int_equal(ranks[rank].status, TALLY_OK);
        assert_int_equal(ranks[rank].gather_count, 50);
        assert_in_range(ranks[rank].block_size, 100, 100 * 16);
        assert_latest(ranks[rank].run, "metric/99", tally_float(99.25));
    }
    free_test_ranks(ranks, 3);
}

static tally_status log_many_on_one_rank(test_rank *self) {
    TALLY_TRY(open_run(self));
    self->gather_count = 0;
    return log_and_commit(self, self->rank == 1 ? 20000 : 1);
}

static void a_long_frame_costs_one_more_collective(void **state) {
    (void)state;
    test_rank ranks[3];
    run_test_ranks(ranks, 3, log_many_on_one_rank, NULL);
    assert_int_equal(ranks[2].status, TALLY_OK);
    assert_int_equal(ranks[2].gather_count, 2);
    assert_latest(ranks[2].run, "metric/19999", tally_float(19999.25));
    free_test_ranks(ranks, 3);
}

static tally_status open_with_other_settings(test_rank *self) {
    self->options.sync_every = self->rank == 2 ? TALLY_SYNC_NEVER : 4;
    return open_run(self);
}

static tally_status log_with_other_options_later(test_rank *self) {
    TALLY_TRY(open_run(self));
    for (int step = 0; step < 3; step++) {
        if (step == self->rank)
            TALLY_TRY(log_as(self->run, "a", reduced_by(step == 2 ? TALLY_SUM : TALLY_MEAN),
                             tally_int(1), &self->error));
        TALLY_TRY(tally_commit(self->run, NULL, &self->error));
    }
    return TALLY_OK;
}

static tally_status log_clashing_series(test_rank *self) {
    TALLY_TRY(open_run(self));
    TALLY_TRY(self->rank ? log_mean(self->run, "a_step", 1, &self->error)
                         : log_as(self->run, "a", on_both(TALLY_MEAN), tally_int(1), &self->error));
    return tally_commit(self->run, NULL, &self->error);
}

static tally_status rewind_on_one_rank(test_rank *self) {
    TALLY_TRY(open_run(self));
    return self->rank == 1 ? tally_rewind(self->run, 0, NULL, &self->error)
                           : tally_commit(self->run, NULL, &self->error);
}

static tally_status rewind_to_own_rank(test_rank *self) {
    TALLY_TRY(open_run(self));
    return tally_rewind(self->run, self->rank, NULL, &self->error);
}

static void a_disagreement_fails_every_rank_and_names_both_sides(void **state) {
    (void)state;
    assert_all_fail(open_with_other_settings, TALLY_SYNC,
                    "sync_every=4, and rank 2 opened the run with backend=\"threads\", "
                    "writer_rank=0, sync_every=None");
    assert_all_fail(log_with_other_options_later, TALLY_SYNC,
                    "\"a\" is logged with reduce=\"mean\" on rank 0 and with reduce=\"sum\" on "
                    "rank 2");
    assert_all_fail(log_clashing_series, TALLY_SYNC, "both give the series \"a_step\"");
    assert_all_fail(rewind_on_one_rank, TALLY_SYNC,
                    "rank 0 called commit while rank 1 called rewind");
    assert_all_fail(rewind_to_own_rank, TALLY_SYNC, "rank 1 rewound to step 1");
}

static tally_status open_a_folder_inside_a_file(test_rank *self) {
    self->options.dir = "/dev/null/run";
    self->options.writer_rank = 1;
    return open_run(self);
}

static void every_rank_hears_why_the_writer_cannot_open(void **state) {
    (void)state;
    test_rank ranks[2];
    run_test_ranks(ranks, 2, open_a_folder_inside_a_file, NULL);
    assert_int_equal(ranks[0].status, TALLY_SYNC);
    assert_int_equal(ranks[1].status, TALLY_IO);
    assert_contains(ranks[0].error.message, "rank 1 could not open the run");
    assert_contains(ranks[0].error.message, ranks[1].error.message);
}

static tally_status meet_nan_while_another_waits(test_rank *self) {
    TALLY_TRY(open_run(self));
    tally_metric_options options = on_both(TALLY_MAX);
    options.nonfinite = TALLY_NONFINITE_RAISE;
    TALLY_TRY(log_as(self->run, "a", options, tally_float(self->rank ? NAN : 1), &self->error));
    tally_status raised = self->rank ? tally_commit(self->run, &(int64_t){7}, &self->error)
                                     : tally_end_epoch(self->run, NULL, &self->error);
    TALLY_TRY(tally_end_epoch(self->run, NULL, NULL));
    return raised;
}

static void a_nan_is_raised_on_waiting_ranks_and_the_run_goes_on(void **state) {
    (void)state;
    test_rank ranks[2];
    run_test_ranks(ranks, 2, meet_nan_while_another_waits, NULL);
    for (int rank = 0; rank < 2; rank++) {
        assert_int_equal(ranks[rank].status, TALLY_NONFINITE);
        assert_string_equal(ranks[rank].error.message, "\"a\" was NaN at step 7 on rank 1");
        assert_string_equal(ranks[rank].warnings, "\"a\" was NaN at step 7 on rank 1\n");
        assert_latest(ranks[rank].run, "a_step", tally_float(1));
        assert_latest(ranks[rank].run, "a_epoch", tally_float(NAN));
    }
    free_test_ranks(ranks, 2);
}

static void flip_a_byte(test_rank *self, uint8_t *blocks, size_t block_size) {
    blocks[block_size + *(size_t *)self->argument] ^= 0x10;
    self->tamper = NULL;
}

static tally_status commit_with_a_flipped_byte(test_rank *self) {
    TALLY_TRY(open_run(self));
    self->tamper = self->rank == 0 ? flip_a_byte : NULL;
    return log_and_commit(self, 30);
}

static void a_flipped_byte_anywhere_in_a_frame_is_an_error(void **state) {
    (void)state;
    for (size_t at = 0; at < 256; at++) {
        test_rank ranks[2];
        run_test_ranks(ranks, 2, commit_with_a_flipped_byte, &at);
        assert_int_equal(ranks[0].status, TALLY_SYNC);
        assert_contains(ranks[0].error.message,
                        at == 2 ? "rank 1 sends frames of version 19" : "from rank 1 is damaged");
        assert_false(tally_latest(ranks[0].run, "metric/0", &(tally_value){0}));
        free_test_ranks(ranks, 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_commit_is_one_small_collective),
        cmocka_unit_test(a_long_frame_costs_one_more_collective),
        cmocka_unit_test(a_disagreement_fails_every_rank_and_names_both_sides),
        cmocka_unit_test(every_rank_hears_why_the_writer_cannot_open),
        cmocka_unit_test(a_nan_is_raised_on_waiting_ranks_and_the_run_goes_on),
        cmocka_unit_test(a_flipped_byte_anywhere_in_a_frame_is_an_error),
    };
    const struct CMUnitTest also_on_the_tree[] = {
        cmocka_unit_test(a_disagreement_fails_every_rank_and_names_both_sides),
        cmocka_unit_test(every_rank_hears_why_the_writer_cannot_open),
        cmocka_unit_test(a_nan_is_raised_on_waiting_ranks_and_the_run_goes_on),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    use_tree_from("2");
    return failures + cmocka_run_group_tests(also_on_the_tree, NULL, NULL);
}
