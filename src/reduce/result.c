/* What each reducer makes of a window. */
#include <math.h>

#include "reduce/rounding.h"
#include "reduce/window_parts.h"

enum {
    INFINITIES = TALLY_SEEN_PLUS_INFINITY | TALLY_SEEN_MINUS_INFINITY,
    NONFINITE = TALLY_SEEN_NAN | INFINITIES
};

/* There is one zero and one NaN, so that the bits of a result never depend on the order. */
static tally_value canonical(tally_value value) {
    if (value.kind == TALLY_INT)
        return value;
    uint64_t magnitude = tally_bits_of(value.as_float) & ~TALLY_SIGN_BIT;
    return !magnitude ? tally_float(0) : magnitude > TALLY_INFINITY_BITS ? tally_float(NAN) : value;
}

static tally_value result_of_one(tally_value value, tally_reducer reducer) {
    if (reducer == TALLY_STD)
        return tally_float(tally_value_is_finite(value) ? 0 : NAN);
    return canonical(reducer & (TALLY_MEAN | TALLY_NORM) ? tally_float(tally_to_double(value))
                                                         : value);
}

static double nonfinite_sum(unsigned seen) {
    if (seen & TALLY_SEEN_NAN || (seen & INFINITIES) == INFINITIES)
        return NAN;
    return seen & TALLY_SEEN_PLUS_INFINITY ? INFINITY : -INFINITY;
}

static tally_value sum_of(const tally_digest *digest) {
    if (digest->marks.seen & NONFINITE)
        return tally_float(nonfinite_sum(digest->marks.seen));
    const tally_big *sum = &digest->sums[tally_moment_count(digest->marks.reducers)];
    int64_t whole;
    if (!(digest->marks.seen & TALLY_SEEN_FLOAT) && tally_big_to_int(sum, &whole))
        return tally_int(whole);
    return tally_float(tally_round(sum));
}

static double mean_of(const tally_digest *digest) {
    if (digest->marks.seen & NONFINITE)
        return nonfinite_sum(digest->marks.seen);
    return tally_round_quotient(&digest->sums[TALLY_PRODUCTS], &digest->sums[TALLY_WEIGHTS]);
}

/* √(Σw Σwx² - (Σwx)²) / Σw. The difference is exact, so its cancellation costs nothing. */
static double std_of(const tally_digest *digest) {
    if (digest->marks.seen & NONFINITE)
        return NAN;
    const tally_big *sums = digest->sums;
    tally_big scaled_squares;
    tally_big squared_sum;
    tally_big_multiply(&scaled_squares, &sums[TALLY_WEIGHTS], &sums[TALLY_SQUARES]);
    tally_big_multiply(&squared_sum, &sums[TALLY_PRODUCTS], &sums[TALLY_PRODUCTS]);
    if (tally_big_compare(&scaled_squares, &squared_sum) <= 0)
        return 0;
    tally_big spread;
    tally_big_subtract(&spread, &scaled_squares, &squared_sum);
    return tally_round_root_quotient(&spread, &sums[TALLY_WEIGHTS]);
}

static __attribute__((noinline)) tally_value
result_of_many(const tally_window *window, tally_reducer reducer, double norm_order) {
    tally_digest digest;
    tally_window_digest(window, norm_order, &digest);
    const tally_marks *marks = &digest.marks;
    switch (reducer) {
    case TALLY_MEAN:
    case TALLY_NORM:
        return tally_float(mean_of(&digest));
    case TALLY_STD:
        return tally_float(std_of(&digest));
    case TALLY_MIN:
        return marks->seen & TALLY_SEEN_NAN ? tally_float(NAN) : canonical(marks->least);
    case TALLY_MAX:
        return marks->seen & TALLY_SEEN_NAN ? tally_float(NAN) : canonical(marks->greatest);
    case TALLY_LAST:
        return canonical(marks->last);
    default:
        return sum_of(&digest);
    }
}

bool tally_window_result(tally_window *window, tally_reducer reducer, double norm_order,
                         tally_value *result) {
    *result = window->state == TALLY_HOLDS_ONE ? result_of_one(tally_one_value(window), reducer)
                                               : result_of_many(window, reducer, norm_order);
    return true;
}
