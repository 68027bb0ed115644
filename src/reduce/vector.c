#include "reduce/vector.h"

#include "reduce/distribution.h"
#include "reduce/elements.h"
#include "reduce/kept.h"
#include "reduce/lanes.h"
#include "reduce/sums.h"

/* Beyond this many slices, adding one by one is faster. */
enum { MAX_SLICES = 12 };

/* Within 2^±SAFE_EXPONENT, no anchor overflows and nothing is subnormal. */
enum { SAFE_EXPONENT = 960 };

enum {
    KNOWN_REDUCERS = TALLY_MEAN | TALLY_SUM | TALLY_MIN | TALLY_MAX | TALLY_LAST | TALLY_STD |
                     TALLY_NORM | TALLY_DISTRIBUTION
};

typedef struct block {
    const void *numbers;
    tally_dtype dtype;
    size_t count;
} block;

/* The sums of a summary, with the weight that all of the block's samples share. */
typedef struct block_sums {
    tally_sums *state;
    unsigned reducers;
    tally_factor weight;
} block_sums;

/* The sums that a block's total goes to. Either may be NULL. */
typedef struct targets {
    tally_sum *moment; /* It takes the total times `weight`. */
    tally_sum *plain;
    tally_factor weight;
} targets;

static block block_of(const void *array, tally_dtype dtype, size_t first, size_t count) {
    return (block){tally_elements_from(array, dtype, first), dtype, count};
}

/* With a `moment` of TALLY_MAX_SUMS, none of the moments. */
static targets targets_in(const block_sums *sums, int moment, bool plain) {
    int moments = tally_moment_count(sums->reducers);
    return (targets){moment < moments ? &sums->state->sums[moment] : NULL,
                     plain && sums->reducers & TALLY_SUM ? &sums->state->sums[moments] : NULL,
                     sums->weight};
}

/* Adds multiple × 2^unit. */
static void deposit(targets to, int64_t multiple, int unit) {
    tally_factor factor = tally_factor_of(tally_int(multiple));
    factor.exponent = unit;
    if (to.moment)
        tally_sum_add_term(to.moment, tally_term_product(factor, to.weight));
    if (to.plain)
        tally_sum_add_term(to.plain, tally_term_of(factor));
}

static bool can_slice(tally_span span) {
    return span.digits <= 53 && span.top <= SAFE_EXPONENT && span.low >= -SAFE_EXPONENT &&
           span.top - span.low <= MAX_SLICES * TALLY_SLICE_BITS;
}

static tally_span span_of_products(tally_span a, tally_span b) {
    /* A power of two adds no digits. */
    int digits = a.digits + b.digits - (a.digits == 1 || b.digits == 1);
    return (tally_span){a.top + b.top, a.low + b.low, digits};
}

/* Takes slices off the top of the numbers until nothing is left. */
TALLY_INLINE void sum_doubles(targets to, const double *numbers, size_t count, tally_span span) {
    if (!to.moment && !to.plain)
        return;
    double rests[TALLY_BLOCK_SAMPLES];
    int unit = span.top - TALLY_SLICE_BITS;
    if (unit > span.low) {
        deposit(to, tally_lanes_slice_float64(numbers, count, unit, rests), unit);
        for (unit -= TALLY_SLICE_BITS; unit > span.low; unit -= TALLY_SLICE_BITS)
            deposit(to, tally_lanes_slice_float64(rests, count, unit, rests), unit);
        numbers = rests;
    }
    deposit(to, tally_lanes_slice_float64(numbers, count, span.low, NULL), span.low);
}

TALLY_INLINE bool widen(block from, double *wide) {
    switch (from.dtype) {
    case TALLY_DTYPE_BOOL:
        tally_lanes_widen_bool(from.numbers, from.count, wide);
        return true;
    case TALLY_DTYPE_INT32:
        tally_lanes_widen_int32(from.numbers, from.count, wide);
        return true;
    case TALLY_DTYPE_INT64:
        return tally_lanes_widen_int64(from.numbers, from.count, wide);
    case TALLY_DTYPE_FLOAT32:
        return tally_lanes_widen_float32(from.numbers, from.count, wide);
    default:
        memcpy(wide, from.numbers, from.count * sizeof *wide);
        return true;
    }
}

