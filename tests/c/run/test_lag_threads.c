/* A run with a lag, from C, on ranks that go at different speeds. */
#include <time.h>

#include "base/error.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

enum { RANKS = 3, LAG = 3, STEPS = 24 };

/* Each step brings a name of its own, which the ranks have yet to agree on at the next steps. */
static tally_status log_step(tally_run *run, int rank, int step, tally_error *error) {
    char name[] = {(char)('a' + (step + rank) % STEPS), 0};
    TALLY_TRY(log_as(run, name, reduced_by(TALLY_TOTAL), tally_int(rank + 1), error));
    TALLY_TRY(log_as(run, "sum", reduced_by(TALLY_SUM), tally_int(step), error));
    return tally_commit(run, NULL, error);
}

static tally_status train(test_rank *self) {
    int64_t *seen = (int64_t *)self->argument + (ptrdiff_t)self->rank * STEPS;
    self->options.lag = LAG;
    TALLY_TRY(tally_run_open(&self->options, &self->run, &self->error));
    for (int step = 0; step < STEPS; step++) {
        if (step / LAG % RANKS == self->rank)
            nanosleep(&(struct timespec){0, 2000000}, NULL);
        TALLY_TRY(log_step(self->run, self->rank, step, &self->error));
        tally_value sum;
        seen[step] = tally_latest(self->run, "sum", &sum) ? sum.as_int : -1;
    }
    return tally_close(self->run, &self->error);
}

static void every_rank_sees_the_results_of_three_commits_before(void **state) {
    (void)state;
    test_rank ranks[RANKS];
    int64_t seen[RANKS * STEPS];
    run_test_ranks(ranks, RANKS, train, seen);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(ranks[rank].status, TALLY_OK);
        for (int step = 0; step < STEPS; step++) {
            char name[] = {(char)('a' + step), 0};
            assert_int_equal(seen[rank * STEPS + step], step < LAG ? -1 : RANKS * (step - LAG));
            assert_latest(ranks[rank].run, name, tally_int(1 + 2 + 3));
        }
    }
    free_test_ranks(ranks, RANKS);
}

static void a_lag_beyond_the_limit_is_refused(void **state) {
    (void)state;
    tally_error error;
    tally_run *run;
    tally_run_options options = tally_run_defaults();
    options.lag = TALLY_MAX_LAG + 1;
    assert_refused(tally_run_open(&options, &run, &error), "it must be from 0 to 1024");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_sees_the_results_of_three_commits_before),
        cmocka_unit_test(a_lag_beyond_the_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
