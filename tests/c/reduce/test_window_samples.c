#include <math.h>

#include "reduce/elements.h"
#include "reduce/window_parts.h"
#include "support/testing.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { COUNT = 2500 };

typedef struct known {
    tally_dtype dtype;
    unsigned spread; /* Of the exponents. */
    double sum, mean, weighted_mean, std, min, max;
} known;

/* What Python's fractions.Fraction gives for the values of fill(), with weights i % 5. */
static const known KNOWN[] = {
    {TALLY_DTYPE_BOOL, 1, 0x1.9a80000000000p+10, 0x1.504816f0068dcp-1, 0x1.525460aa64c30p-1,
     0x1.e62c18b84e610p-2, 0x0.0p+0, 0x1.0000000000000p+0},
    {TALLY_DTYPE_INT32, 1, -0x1.598a25d780000p+34, -0x1.1b10ea295e9e2p+23, 0x1.2d0f96cf0d845p+22,
     0x1.27a6f938da2f2p+30, -0x1.ff6a970800000p+30, 0x1.fe6a25c400000p+30},
    {TALLY_DTYPE_INT64, 1, -0x1.598a24a090d4ap+66, -0x1.1b10e92aa6fa6p+55, 0x1.2d0f98c6b3ea3p+54,
     0x1.27a6f938d8813p+62, -0x1.ff6a97060a92fp+62, 0x1.fe6a25c425a03p+62},
    {TALLY_DTYPE_FLOAT32, 8, -0x1.db9d95d900000p+1, -0x1.859fd05c91d15p-10, 0x1.2166a2de69ad4p-9,
     0x1.d55b6d62c80e6p-4, -0x1.fe0f7c0000000p-2, 0x1.f793580000000p-2},
    {TALLY_DTYPE_FLOAT32, 100, 0x1.d054255fbf83dp+0, 0x1.7c60c902a92d5p-11, 0x1.a4202ca684e82p-10,
     0x1.e799ccc7e1f06p-6, -0x1.e4e8bc0000000p-2, 0x1.e19e200000000p-2},
    {TALLY_DTYPE_FLOAT64, 8, -0x1.db9cfd03c4d3cp+1, -0x1.859f53292e24ap-10, 0x1.2166e3a3c7224p-9,
     0x1.d55b6d4243537p-4, -0x1.fe0f7bb5fb09cp-2, 0x1.f793584c4479cp-2},
    {TALLY_DTYPE_FLOAT64, 400, 0x1.a87b5f298960ap-2, 0x1.5bbc4f9866b59p-13, 0x1.5050a719b8ac1p-15,
     0x1.f33591f92a641p-7, -0x1.c466c03aedfdep-2, 0x1.66c067105ef7ap-2},
    {TALLY_DTYPE_FLOAT64, 1000, 0x1.ca818a8130b04p-2, 0x1.779bae7e5006cp-13, 0x1.af5fdacb04410p-16,
     0x1.67c0ec8fec752p-8, -0x1.d81567364d720p-5, 0x1.7aab9f1cc7a74p-3},
};

static void *fill(const known *data) {
    void *array = malloc(COUNT * sizeof(double));
    assert_non_null(array);
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t bits = next_random(&seed);
        int64_t number = (int64_t)bits;
        int exponent = -(int)(bits % data->spread);
        if (data->dtype == TALLY_DTYPE_BOOL)
            ((uint8_t *)array)[i] = (uint8_t)(bits % 3 * 100);
        else if (data->dtype == TALLY_DTYPE_INT32)
            ((int32_t *)array)[i] = (int32_t)(number >> 32);
        else if (data->dtype == TALLY_DTYPE_INT64)
            ((int64_t *)array)[i] = number;
        else if (data->dtype == TALLY_DTYPE_FLOAT32)
            ((float *)array)[i] = ldexpf((float)(number >> 40), exponent - 24);
        else
            ((double *)array)[i] = ldexp((double)(number >> 11), exponent - 53);
    }
    return array;
}

static bool one_by_one(tally_summary *summary, unsigned reducers, const tally_block *from) {
    (void)summary, (void)reducers, (void)from;
    return false;
}

static tally_value reduce(tally_vector_path path, const tally_samples *samples,
                          tally_reducer reducer, bool skip, bool *met) {
    tally_window window;
    tally_value result;
    tally_window_init(&window, reducer);
    assert_true(tally_window_add_samples_by(path, &window, samples, (tally_samples_form){0},
                                            tally_float(0.1), skip, met));
    result = tally_window_result(&window, reducer, 0);
    tally_window_free(&window);
    return result;
}

static void assert_on_every_path(const tally_samples *samples, tally_reducer reducer,
                                 double expected) {
    tally_vector_path paths[1 + TALLY_MAX_VECTOR_PATHS] = {one_by_one};
    for (size_t i = 0, count = 1 + tally_vector_paths(paths + 1); i < count; i++) {
        bool met = false;
        tally_value result = reduce(paths[i], samples, reducer, false, &met);
        assert_value_equal(tally_float(tally_to_double(result)), tally_float(expected));
    }
}

static void every_path_gives_the_bits_of_exact_fractions(void **state) {
    (void)state;
    int32_t weights[COUNT];
    for (int i = 0; i < COUNT; i++)
        weights[i] = i % 5;
    for (const known *data = KNOWN; data < KNOWN + sizeof KNOWN / sizeof *KNOWN; data++) {
        void *values = fill(data);
        tally_samples samples = {.count = COUNT, .values = values, .value_dtype = data->dtype};
        assert_on_every_path(&samples, TALLY_SUM, data->sum);
        assert_on_every_path(&samples, TALLY_MEAN, data->mean);
        assert_on_every_path(&samples, TALLY_STD, data->std);
        assert_on_every_path(&samples, TALLY_MIN, data->min);
        assert_on_every_path(&samples, TALLY_MAX, data->max);
        samples.weights = weights;
        samples.weight_dtype = TALLY_DTYPE_INT32;
        assert_on_every_path(&samples, TALLY_MEAN, data->weighted_mean);
        free(values);
    }
}