TALLY_INLINE bool sum_float32(targets to, block values) {
    tally_span span = tally_lanes_span_float32(values.numbers, values.count);
    if (!can_slice(span))
        return false;
    if (span.top - span.low <= TALLY_SLICE_BITS) {
        deposit(to, tally_lanes_slice_float32(values.numbers, values.count, span.low), span.low);
        return true;
    }
    double wide[TALLY_BLOCK_SAMPLES];
    widen(values, wide);
    sum_doubles(to, wide, values.count, span);
    return true;
}

/* Without weights or squares, one sum of the values serves the mean and the sum alike. */
TALLY_INLINE bool sum_values(const block_sums *sums, block values) {
    targets to = targets_in(sums, TALLY_PRODUCTS, true);
    if (values.dtype == TALLY_DTYPE_BOOL) {
        deposit(to, tally_lanes_count_true(values.numbers, values.count), 0);
    } else if (values.dtype == TALLY_DTYPE_INT32) {
        deposit(to, tally_lanes_sum_int32(values.numbers, values.count), 0);
    } else if (values.dtype == TALLY_DTYPE_INT64) {
        int64_t upper;
        int64_t lower;
        tally_lanes_sum_int64(values.numbers, values.count, &upper, &lower);
        deposit(to, upper, 32);
        deposit(to, lower, 0);
    } else if (values.dtype == TALLY_DTYPE_FLOAT32) {
        return sum_float32(to, values);
    } else {
        tally_span span = tally_lanes_span_float64(values.numbers, values.count);
        if (!can_slice(span))
            return false;
        sum_doubles(to, values.numbers, values.count, span);
    }
    return true;
}

/* Weighted values and squares, where each product fits a double: masks, counts, float32. */
TALLY_INLINE bool sum_products(const block_sums *sums, block value_block,
                               const block *weight_block) {
    unsigned reducers = sums->reducers;
    size_t count = value_block.count;
    double values[TALLY_BLOCK_SAMPLES];
    double products[TALLY_BLOCK_SAMPLES]; /* The weights, then times the values, and again. */
    if (!widen(value_block, values) || (weight_block && !widen(*weight_block, products)))
        return false;
    size_t masked = weight_block ? tally_lanes_mask(values, products, count) : 0;
    if (masked == count || (masked && reducers & (TALLY_MIN | TALLY_MAX)))
        return false;

    tally_span value_span = tally_lanes_span_float64(values, count);
    tally_span spans[3] = {{1, 0, 1}, value_span};
    if (weight_block) {
        spans[TALLY_WEIGHTS] = tally_lanes_span_float64(products, count);
        spans[TALLY_PRODUCTS] = span_of_products(spans[TALLY_WEIGHTS], value_span);
    }
    spans[TALLY_SQUARES] = span_of_products(spans[TALLY_PRODUCTS], value_span);
    int moments = tally_moment_count(reducers);
    for (int i = 0; i < moments; i++)
        if (!can_slice(spans[i]))
            return false;
    if (!can_slice(value_span))
        return false;

    sum_doubles(targets_in(sums, TALLY_MAX_SUMS, true), values, count, value_span);
    for (int i = weight_block ? TALLY_WEIGHTS : TALLY_PRODUCTS; i < moments; i++) {
        if (i == TALLY_PRODUCTS && !weight_block)
            memcpy(products, values, count * sizeof *values);
        else if (i != TALLY_WEIGHTS)
            tally_lanes_multiply(products, values, count);
        sum_doubles(targets_in(sums, i, false), products, count, spans[i]);
    }
    return true;
}

