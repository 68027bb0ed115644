#include "reduce/sums.h"

#include <math.h>

#include "reduce/rounding.h"

TALLY_INLINE int sum_count(unsigned reducers) {
    return tally_moment_count(reducers) + !!(reducers & TALLY_SUM);
}

/* Sums that follow a distribution must not fail, since that has taken the values by then. */
static bool has_wide_words(unsigned reducers, bool on_stack) {
    return on_stack || reducers & TALLY_DISTRIBUTION;
}

static size_t size(unsigned reducers, bool on_stack) {
    size_t each = sizeof(tally_sum) +
                  (has_wide_words(reducers, on_stack) ? TALLY_RANGE_WORDS * sizeof(uint64_t) : 0);
    return sizeof(tally_sums) + (size_t)sum_count(reducers) * each;
}

static void clear(tally_state *state, bool fresh) {
    tally_sum *sums = ((tally_sums *)state)->sums;
    int count = sum_count(state->reducers);
    uint64_t(*wide)[TALLY_RANGE_WORDS] = (void *)(sums + count);
    for (int i = 0; i < count; i++) {
        if (fresh)
            tally_sum_init(&sums[i],
                           has_wide_words(state->reducers, state->on_stack) ? wide[i] : NULL);
        else
            tally_sum_clear(&sums[i]);
    }
}

static void free_sums(tally_state *state) {
    bool has_own_words = !has_wide_words(state->reducers, state->on_stack);
    for (int i = 0; has_own_words && i < sum_count(state->reducers); i++)
        tally_sum_free(&((tally_sums *)state)->sums[i]);
}

/* ---- Adding ---- */

/* Works out what a value adds to each sum, and makes room for that. */
static bool prepare(tally_sums *self, tally_value value, tally_value weight_value,
                    tally_term terms[TALLY_MAX_SUMS]) {
    unsigned reducers = self->state.reducers;
    tally_factor number = tally_factor_of(tally_value_is_finite(value) ? value : tally_int(0));
    tally_factor weight = tally_factor_of(weight_value);
    terms[TALLY_WEIGHTS] = tally_term_of(weight);
    terms[TALLY_PRODUCTS] = tally_term_product(weight, number);
    terms[TALLY_SQUARES] = tally_term_square(weight, number);
    terms[tally_moment_count(reducers)] = tally_term_of(number);
    for (int i = 0; i < sum_count(reducers); i++)
        if (!tally_sum_reserve(&self->sums[i], terms[i].low, terms[i].count))
            return false;
    return true;
}

/* Any value, any weight, and sums in any state. */
static __attribute__((noinline)) bool add_generally(tally_sums *self, tally_value value,
                                                    tally_value weight) {
    unsigned reducers = self->state.reducers;
    tally_term terms[TALLY_MAX_SUMS];
    if (!prepare(self, value, weight, terms))
        return false;
    for (int i = 0; i < sum_count(reducers); i++)
        tally_sum_add(&self->sums[i], terms[i].words, terms[i].low, terms[i].count,
                      terms[i].negative);
    return true;
}

TALLY_INLINE bool is_near(const tally_sum *sum, tally_term term) {
    return __builtin_expect(tally_sum_is_near(sum, term.low, term.count), 1);
}

TALLY_INLINE void add_near(tally_sum *sum, tally_term term) {
    tally_sum_add_near(sum, term.words, term.low, term.count, term.negative);
}

/* Whether the value is finite, and the near words have room for its terms. */
TALLY_INLINE bool fits_near(const tally_sum *sums, unsigned reducers, tally_value value,
                            tally_factor weight) {
    if (__builtin_expect(!tally_value_is_finite(value), 0))
        return false;
    int moments = tally_moment_count(reducers);
    tally_factor number = tally_factor_of(value);
    return (!moments || (is_near(&sums[TALLY_WEIGHTS], tally_term_of(weight)) &&
                         is_near(&sums[TALLY_PRODUCTS], tally_term_product(weight, number)))) &&
           (!(reducers & TALLY_STD) ||
            is_near(&sums[TALLY_SQUARES], tally_term_square(weight, number))) &&
           (!(reducers & TALLY_SUM) || is_near(&sums[moments], tally_term_of(number)));
}

static bool reserve(tally_state *state, tally_value value, tally_value weight) {
    tally_sums *self = (tally_sums *)state;
    tally_term terms[TALLY_MAX_SUMS];
    return fits_near(self->sums, state->reducers, value, tally_factor_of(weight)) ||
           prepare(self, value, weight, terms);
}

/* False, with nothing added, unless it fits. */
TALLY_INLINE bool add_quickly(tally_sum *sums, unsigned reducers, tally_value value,
                              tally_factor weight) {
    if (!fits_near(sums, reducers, value, weight))
        return false;
    int moments = tally_moment_count(reducers);
    tally_factor number = tally_factor_of(value);
    if (moments) {
        add_near(&sums[TALLY_WEIGHTS], tally_term_of(weight));
        add_near(&sums[TALLY_PRODUCTS], tally_term_product(weight, number));
    }
    if (reducers & TALLY_STD)
        add_near(&sums[TALLY_SQUARES], tally_term_square(weight, number));
    if (reducers & TALLY_SUM)
        add_near(&sums[moments], tally_term_of(number));
    return true;
}

/* The usual reducers have copies of their own, in which the other reducers' work folds away. */
#define DEFINE_ADD(name, reducers)                                                                 \
    static __attribute__((noinline)) bool name(tally_sums *self, tally_value value,                \
                                               tally_value weight) {                               \
        bool added = __builtin_expect(weight.kind == TALLY_INT, 1)                                 \
                         ? add_quickly(self->sums, reducers, value,                                \
                                       (tally_factor){(uint64_t)weight.as_int, 0, false})          \
                         : add_quickly(self->sums, reducers, value, tally_factor_of(weight));      \
        return added || add_generally(self, value, weight);                                        \
    }
