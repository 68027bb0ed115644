/* The inner loops of the vector paths, over one block.
 *
 * They are plain C that compilers vectorise: every reduction is over integers, so no order of
 * floating-point operations is at stake. Each is inlined once for each instruction set. */
#ifndef TALLY_REDUCE_LANES_H
#define TALLY_REDUCE_LANES_H

#include "reduce/keys.h"

/* Every number of a block is below 2^top in size, is a multiple of 2^low, and has at most `digits`
 * significant bits. A block that cannot be described so has TALLY_NO_SPAN. */
typedef struct tally_span {
    int top;
    int low;
    int digits;
} tally_span;

#define TALLY_NO_SPAN ((tally_span){4096, -4096, 64})

TALLY_INLINE int32_t tally_bits_of_float32(float number) {
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* ---- Integers ---- */

TALLY_INLINE int64_t tally_lanes_count_true(const uint8_t *flags, size_t count) {
    uint16_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += flags[i] != 0;
    return total;
}

TALLY_INLINE int64_t tally_lanes_sum_int32(const int32_t *numbers, size_t count) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += numbers[i];
    return total;
}

/* The sum is upper × 2^32 + lower. */
TALLY_INLINE void tally_lanes_sum_int64(const int64_t *numbers, size_t count, int64_t *upper,
                                        int64_t *lower) {
    uint64_t biased_upper = 0;
    uint64_t lower_total = 0;
    for (size_t i = 0; i < count; i++) {
        biased_upper += ((uint64_t)numbers[i] ^ TALLY_SIGN_BIT) >> 32;
        lower_total += (uint64_t)numbers[i] & UINT32_MAX;
    }
    *upper = (int64_t)biased_upper - ((int64_t)count << 31);
    *lower = (int64_t)lower_total;
}

/* ---- The least and the greatest, as bits. A float's bits sort once a negative's are flipped. ----
 */

#define TALLY_DEFINE_EXTREMES(name, type, type_max)                                                \
    TALLY_INLINE void name(const void *numbers, size_t count, bool floats, type extremes[2]) {     \
        type flip = floats ? (type_max) : 0;                                                       \
        type least = (type_max);                                                                   \
        type greatest = -(type_max)-1;                                                             \
        for (size_t i = 0; i < count; i++) {                                                       \
            type key;                                                                              \
            memcpy(&key, (const char *)numbers + i * sizeof key, sizeof key);                      \
            key ^= key < 0 ? flip : 0;                                                             \
            least = key < least ? key : least;                                                     \
            greatest = key > greatest ? key : greatest;                                            \
        }                                                                                          \
        extremes[0] = least < 0 ? least ^ flip : least;                                            \
        extremes[1] = greatest < 0 ? greatest ^ flip : greatest;                                   \
    }
TALLY_DEFINE_EXTREMES(tally_lanes_extremes32, int32_t, INT32_MAX)
TALLY_DEFINE_EXTREMES(tally_lanes_extremes64, int64_t, INT64_MAX)
#undef TALLY_DEFINE_EXTREMES

/* ---- Spans. Less 1, a zero wraps round and is never the smallest. ---- */

TALLY_INLINE tally_span tally_lanes_span_float32(const float *numbers, size_t count) {
    uint32_t largest = 0;
    uint32_t below_smallest = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        uint32_t size = (uint32_t)tally_bits_of_float32(numbers[i]) << 1;
        largest = size > largest ? size : largest;
        below_smallest = size - 1 < below_smallest ? size - 1 : below_smallest;
    }
    if (!largest)
        return (tally_span){0, 0, 0};
    int highest = (int)(largest >> 24);
    int lowest = (int)((below_smallest + 1) >> 24);
    if (highest == 0xFF || !lowest)
        return TALLY_NO_SPAN;
    return (tally_span){highest - 126, lowest - 150, 24};
}

TALLY_INLINE tally_span tally_lanes_span_float64(const double *numbers, size_t count) {
    uint32_t largest = 0;
    uint32_t below_smallest = UINT32_MAX;
    uint64_t any = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = tally_bits_of(numbers[i]) << 1;
        uint32_t upper = (uint32_t)(size >> 32);
        uint32_t below = (uint32_t)((size - 1) >> 32);
        largest = upper > largest ? upper : largest;
        below_smallest = below < below_smallest ? below : below_smallest;
        any |= size;
    }
    if (!any)
        return (tally_span){0, 0, 0};
    /* Below a power of two, `lowest` is one too low, which does no harm. */
    int highest = (int)(largest >> 21);
    int lowest = (int)(below_smallest >> 21);
    if (highest == 0x7FF || !lowest)
        return TALLY_NO_SPAN;
    int digits = 54 - __builtin_ctzll(any | UINT64_C(1) << 53);
    return (tally_span){highest - 1022, lowest - 1022 - digits, digits};
}

/* ---- Exact sums of floats, by the extraction of Rump, Ogita and Oishi ----
 *
 * For |x| <= 2^(unit + 51), adding the anchor 1.5 × 2^(unit + 52) rounds x to a multiple of 2^unit.
 * The bits of that sum, less the anchor's, are the multiple, and what is left of x is exact. */

enum { TALLY_SLICE_BITS = 51 };

TALLY_INLINE uint64_t tally_anchor_bits(int unit) {
    return (uint64_t)(unit + 52 + 1023) << 52 | UINT64_C(1) << 51;
}