TALLY_INLINE void find_extremes(block values, bool floats, tally_value extremes[2]) {
    if (values.dtype == TALLY_DTYPE_BOOL) {
        int64_t trues = tally_lanes_count_true(values.numbers, values.count);
        extremes[0] = tally_int(trues == (int64_t)values.count);
        extremes[1] = tally_int(trues > 0);
    } else if (values.dtype == TALLY_DTYPE_INT32 || values.dtype == TALLY_DTYPE_FLOAT32) {
        int32_t bits[2];
        float numbers[2];
        tally_lanes_extremes32(values.numbers, values.count, floats, bits);
        memcpy(numbers, bits, sizeof numbers);
        for (int i = 0; i < 2; i++)
            extremes[i] = floats ? tally_float(numbers[i]) : tally_int(bits[i]);
    } else {
        int64_t bits[2];
        tally_lanes_extremes64(values.numbers, values.count, floats, bits);
        for (int i = 0; i < 2; i++)
            extremes[i] = (tally_value){floats ? TALLY_FLOAT : TALLY_INT, .as_int = bits[i]};
    }
}

TALLY_INLINE void note_extremes(tally_summary *summary, block values, bool floats) {
    tally_value extremes[2];
    find_extremes(values, floats, extremes);
    const tally_state_kind *kinds[2] = {&tally_least_kind, &tally_greatest_kind};
    for (int i = 0; i < 2; i++) {
        tally_state *state = tally_summary_find(summary, kinds[i]);
        if (state)
            state->kind->add(state, extremes[i], tally_int(1));
    }
}

TALLY_INLINE bool add_block(tally_summary *summary, unsigned reducers, const tally_block *from) {
    const tally_samples *samples = from->samples;
    bool weighted = samples->weights;
    if (reducers & ~(unsigned)KNOWN_REDUCERS || samples->value_dtype == TALLY_DTYPE_VALUE ||
        (weighted && samples->weight_dtype == TALLY_DTYPE_VALUE))
        return false;
    block values = block_of(samples->values, samples->value_dtype, from->first, from->count);
    block weights = values;
    if (weighted)
        weights = block_of(samples->weights, samples->weight_dtype, from->first, from->count);
    block_sums sums = {(tally_sums *)tally_summary_find(summary, &tally_sums_kind), reducers,
                       tally_factor_of(weighted ? tally_int(1) : from->weight)};
    if (!(weighted || reducers & TALLY_STD ? sum_products(&sums, values, weighted ? &weights : NULL)
                                           : sum_values(&sums, values)))
        return false;
    if (!weighted)
        deposit(targets_in(&sums, TALLY_WEIGHTS, false), (int64_t)from->count, 0);

    bool floats = values.dtype == TALLY_DTYPE_FLOAT32 || values.dtype == TALLY_DTYPE_FLOAT64;
    if (reducers & (TALLY_MIN | TALLY_MAX))
        note_extremes(summary, values, floats);
    summary->seen |= TALLY_SEEN_VALUE | (floats ? TALLY_SEEN_FLOAT : 0);
    return true;
}

/* ---- Counting a block that the sums have taken, so its values are finite and not subnormal ----
 */

/* Floats of a distribution that counts. False if memory is short. */
TALLY_INLINE bool count_keys(tally_key_counts *keys, block values, tally_next_block next) {
    bool is_narrow = values.dtype == TALLY_DTYPE_FLOAT32;
    tally_span span = is_narrow ? tally_lanes_span_float32(values.numbers, values.count)
                                : tally_lanes_span_float64(values.numbers, values.count);
    size_t zeros = values.count;
    if (span.digits) {
        if (!tally_key_counts_reserve(
                keys, tally_key_at(span.low + span.digits - 1, 128) - TALLY_ZERO_PLACES,
                tally_key_at(span.top, 128) + 1))
            return false;
        uint32_t places[TALLY_BLOCK_SAMPLES];
        zeros = is_narrow ? tally_lanes_keys32(values.numbers, values.count, keys->first, places)
                          : tally_lanes_keys64(values.numbers, values.count, keys->first, places);
        uint64_t *slots = keys->slots, lent[TALLY_ZERO_PLACES];
        memcpy(lent, slots, sizeof lent);
        tally_lanes_count_places(places, values.count, slots, next);
        memcpy(slots, lent, sizeof lent);
    }
    keys->zeros += zeros;
    return true;
}

