/* A spread counts each machine once, and stays small however many ranks it covers. */
#include "exchange/across.h"
#include "support/testing.h"

/* Adds the ranks from `first` to before `end` to `out` as one, by halves. */
static void encode(tally_buffer *out, int first, int end, double (*value_of)(int),
                   uint32_t (*machine_of)(int)) {
    if (end - first == 1) {
        tally_put_own_result(out, TALLY_ACROSS_SPREAD, tally_float(value_of(first)),
                             machine_of(first));
        return;
    }
    tally_ranks_results *both = tally_across_new(TALLY_ACROSS_SPREAD, end);
    const int bounds[] = {first, (first + end) / 2, end};
    for (int half = 0; half < 2; half++) {
        TALLY_SCOPED(tally_buffer_free) tally_buffer bytes = {0};
        encode(&bytes, bounds[half], bounds[half + 1], value_of, machine_of);
        tally_cursor in = tally_cursor_of(&bytes);
        assert_false(tally_across_combine(both, bounds[half], &in));
    }
    tally_across_encode(both, first, out);
    tally_across_free(both);
}

static void assert_spread(int ranks, double (*value_of)(int), uint32_t (*machine_of)(int),
                          const double *expected) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer bytes = {0};
    encode(&bytes, 0, ranks, value_of, machine_of);
    assert_in_range(bytes.length, 1, 100);
    tally_ranks_results *all = tally_across_new(TALLY_ACROSS_SPREAD, ranks);
    tally_cursor in = tally_cursor_of(&bytes);
    assert_false(tally_across_combine(all, 0, &in));
    assert_true(tally_across_finish(all));
    for (uint32_t ending = 0; ending < TALLY_ENDING_NONE; ending++) {
        tally_value result;
        assert_true(tally_across_result(all, ending, &result));
        assert_value_equal(tally_float(tally_to_double(result)), tally_float(expected[ending]));
    }
    tally_across_free(all);
}

static uint32_t no_machine(int rank) { return 0 * (uint32_t)rank; }
static double sawtooth(int rank) { return (rank + 5) % 128; }

static void a_spread_of_many_ranks_is_small_and_ties_go_to_the_lowest(void **state) {
    (void)state;
    assert_spread(16384, sawtooth, no_machine, (double[]){0, 63.5, 127, 123, 122});
}

static uint32_t uneven_nodes(int rank) { return rank < 7 ? 1 : rank < 8 ? 2 : 3; }
static double load_of_node(int rank) { return (double[]){30, 10, 80}[uneven_nodes(rank) - 1]; }

static void nodes_weigh_alike_however_many_ranks_they_have(void **state) {
    (void)state;
    assert_spread(11, load_of_node, uneven_nodes, (double[]){10, 40, 80, 7, 8});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spread_of_many_ranks_is_small_and_ties_go_to_the_lowest),
        cmocka_unit_test(nodes_weigh_alike_however_many_ranks_they_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