DEFINE_ADD(add_to_mean, TALLY_MEAN)
DEFINE_ADD(add_to_sum, TALLY_SUM)
DEFINE_ADD(add_to_std, TALLY_STD)
DEFINE_ADD(add_to_any, self->state.reducers)

static bool add(tally_state *state, tally_value value, tally_value weight) {
    tally_sums *self = (tally_sums *)state;
    unsigned reducers = state->reducers & (TALLY_MEAN | TALLY_SUM | TALLY_STD);
    if (reducers == TALLY_MEAN)
        return add_to_mean(self, value, weight);
    if (reducers == TALLY_SUM)
        return add_to_sum(self, value, weight);
    return reducers & TALLY_SUM ? add_to_any(self, value, weight) : add_to_std(self, value, weight);
}

/* ---- Combining ---- */

static bool add_numbers(tally_sum *sums, const tally_big *numbers, int count) {
    for (int i = 0; i < count; i++)
        if (numbers[i].count && !tally_sum_reserve(&sums[i], numbers[i].low, numbers[i].count))
            return false;
    for (int i = 0; i < count; i++)
        if (numbers[i].count)
            tally_sum_add(&sums[i], numbers[i].words, numbers[i].low, numbers[i].count,
                          numbers[i].negative);
    return true;
}

/* Returns how many there are. */
static int read_sums(const tally_state *state, tally_big numbers[TALLY_MAX_SUMS]) {
    int count = sum_count(state->reducers);
    for (int i = 0; i < count; i++)
        tally_sum_read(&((const tally_sums *)state)->sums[i], &numbers[i]);
    return count;
}

static bool combine(tally_state *state, const tally_state *other, bool came_later) {
    (void)came_later;
    tally_big numbers[TALLY_MAX_SUMS];
    return add_numbers(((tally_sums *)state)->sums, numbers, read_sums(other, numbers));
}

bool tally_sums_accumulate(tally_sums *total, const tally_sums *part) {
    tally_big number;
    tally_sum_read(&part->sums[tally_moment_count(part->state.reducers)], &number);
    return add_numbers(&total->sums[tally_moment_count(total->state.reducers)], &number, 1);
}

static void encode(const tally_state *state, tally_buffer *out) {
    tally_big numbers[TALLY_MAX_SUMS];
    for (int i = 0, count = read_sums(state, numbers); i < count; i++)
        tally_put_big(out, &numbers[i]);
}

static bool decode(tally_state *state, tally_cursor *in) {
    tally_big numbers[TALLY_MAX_SUMS];
    int count = sum_count(state->reducers), moments = tally_moment_count(state->reducers);
    for (int i = 0; i < count; i++) {
        tally_get_big(in, &numbers[i]);
        if (i < moments && i != TALLY_PRODUCTS &&
            (numbers[i].negative || (i == TALLY_WEIGHTS && !numbers[i].count)))
            tally_cursor_fail(in);
    }
    return add_numbers(((tally_sums *)state)->sums, numbers, count);
}

/* ---- Finalising ---- */

/* √(Σw Σwx² - (Σwx)²) / Σw. The difference is exact, so its cancellation costs nothing. */
static double std_of(const tally_big *sums) {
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

static tally_value finalise(const tally_state *state, tally_reducer reducer, unsigned seen) {
    unsigned nonfinite =
        seen & (TALLY_SEEN_NAN | TALLY_SEEN_PLUS_INFINITY | TALLY_SEEN_MINUS_INFINITY);
    if (nonfinite)
        return tally_float(reducer == TALLY_STD                     ? NAN
                           : nonfinite == TALLY_SEEN_PLUS_INFINITY  ? INFINITY
                           : nonfinite == TALLY_SEEN_MINUS_INFINITY ? -INFINITY
                                                                    : NAN);
    tally_big sums[TALLY_MAX_SUMS];
    const tally_big *sum = &sums[read_sums(state, sums) - 1];
    if (reducer == TALLY_STD)
        return tally_float(std_of(sums));
    if (reducer & (TALLY_MEAN | TALLY_NORM))
        return tally_float(tally_round_quotient(&sums[TALLY_PRODUCTS], &sums[TALLY_WEIGHTS]));
    int64_t whole;
    if (!(seen & TALLY_SEEN_FLOAT) && tally_big_to_int(sum, &whole))
        return tally_int(whole);
    return tally_float(tally_round(sum));
}

static tally_value finalise_one(tally_value value, tally_reducer reducer) {
    if (reducer == TALLY_STD)
        return tally_float(tally_value_is_finite(value) ? 0 : NAN);
    return reducer & (TALLY_MEAN | TALLY_NORM) ? tally_float(tally_to_double(value)) : value;
}

const tally_state_kind tally_sums_kind = {size,   clear,    add,          combine,   encode,
                                          decode, finalise, finalise_one, free_sums, reserve};

void tally_sums_add_part(tally_sums *state, int64_t which, tally_factor part, tally_factor weight) {
    if (!part.magnitude)
        return;
    int moments = tally_moment_count(state->state.reducers);
    for (int i = 0; i < moments; i++)
        if (which >> i & 1)
            tally_sum_add_term(&state->sums[i], tally_term_product(part, weight));
    if (which & TALLY_OF_VALUES && state->state.reducers & TALLY_SUM)
        tally_sum_add_term(&state->sums[moments], tally_term_of(part));
}