/* The block's values that have a weight, as doubles in `wide`. False if they do not fit. */
TALLY_INLINE bool widen_weighed(const tally_block *from, block *values, double *wide) {
    const tally_samples *samples = from->samples;
    double weights[TALLY_BLOCK_SAMPLES];
    if (!widen(*values, wide))
        return false;
    *values = (block){wide, TALLY_DTYPE_FLOAT64, samples->weights ? 0 : from->count};
    if (!samples->weights)
        return true;
    widen(block_of(samples->weights, samples->weight_dtype, from->first, from->count), weights);
    for (size_t i = 0; i < from->count; i++) {
        wide[values->count] = wide[i];
        values->count += tally_bits_of(weights[i]) << 1 != 0;
    }
    return true;
}

static bool count_one_by_one(tally_state *state, const tally_block *from) {
    const tally_samples *samples = from->samples;
    for (size_t i = from->first; i < from->first + from->count; i++) {
        tally_value weight = samples->weights
                                 ? tally_element(samples->weights, samples->weight_dtype, i)
                                 : from->weight;
        if (tally_factor_of(weight).magnitude &&
            !state->kind->add(state, tally_element(samples->values, samples->value_dtype, i),
                              weight))
            return false;
    }
    return true;
}

/* False if memory is short. */
TALLY_INLINE bool count_block(tally_summary *summary, const tally_block *from) {
    tally_distribution *state = (void *)tally_summary_find(summary, &tally_distribution_kind);
    const tally_samples *samples = from->samples;
    block values = block_of(samples->values, samples->value_dtype, from->first, from->count);
    bool floats = values.dtype == TALLY_DTYPE_FLOAT32 || values.dtype == TALLY_DTYPE_FLOAT64;
    double wide[TALLY_BLOCK_SAMPLES];
    if (tally_is_exact(state) ||
        ((!floats || samples->weights) && !widen_weighed(from, &values, wide)))
        return count_one_by_one(&state->state, from);
    size_t end = from->first + from->count;
    size_t ahead = samples->count - end >= from->count ? end : from->first;
    tally_next_block next = {tally_elements_from(samples->values, samples->value_dtype, ahead),
                             tally_dtype_size(samples->value_dtype)};
    if (!count_keys(&state->keys, values, next))
        return false;
    tally_value ends[2];
    find_extremes(values, true, ends);
    for (int i = 0; i < 2 && !floats; i++)
        ends[i] = tally_int((int64_t)ends[i].as_float);
    tally_distribution_note(state, values.count, ends[0], ends[1]);
    return true;
}

/* ---- The paths. In one function with the counting, GCC would vectorise fewer of the sums. ---- */

#define DEFINE_PATH(name, ...)                                                                     \
    __attribute__((noinline, __VA_ARGS__)) static bool name##_count(tally_summary *summary,        \
                                                                    const tally_block *from) {     \
        return count_block(summary, from);                                                         \
    }                                                                                              \
    __attribute__((__VA_ARGS__)) static bool name(tally_summary *summary, unsigned reducers,       \
                                                  const tally_block *from) {                       \
        if (!add_block(summary, reducers, from))                                                   \
            return false;                                                                          \
        if (reducers & TALLY_DISTRIBUTION && !name##_count(summary, from))                         \
            tally_summary_fail(summary);                                                           \
        return true;                                                                               \
    }
DEFINE_PATH(add_block_portable, hot)
#ifdef __x86_64__
DEFINE_PATH(add_block_avx2, hot, target("avx2"))
DEFINE_PATH(add_block_avx512, hot, target("avx512f,avx512bw,avx512dq,avx512vl"))
#endif

size_t tally_vector_paths(tally_vector_path paths[TALLY_MAX_VECTOR_PATHS]) {
    size_t count = 0;
#ifdef __x86_64__
    /* The processors from before VBMI2 lower their clock for 512 bits, which the job would feel. */
    if (__builtin_cpu_supports("avx512vbmi2"))
        paths[count++] = add_block_avx512;
    if (__builtin_cpu_supports("avx2"))
        paths[count++] = add_block_avx2;
#endif
    paths[count++] = add_block_portable;
    return count;
}