/* The sum in units of 2^unit, of numbers that are all multiples of it. */
TALLY_INLINE int64_t tally_lanes_slice_float32(const float *numbers, size_t count, int unit) {
    double anchor = tally_double_of(tally_anchor_bits(unit));
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += tally_bits_of((double)numbers[i] + anchor);
    return (int64_t)(total - count * tally_anchor_bits(unit));
}

/* The sum of the numbers, each rounded to units of 2^unit. Unless `rests` is NULL it is given what
 * is left of each, which is at most half a unit. It may be `numbers`. */
TALLY_INLINE int64_t tally_lanes_slice_float64(const double *numbers, size_t count, int unit,
                                               double *rests) {
    double anchor = tally_double_of(tally_anchor_bits(unit));
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        double number = numbers[i];
        double anchored = number + anchor;
        total += tally_bits_of(anchored);
        if (rests)
            rests[i] = number - (anchored - anchor);
    }
    return (int64_t)(total - count * tally_anchor_bits(unit));
}

/* ---- Widening to doubles. Those that return bool give false if that might not be exact. ---- */

TALLY_INLINE void tally_lanes_widen_bool(const uint8_t *flags, size_t count,
                                         double *restrict wide) {
    for (size_t i = 0; i < count; i++)
        wide[i] = (int32_t)(flags[i] != 0);
}

TALLY_INLINE void tally_lanes_widen_int32(const int32_t *numbers, size_t count, double *wide) {
    for (size_t i = 0; i < count; i++)
        wide[i] = numbers[i];
}

TALLY_INLINE bool tally_lanes_widen_int64(const int64_t *numbers, size_t count, double *wide) {
    uint64_t beyond = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)numbers[i];
        beyond |= (bits + (UINT64_C(1) << 51)) >> 52;
        wide[i] = tally_double_of(bits + tally_anchor_bits(0)) - 0x1.8p52;
    }
    return !beyond;
}

/* A process may flush subnormals to zero. */
TALLY_INLINE bool tally_lanes_widen_float32(const float *numbers, size_t count, double *wide) {
    uint32_t below_smallest = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        uint32_t below = ((uint32_t)tally_bits_of_float32(numbers[i]) << 1) - 1;
        below_smallest = below < below_smallest ? below : below_smallest;
        wide[i] = numbers[i];
    }
    return below_smallest >= 0xFFFFFF;
}

/* ---- Keys, as places from the key `first` on ---- */

/* Zeros take the first few places in turn, since each count of one place waits for the one before.
 */
enum { TALLY_ZERO_PLACES = 8 };

/* For numbers that are finite and not subnormal. Adding below the kept bits rounds to even.
 * Returns how many are zero. */
#define TALLY_DEFINE_KEYS(name, type, fraction_bits, bias)                                         \
    TALLY_INLINE size_t name(const void *numbers, size_t count, uint32_t first,                    \
                             uint32_t *restrict places) {                                          \
        const int dropped = (fraction_bits)-7;                                                     \
        const type sign = (type)1 << (8 * sizeof(type) - 1);                                       \
        uint32_t zeros = 0;                                                                        \
        for (size_t i = 0; i < count; i++) {                                                       \
            type bits;                                                                             \
            memcpy(&bits, (const char *)numbers + i * sizeof bits, sizeof bits);                   \
            type size = bits & ~sign;                                                              \
            uint32_t steps =                                                                       \
                (uint32_t)((size + ((type)1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >>      \
                           dropped);                                                               \
            uint32_t key = tally_key_at(-(bias), 128) + 2 * steps +                                \
                           (uint32_t)(bits >> (8 * sizeof(type) - 1));                             \
            places[i] = steps ? key - first : (uint32_t)i % TALLY_ZERO_PLACES;                     \
            zeros += !steps;                                                                       \
        }                                                                                          \
        return zeros;                                                                              \
    }
TALLY_DEFINE_KEYS(tally_lanes_keys32, uint32_t, 23, 127)
TALLY_DEFINE_KEYS(tally_lanes_keys64, uint64_t, 52, 1023)
#undef TALLY_DEFINE_KEYS

/* The numbers of the next block, and the size of each. */
typedef struct tally_next_block {
    const char *numbers;
    size_t size;
} tally_next_block;

/* Counting leaves the memory bus idle, so it fetches the next block meanwhile. */
TALLY_INLINE void tally_lanes_count_places(const uint32_t *places, size_t count, uint64_t *slots,
                                           tally_next_block next) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __builtin_prefetch(next.numbers + i * next.size);
        for (size_t j = i; j < i + 8; j++)
            slots[places[j]]++;
    }
    for (; i < count; i++)
        slots[places[i]]++;
}

/* ---- Weights ---- */

/* Zeroes each value whose weight is 0, whatever it was, and returns how many those are. */
TALLY_INLINE size_t tally_lanes_mask(double *values, const double *weights, size_t count) {
    uint64_t masked = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t is_zero = ((tally_bits_of(weights[i]) & ~TALLY_SIGN_BIT) - 1) >> 63;
        values[i] = tally_double_of(tally_bits_of(values[i]) & (is_zero - 1));
        masked += is_zero;
    }
    return masked;
}

TALLY_INLINE void tally_lanes_multiply(double *restrict products, const double *restrict factors,
                                       size_t count) {
    for (size_t i = 0; i < count; i++)
        products[i] *= factors[i];
}

#endif
