/* Pools: bare windows merged over ranks by key. */
#include "steptally/private/pool.h"
#include "support/ranks.h"
#include "support/testing.h"

enum { RANKS = 3 };

typedef struct outcome {
    int64_t lowest;
    size_t count;
    char keys[4][8];
    tally_pooled results[4];
} outcome;

/* Each rank offers its own number, weighted by it, under "mean"; the odd one has two keys more. */
static tally_status offer(test_rank *self, tally_pool *pool, int64_t place) {
    tally_window *window = tally_window_new(TALLY_MEAN);
    tally_value number = tally_int(self->rank + 1);
    tally_status status = tally_window_put(window, number, number, &self->error);
    tally_position position = {{0, 0, place, 0}};
    tally_pool_begin(pool, &position);
    if (self->rank == 1) {
        tally_pool_offer_value(pool, "odd", TALLY_MAX, tally_float(0.5));
        tally_pool_offer(pool, "bare", TALLY_LAST, NULL);
    }
    tally_pool_offer(pool, "mean", TALLY_MEAN, window);
    tally_window_delete(window);
    if (status == TALLY_OK)
        status = tally_pool_exchange(pool, &position, &self->error);

    outcome *seen = (outcome *)self->argument + self->rank;
    *seen = (outcome){.lowest = position.parts[2]};
    for (; tally_pool_result(pool, seen->count, &seen->results[seen->count]); seen->count++)
        strncpy(seen->keys[seen->count], seen->results[seen->count].key, sizeof *seen->keys - 1);
    return status;
}

static tally_status offer_twice(test_rank *self, int64_t second_place) {
    tally_pool *pool;
    tally_status status = tally_pool_open(&self->transport, &pool, &self->error);
    if (status == TALLY_OK)
        status = offer(self, pool, 0);
    if (status == TALLY_OK)
        status = offer(self, pool, second_place);
    tally_pool_free(pool);
    return status;
}

static tally_status stay_in_step(test_rank *self) { return offer_twice(self, 1); }
static tally_status run_ahead(test_rank *self) {
    return offer_twice(self, self->rank == 1 ? 9 : 1);
}

static void equal_keys_merge_in_any_order(void **state) {
    (void)state;
    test_rank ranks[RANKS];
    outcome seen[RANKS];
    run_test_ranks(ranks, RANKS, stay_in_step, seen);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(ranks[rank].status, TALLY_OK);
        assert_int_equal(seen[rank].count, 3);
        assert_string_equal(seen[rank].keys[0], "mean");
        assert_value_equal(seen[rank].results[0].value, tally_float(14.0 / 6));
        assert_value_equal(seen[rank].results[1].value, tally_float(0.5));
        assert_string_equal(seen[rank].keys[2], "bare");
        assert_false(seen[rank].results[2].has_value);
    }
    free_test_ranks(ranks, RANKS);
}

static void a_rank_that_is_ahead_only_listens(void **state) {
    (void)state;
    test_rank ranks[RANKS];
    outcome seen[RANKS];
    run_test_ranks(ranks, RANKS, run_ahead, seen);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(seen[rank].lowest, 1);
        assert_int_equal(seen[rank].count, 1);
        assert_value_equal(seen[rank].results[0].value, tally_float(10.0 / 4));
    }
    free_test_ranks(ranks, RANKS);
}

static tally_status disagree(test_rank *self) {
    tally_pool *pool;
    tally_position position = {{0}};
    tally_status status = tally_pool_open(&self->transport, &pool, &self->error);
    if (status != TALLY_OK)
        return status;
    tally_pool_begin(pool, &position);
    tally_pool_offer_value(pool, "x", self->rank ? TALLY_SUM : TALLY_MAX, tally_int(1));
    status = tally_pool_exchange(pool, &position, &self->error);
    tally_pool_free(pool);
    return status;
}

static void one_key_with_two_reducers_fails_on_every_rank(void **state) {
    (void)state;
    test_rank ranks[RANKS];
    run_test_ranks(ranks, RANKS, disagree, NULL);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(ranks[rank].status, TALLY_SYNC);
    free_test_ranks(ranks, RANKS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_keys_merge_in_any_order),
        cmocka_unit_test(a_rank_that_is_ahead_only_listens),
        cmocka_unit_test(one_key_with_two_reducers_fails_on_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
