#include <math.h>

#include "base/limits.h"
#include "reduce/reducers.h"
#include "reduce/summary.h"
#include "reduce/window_parts.h"
#include "support/testing.h"

enum { ALL = TALLY_MEAN | TALLY_SUM | TALLY_MIN | TALLY_MAX | TALLY_LAST | TALLY_STD };

static tally_window empty(unsigned reducers) {
    tally_window window;
    tally_window_init(&window, reducers);
    return window;
}

static tally_value result(tally_window *window, unsigned reducer) {
    return tally_window_result(window, (tally_reducer)reducer, 2);
}

static bool add_with_id(tally_window *window, int64_t id, tally_value value, tally_value weight) {
    tally_samples samples = {
        .count = 1, .values = &value, .ids = &id, .value_dtype = TALLY_DTYPE_VALUE};
    bool met = false;
    return tally_window_add_samples(window, &samples, (tally_samples_form){0}, weight, false, &met);
}

/* Above 0 and finite: an int, a float near 1, or any double. */
static tally_value random_size(uint64_t *seed) {
    uint64_t bits = next_random(seed);
    if (bits % 3 == 0)
        return tally_int((int64_t)(bits >> (1 + bits % 61) | 1));
    if (bits % 3 == 1)
        return tally_float((float)(bits >> 40 | 1) * 0x1p-24F);
    return tally_float(tally_double_of(bits % (TALLY_INFINITY_BITS - 1) + 1));
}

static tally_window random_window(unsigned reducers, uint64_t *seed) {
    tally_window window = empty(reducers);
    for (uint64_t left = 1 + next_random(seed) % 4; left; left--) {
        uint64_t choice = next_random(seed);
        tally_value value = random_size(seed);
        if (choice & 1)
            value = value.kind ? tally_float(-value.as_float) : tally_int(-value.as_int);
        if (choice & 6)
            assert_true(tally_window_add(&window, value, random_size(seed)));
        else
            assert_true(add_with_id(&window, (int64_t)(choice >> 62), value, random_size(seed)));
    }
    return window;
}

static tally_buffer encoded(const tally_window *window) {
    tally_buffer bytes = {0};
    tally_window_encode(window, &bytes);
    return bytes;
}

/* From a copy of just that size, so that AddressSanitizer sees a read past its end. */
static tally_status merge_bytes(tally_window *window, const void *bytes, size_t length) {
    uint8_t *copy = malloc(length + !length);
    assert_non_null(copy);
    memcpy(copy, bytes, length);
    tally_cursor in = tally_cursor_over(copy, length);
    tally_status status = tally_window_combine(window, &in);
    free(copy);
    return status;
}

static void merge(tally_window *window, const tally_window *other) {
    tally_buffer bytes = encoded(other);
    size_t length = bytes.length;
    tally_put_u64(&bytes, UINT64_MAX);
    tally_cursor in = tally_cursor_over(bytes.data, bytes.length);
    assert_int_equal(tally_window_combine(window, &in), TALLY_OK);
    assert_ptr_equal(in.at, bytes.data + length);
    tally_buffer_free(&bytes);
}