static void ordinary_blocks_take_the_vector_path(void **state) {
    (void)state;
    for (const known *data = KNOWN; data < KNOWN + sizeof KNOWN / sizeof *KNOWN; data++) {
        void *values = fill(data);
        tally_samples samples = {.count = COUNT, .values = values, .value_dtype = data->dtype};
        tally_stack_summary stack;
        tally_summary *summary = tally_summary_new(TALLY_MEAN, &stack);
        tally_block first = {&samples, tally_int(1), 0, TALLY_BLOCK_SAMPLES};
        assert_int_equal(tally_vector_fastest()(summary, TALLY_MEAN, &first), data->spread < 1000);
        free(values);
    }
}

static void a_nan_is_met_only_under_a_weight_and_can_be_skipped(void **state) {
    (void)state;
    float values[16] = {2, 4, [15] = NAN};
    uint8_t mask[16] = {1, 1};
    tally_samples samples = {.count = 16,
                             .values = values,
                             .weights = mask,
                             .value_dtype = TALLY_DTYPE_FLOAT32,
                             .weight_dtype = TALLY_DTYPE_BOOL};
    tally_vector_path path = tally_vector_fastest();
    bool met = false;
    assert_value_equal(reduce(path, &samples, TALLY_MEAN, false, &met), tally_float(3));
    assert_value_equal(reduce(path, &samples, TALLY_LAST, false, &met), tally_float(4));
    assert_false(met);
    mask[15] = 1;
    assert_value_equal(reduce(path, &samples, TALLY_MEAN, true, &met), tally_float(3));
    assert_true(met);
    assert_value_equal(reduce(path, &samples, TALLY_MEAN, false, &met), tally_float(NAN));
}

static void boxed_values_keep_their_kinds(void **state) {
    (void)state;
    tally_value values[9] = {tally_int((INT64_C(1) << 53) + 1), tally_int(2), tally_float(0.5)};
    tally_value weights[9] = {tally_float(0.25), tally_int(7), tally_float(-0.0)};
    tally_samples samples = {.count = 9,
                             .values = values,
                             .weights = weights,
                             .value_dtype = TALLY_DTYPE_VALUE,
                             .weight_dtype = TALLY_DTYPE_VALUE};
    bool met = false;
    assert_value_equal(reduce(tally_vector_fastest(), &samples, TALLY_SUM, false, &met),
                       tally_int((INT64_C(1) << 53) + 3));
}

static void the_first_bad_weight_is_found_in_every_dtype(void **state) {
    (void)state;
    const double tried[] = {-1,        -0x1p-149,        NAN,           INFINITY,
                            -INFINITY, /* Good: */ -0.0, 0x1.FFFFFEp127};
    for (int i = 0; i < 7; i++) {
        float narrow[40] = {[21] = (float)tried[i]};
        double wide[40] = {[21] = tried[i]};
        tally_value boxed[40] = {[21] = tally_float(tried[i])};
        size_t expected = i < 5 ? 21 : 40;
        assert_int_equal(tally_find_bad_weight(narrow, TALLY_DTYPE_FLOAT32, 40), expected);
        assert_int_equal(tally_find_bad_weight(wide, TALLY_DTYPE_FLOAT64, 40), expected);
        assert_int_equal(tally_find_bad_weight(boxed, TALLY_DTYPE_VALUE, 40), expected);
    }
    assert_int_equal(tally_find_bad_weight((int32_t[]){INT32_MAX, -1}, TALLY_DTYPE_INT32, 2), 1);
    assert_int_equal(tally_find_bad_weight((int64_t[]){INT64_MAX, -1}, TALLY_DTYPE_INT64, 2), 1);
    assert_int_equal(tally_find_bad_weight((uint8_t[]){255, 0}, TALLY_DTYPE_BOOL, 2), 2);
}

/* What torch.set_flush_denormal does. */
static void flush_subnormals(bool on) {
#if defined(__x86_64__)
    _mm_setcsr((_mm_getcsr() & ~0x8040U) | (on ? 0x8040 : 0));
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)on << 24) : "memory");
#else
    (void)on;
    skip();
#endif
}

static void subnormals_count_in_a_process_that_flushes_them(void **state) {
    (void)state;
    float narrow[16] = {0x1p-149F, 0x1p-126F, -0x1p-148F};
    double wide[16] = {0x1p-1074, 0x1p-1022, -0x1p-1022, 0x1p-1073};
    tally_samples floats = {.count = 16, .values = narrow, .value_dtype = TALLY_DTYPE_FLOAT32};
    tally_samples doubles = {.count = 16, .values = wide, .value_dtype = TALLY_DTYPE_FLOAT64};
    flush_subnormals(true);
    assert_on_every_path(&floats, TALLY_SUM, 0x1p-126 - 0x1p-149);
    assert_on_every_path(&floats, TALLY_MIN, -0x1p-148);
    assert_on_every_path(&doubles, TALLY_SUM, 0x3p-1074);
    flush_subnormals(false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_gives_the_bits_of_exact_fractions),
        cmocka_unit_test(ordinary_blocks_take_the_vector_path),
        cmocka_unit_test(a_nan_is_met_only_under_a_weight_and_can_be_skipped),
        cmocka_unit_test(boxed_values_keep_their_kinds),
        cmocka_unit_test(the_first_bad_weight_is_found_in_every_dtype),
        cmocka_unit_test(subnormals_count_in_a_process_that_flushes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
