/* The collectives from C, on ranks that are threads. */
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "steptally/collective.h"
#include "support/ranks.h"
#include "support/testing.h"

typedef tally_status (*group_work)(test_rank *self, tally_group *group);

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return tally_fail(&self->error, TALLY_FORMAT, "expected %s", #condition);              \
    } while (0)

static tally_status work_in_a_group(test_rank *self) {
    tally_group *group;
    TALLY_TRY(tally_group_open(&self->transport, &group, &self->error));
    tally_status status = (*(group_work *)self->argument)(self, group);
    tally_group_free(group);
    return status;
}

static void assert_all_give(int count, group_work work, tally_status status, const char *part) {
    test_rank ranks[MOST_TEST_RANKS];
    run_test_ranks(ranks, count, work_in_a_group, (void *)&work);
    for (int rank = 0; rank < count; rank++) {
        if (ranks[rank].status != status)
            fail_msg("rank %d: %s", rank, ranks[rank].error.message);
        if (part)
            assert_contains(ranks[rank].error.message, part);
    }
    free_test_ranks(ranks, count);
}

static tally_status reduce_numbers(test_rank *self, tally_group *group) {
    const double terms[] = {1e100, 1, -1e100};
    tally_value one = tally_int(1), rank = tally_int(self->rank), result;
    tally_error *error = &self->error;
    TALLY_TRY(
        tally_all_reduce(group, TALLY_OP_SUM, tally_float(terms[self->rank]), one, &result, error));
    EXPECT(result.kind == TALLY_FLOAT && result.as_float == 1);
    TALLY_TRY(tally_all_reduce(group, TALLY_OP_MEAN, rank, rank, &result, error));
    EXPECT(result.as_float == 5.0 / 3);
    TALLY_TRY(tally_all_reduce(group, TALLY_OP_MEAN, rank, tally_int(0), &result, error));
    EXPECT(isnan(result.as_float));
    TALLY_TRY(tally_all_reduce(group, TALLY_OP_PRODUCT, tally_int(1 << 21), one, &result, error));
    EXPECT(result.kind == TALLY_FLOAT && result.as_float == 0x1p63);
    TALLY_TRY(tally_all_reduce(group, TALLY_OP_OR, rank, one, &result, error));
    EXPECT(result.kind == TALLY_INT && result.as_int == 3);
    return tally_barrier(group, error);
}

static void numbers_reduce_exactly(void **state) {
    (void)state;
    assert_all_give(3, reduce_numbers, TALLY_OK, NULL);
}

static tally_status pass_text_on(test_rank *self, tally_group *group) {
    char text[5000];
    memset(text, 'a' + self->rank, sizeof text);
    tally_parcel mine = {TALLY_PARCEL_TEXT, tally_int(0), text, sizeof text >> self->rank};
    const tally_parcel *items;
    TALLY_TRY(tally_all_gather(group, NULL, &mine, &items, &self->error));
    int last = self->transport.world_size - 1;
    for (int rank = 0; rank <= last; rank++)
        EXPECT(strlen(items[rank].bytes) == sizeof text >> rank);
    tally_parcel passed = items[last];
    TALLY_TRY(tally_broadcast(group, 0, &passed, &self->error));
    memset(text, 'a' + last, sizeof text);
    EXPECT(passed.length == sizeof text >> last && !memcmp(passed.bytes, text, passed.length));
    return TALLY_OK;
}

static void a_result_may_be_the_argument_of_the_next_call(void **state) {
    (void)state;
    assert_all_give(1, pass_text_on, TALLY_OK, NULL);
    assert_all_give(3, pass_text_on, TALLY_OK, NULL);
}

static tally_status differ_widely(test_rank *self, tally_group *group) {
    tally_parcel item = {.kind = TALLY_PARCEL_NUMBER};
    if (self->rank % 2)
        return tally_broadcast(group, self->rank, &item, &self->error);
    return tally_barrier(group, &self->error);
}

static void a_disagreement_of_many_ranks_is_summed_up(void **state) {
    (void)state;
    assert_all_give(16, differ_widely, TALLY_SYNC,
                    "ranks 0, 2, 4, 6, 8, 10 and 2 more called barrier; rank 1 called broadcast "
                    "from rank 1; rank 3 called broadcast from rank 3; rank 5 called broadcast "
                    "from rank 5; and others differ too");
}

static tally_status give_bad_arguments(test_rank *self, tally_group *group) {
    tally_value one = tally_int(1), result;
    tally_status expected = self->rank ? TALLY_INVALID : TALLY_SYNC;
    tally_error *error = &self->error;
    EXPECT(tally_all_reduce(group, TALLY_OP_MEAN, one, tally_int(-self->rank), &result, error) ==
           expected);
    EXPECT(strstr(error->message, "not negative"));
    EXPECT(tally_all_reduce(group, (tally_op)(7 * self->rank), one, one, &result, NULL) ==
           expected);
    tally_parcel item = {TALLY_PARCEL_BYTES, one, "", (size_t)self->rank << 30};
    const tally_parcel *items;
    EXPECT(tally_all_gather(group, NULL, &item, &items, error) == expected);
    EXPECT(strstr(error->message, "over the limit"));
    EXPECT(tally_broadcast(group, -self->rank, &item, NULL) == expected);
    EXPECT(!tally_group_has_failed(group));
    return tally_barrier(group, error);
}

static void a_bad_argument_reaches_every_rank_and_leaves_the_group_usable(void **state) {
    (void)state;
    assert_all_give(2, give_bad_arguments, TALLY_OK, NULL);
}

static void flip_a_bit(test_rank *self, uint8_t *blocks, size_t block_size) {
    (void)self;
    blocks[block_size + 26] ^= 1;
}

static tally_status meet_damage(test_rank *self, tally_group *group) {
    self->tamper = flip_a_bit;
    EXPECT(tally_barrier(group, NULL) == TALLY_SYNC && tally_group_has_failed(group));
    return tally_barrier(group, &self->error);
}

static void a_damaged_frame_fails_the_group_for_good(void **state) {
    (void)state;
    assert_all_give(2, meet_damage, TALLY_SYNC, "an earlier collective failed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_reduce_exactly),
        cmocka_unit_test(a_result_may_be_the_argument_of_the_next_call),
        cmocka_unit_test(a_disagreement_of_many_ranks_is_summed_up),
        cmocka_unit_test(a_bad_argument_reaches_every_rank_and_leaves_the_group_usable),
        cmocka_unit_test(a_damaged_frame_fails_the_group_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