static void assert_encodes_as(const tally_window *window, const void *expected, size_t length) {
    tally_buffer bytes = encoded(window);
    assert_int_equal(bytes.length, length);
    assert_memory_equal(bytes.data, expected, length);
    tally_buffer_free(&bytes);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void the_encoding_is_the_one_described(void **state) {
    (void)state;
    tally_window window = empty(TALLY_MEAN | TALLY_MAX);
    tally_window_add(&window, tally_float(0.5), tally_int(32));
    assert_encodes_as(&window, BYTES("\x61"
                                     "\0\0\0\x3F"
                                     "\x20"));
    tally_window_add(&window, tally_int(-33), tally_float(0.5));
    assert_encodes_as(&window, BYTES("\x12"
                                     "\x04\x01\x80\x20"
                                     "\x03\x01\x80"
                                     "\x02\0\0\0\x3F"));
    tally_window_clear(&window);
    add_with_id(&window, 5, tally_int(1), tally_int(1));
    add_with_id(&window, 3, tally_int(-2), tally_int(3));
    assert_encodes_as(&window, BYTES("\x04"
                                     "\x02\x02\x02"
                                     "\x0A\x00"
                                     "\x03\x05\x03\x03"));
    tally_window_free(&window);
}

static void an_epoch_of_losses_takes_under_24_bytes(void **state) {
    (void)state;
    tally_window window = empty(TALLY_MEAN);
    for (int step = 1; step <= 10000; step++)
        tally_window_add(&window, tally_float(2.3 / sqrt(step)), tally_int(4096));
    tally_buffer bytes = encoded(&window);
    assert_in_range(bytes.length, 1, 23);
    tally_buffer_free(&bytes);
    tally_window_free(&window);
}

static void merging_is_associative(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (unsigned round = 0; round < 3000; round++) {
        unsigned reducers = round % 64 ? round % 64 : TALLY_NORM;
        tally_window a = random_window(reducers, &seed);
        tally_window b = random_window(reducers, &seed);
        tally_window c = random_window(reducers, &seed);
        tally_window in_turn = empty(reducers);
        merge(&in_turn, &a);
        merge(&in_turn, &b);
        merge(&in_turn, &c);
        merge(&b, &c);
        merge(&a, &b);
        for (unsigned reducer = 1; reducer <= reducers; reducer *= 2)
            if (reducers & reducer)
                assert_value_equal(result(&a, reducer), result(&in_turn, reducer));
        tally_window_free(&a);
        tally_window_free(&b);
        tally_window_free(&c);
        tally_window_free(&in_turn);
    }
}

static void a_cleared_window_forgets_sums_that_spilled_and_ids(void **state) {
    (void)state;
    tally_window window = empty(ALL);
    for (int64_t round = 1; round <= 3; round++) {
        tally_window_add(&window, tally_float(1e300), tally_float(1e-300));
        tally_window_add(&window, tally_float(NAN), tally_int(1));
        tally_window_add(&window, tally_float(1e-300), tally_float(1e300));
        for (int64_t id = 0; id < (round == 1 ? 5000 : 3); id++)
            add_with_id(&window, id, tally_int(-9), tally_int(1));
        tally_window_clear(&window);
        assert_true(tally_window_is_empty(&window));
        tally_window_add(&window, tally_int(1), tally_int(1));
        tally_window_add(&window, tally_int(2), tally_int(1));
        add_with_id(&window, 2, tally_int(round), tally_int(1));
        assert_value_equal(result(&window, TALLY_SUM), tally_int(3 + round));
        assert_value_equal(result(&window, TALLY_MIN), tally_int(1));
    }
    tally_window_free(&window);
}

static void a_cut_encoding_is_refused_and_changes_nothing(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 100; round++) {
        tally_window window = random_window(ALL, &seed);
        tally_window other = random_window(ALL, &seed);
        tally_buffer before = encoded(&window);
        tally_buffer bytes = encoded(&other);
        for (size_t length = 0; length < bytes.length; length++)
            assert_int_equal(merge_bytes(&window, bytes.data, length), TALLY_FORMAT);
        assert_encodes_as(&window, before.data, before.length);
        tally_buffer_free(&before);
        tally_buffer_free(&bytes);
        tally_window_free(&window);
        tally_window_free(&other);
    }
}

static void nonsense_is_refused(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t length;
    } cases[] = {
        {BYTES("\x00")},                             /* No part. */
        {BYTES("\x03\x02\x00\x01\x00")},             /* Both kinds of first part. */
        {BYTES("\x09")},                             /* The reserved bit. */
        {BYTES("\x41\x00")},                         /* Weight 0. */
        {BYTES("\x81\0\0\x80\xBF")},                 /* Weight -1. */
        {BYTES("\x81\0\0\x80\x7F")},                 /* An infinite weight. */
        {BYTES("\x02\x00\x00")},                     /* Weights that sum to 0. */
        {BYTES("\x02\x03\x00\x01\x00")},             /* ... or to -1. */
        {BYTES("\x02\x02\x00\x00\x00")},             /* A sum whose only byte is 0. */
        {BYTES("\x02\x02\xA0\x06\x01\x00")},         /* 256^400 */
        {BYTES("\x02\x02\xC1\x06\x01\x00")},         /* 256^-417 */
        {BYTES("\x04\x00\x00\x00")},                 /* No ids. */
        {BYTES("\x04\x01\x00\x00\x00\x00")},         /* No last value. */
        {BYTES("\x04\x01\x01\x02\x00\x00")},         /* A last value past the end. */
        {BYTES("\x04\x02\x01\x02\x00\x00\x00\x00")}, /* A last value that is a repeat. */
        {BYTES("\x04\x01\x01\x01\x00\x10")},         /* Unknown forms. */
    };
    tally_window window = empty(TALLY_MEAN);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(merge_bytes(&window, cases[i].bytes, cases[i].length), TALLY_FORMAT);
        assert_true(tally_window_is_empty(&window));
    }
    tally_window_free(&window);
}

