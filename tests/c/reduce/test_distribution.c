#include <math.h>

#include "reduce/histogram.h"
#include "reduce/summary.h"
#include "reduce/window.h"
#include "support/logging.h"
#include "support/testing.h"

enum { BOTH = TALLY_QUANTILES | TALLY_HISTOGRAM };

static void a_c_program_lists_its_quantiles_in_the_options(void **state) {
    (void)state;
    tally_error error;
    tally_run *run;
    tally_run_options defaults = tally_run_defaults();
    assert_ok(tally_run_open(&defaults, &run, &error));
    tally_metric_options options = reduced_by(TALLY_QUANTILES);
    assert_int_equal(log_as(run, "x", options, tally_int(1), &error), TALLY_INVALID);
    options.quantiles = "p50, p99";
    assert_int_equal(log_as(run, "x", options, tally_int(1), &error), TALLY_INVALID);
    assert_non_null(strstr(error.message, "as in p50,p99.9"));

    char borrowed[] = "p99.9,p50";
    for (int i = 1000; i; i--) {
        options.quantiles = i % 2 ? "p50,p99.9" : borrowed;
        assert_ok(log_as(run, "x", options, tally_int(i), &error));
    }
    memset(borrowed, 0, sizeof borrowed);
    assert_ok(tally_commit(run, NULL, &error));
    tally_value median = {0}, tail = {0};
    assert_true(tally_latest(run, "x/p50", &median) && tally_latest(run, "x/p99.9", &tail));
    assert_value_equal(median, tally_int(500));
    assert_value_equal(tail, tally_int(999));
    tally_run_free(run);
}

static void assert_encoding(const tally_window *window, const char *expected, size_t length) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer bytes = {0};
    tally_window_encode(window, &bytes);
    assert_int_equal(bytes.length, length);
    assert_memory_equal(bytes.data, expected, length);
}

static void the_encoding_is_the_one_described(void **state) {
    (void)state;
    TALLY_SCOPED(tally_window_free) tally_window window;
    tally_window_init(&window, BOTH);
    tally_window_add(&window, tally_int(1), tally_int(9));
    tally_window_add(&window, tally_int(-3), tally_int(1));
    tally_window_add(&window, tally_float(INFINITY), tally_int(1));
    /* The head and the copy; four counts; two values; the sum. */
    assert_encoding(&window,
                    "\x52\0"
                    "\x02\0\0\x01"
                    "\0\x01\x05"
                    "\x03\0\x02",
                    12);
    for (int i = 0; i < 4094; i++)
        tally_window_add(&window, tally_int(0), tally_int(1));
    /* The key of 1 is 1075 × 256, and that of -3 is 256 + 128 + 1 further. */
    assert_encoding(&window,
                    "\x52\0"
                    "\x80\x20\0\0\x01"
                    "\x01\x05\0"
                    "\xFE\x1F"
                    "\x80\xE6\x10\x01"
                    "\x81\x03\x01"
                    "\x03\0\x02",
                    22);
}

static tally_value quantile(const tally_window *window, const char *name) {
    tally_value result;
    assert_true(tally_window_measure(window, (tally_measure){TALLY_QUANTILES, name}, 0, &result));
    return result;
}

static void outliers_leave_the_powers_between_them_untouched_also_in_a_used_window(void **state) {
    (void)state;
    static const double sorted[] = {-0x1p1023, -3, -0x1p-1074, 0, 0x1p-700, 5, 0x1p900};
    static const char *const names[] = {"p10", "p20", "p40", "p50", "p60", "p80", "p90"};
    TALLY_SCOPED(tally_window_free) tally_window window;
    tally_window_init(&window, TALLY_QUANTILES);
    for (int power = -1000; power < 4000; power++)
        tally_window_add(&window, tally_float(ldexp(1.25, power % 1000)), tally_int(1));
    tally_window_clear(&window);
    for (int i = 0; i < 7000; i++)
        tally_window_add(&window, tally_float(sorted[i % 7]), tally_int(1));
    for (int i = 0; i < 7; i++)
        assert_value_equal(quantile(&window, names[i]), tally_float(sorted[i]));
    const tally_distribution *values =
        (void *)tally_summary_find(window.summary, &tally_distribution_kind);
    int open = 0;
    for (uint32_t key = 0; key < TALLY_KEY_END; key += TALLY_KEYS_A_POWER)
        open += tally_key_has_room(&values->keys, key);
    assert_int_equal(open, 6);
}

static tally_buffer encoding_of(int zeros, bool floats) {
    TALLY_SCOPED(tally_window_free) tally_window window;
    tally_window_init(&window, BOTH);
    for (int i = -4; i < 4 + zeros; i++) {
        int64_t number = i < 4 ? i * i * i * 1001 : 0;
        tally_window_add(&window, floats ? tally_float((double)number / 7) : tally_int(number),
                         tally_int(1));
    }
    tally_buffer bytes = {0};
    tally_window_encode(&window, &bytes);
    return bytes;
}

static void assert_works(const tally_window *window) {
    tally_buckets made;
    assert_true(tally_window_histogram(window, &made));
    for (size_t i = 0; i < made.histogram.bucket_count; i++)
        assert_true(made.edges[i] <= made.edges[i + 1] && isfinite(made.edges[i + 1]));
    assert_false(tally_to_double(quantile(window, "p0")) >
                 tally_to_double(quantile(window, "p100")));
}

static void a_damaged_encoding_is_refused_or_gives_a_window_that_works(void **state) {
    (void)state;
    uint64_t seed = 5;
    int refused = 0;
    enum { ROUNDS = 1000 };
    for (int kind = 0; kind < 4; kind++) {
        TALLY_SCOPED(tally_buffer_free)
        tally_buffer bytes = encoding_of(kind & 1 ? 5000 : 0, kind & 2);
        for (int round = 0; round < ROUNDS; round++) {
            uint64_t damage = next_random(&seed);
            uint8_t *place = &bytes.data[(damage >> 32) % bytes.length], was = *place;
            *place = (uint8_t)damage;
            TALLY_SCOPED(tally_window_free) tally_window window;
            tally_window_init(&window, BOTH);
            for (int copies = 0; copies < 2; copies++) {
                tally_cursor in = tally_cursor_of(&bytes);
                tally_status status = tally_window_combine(&window, &in);
                assert_true(status == TALLY_OK || status == TALLY_FORMAT);
                refused += status == TALLY_FORMAT && !copies;
                if (status == TALLY_OK)
                    assert_works(&window);
            }
            *place = was;
        }
    }
    assert_in_range(refused, ROUNDS / 2, 7 * ROUNDS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_c_program_lists_its_quantiles_in_the_options),
        cmocka_unit_test(the_encoding_is_the_one_described),
        cmocka_unit_test(outliers_leave_the_powers_between_them_untouched_also_in_a_used_window),
        cmocka_unit_test(a_damaged_encoding_is_refused_or_gives_a_window_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