static void sums_at_both_ends_of_the_range_are_taken(void **state) {
    (void)state;
    tally_window window = empty(TALLY_SUM);
    for (int i = 0; i < 3; i++)
        assert_int_equal(merge_bytes(&window, BYTES("\x02\x02\x9E\x06\xFF")), TALLY_OK);
    assert_int_equal(merge_bytes(&window, BYTES("\x02\x03\xBF\x06\x01")), TALLY_OK);
    assert_value_equal(result(&window, TALLY_SUM), tally_float(INFINITY));
    for (int i = 0; i < 3; i++)
        assert_int_equal(merge_bytes(&window, BYTES("\x02\x03\x9E\x06\xFF")), TALLY_OK);
    assert_value_equal(result(&window, TALLY_SUM), tally_float(0));
    tally_window_free(&window);
}

static void a_damaged_encoding_is_refused_or_gives_a_window_that_works(void **state) {
    (void)state;
    uint64_t seed = 3;
    int refused = 0;
    enum { ROUNDS = 20000 };
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned reducers = round % 64 ? round % 64 : TALLY_NORM;
        tally_window window = random_window(reducers, &seed);
        tally_buffer bytes = encoded(&window);
        uint64_t damage = next_random(&seed);
        bytes.data[(damage >> 32) % (round & 64 ? 4 : bytes.length) % bytes.length] =
            (uint8_t)damage;
        if (round & 128)
            tally_window_clear(&window);
        tally_status status = merge_bytes(&window, bytes.data, bytes.length);
        assert_true(status == TALLY_OK || status == TALLY_FORMAT);
        refused += status == TALLY_FORMAT;
        if (status == TALLY_OK) {
            tally_window again = empty(reducers);
            merge(&again, &window);
            for (unsigned reducer = 1; reducer <= reducers; reducer *= 2)
                if (reducers & reducer)
                    assert_value_equal(result(&again, reducer), result(&window, reducer));
            tally_window_free(&again);
        }
        tally_buffer_free(&bytes);
        tally_window_free(&window);
    }
    assert_in_range(refused, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

static void
test_the_table_has_each_reducer_at_its_bit_and_their_states_fit_the_stack(void **state) {
    (void)state;
    unsigned all = (1U << tally_reducer_count) - 1;
    size_t size = sizeof(tally_summary);
    for (unsigned i = 0; i < tally_reducer_count; i++) {
        assert_int_equal(tally_reducer_table[i].reducer, 1U << i);
        if (tally_reducers_with_states(all) >> i & 1)
            size += tally_reducer_table[i].kind->size(all, true);
    }
    assert_in_range(size, 1, sizeof(tally_stack_summary));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_table_has_each_reducer_at_its_bit_and_their_states_fit_the_stack),
        cmocka_unit_test(the_encoding_is_the_one_described),
        cmocka_unit_test(an_epoch_of_losses_takes_under_24_bytes),
        cmocka_unit_test(merging_is_associative),
        cmocka_unit_test(a_cleared_window_forgets_sums_that_spilled_and_ids),
        cmocka_unit_test(a_cut_encoding_is_refused_and_changes_nothing),
        cmocka_unit_test(nonsense_is_refused),
        cmocka_unit_test(sums_at_both_ends_of_the_range_are_taken),
        cmocka_unit_test(a_damaged_encoding_is_refused_or_gives_a_window_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
