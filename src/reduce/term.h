/* Terms: finite values and their exact products, as integers times a power of two.
 *
 * Values are taken apart by their bits, so a process that flushes subnormals gets the same results.
 */
#ifndef TALLY_REDUCE_TERM_H
#define TALLY_REDUCE_TERM_H

#include <string.h>

#include "base/bits.h"
#include "steptally/types.h"

#define TALLY_INLINE static inline __attribute__((always_inline))

#define TALLY_SIGN_BIT (UINT64_C(1) << 63)
#define TALLY_INFINITY_BITS (UINT64_C(0x7FF) << 52)

typedef unsigned __int128 tally_u128;

TALLY_INLINE bool tally_value_is_finite(tally_value value) {
    return value.kind == TALLY_INT ||
           (tally_bits_of(value.as_float) & ~TALLY_SIGN_BIT) < TALLY_INFINITY_BITS;
}

/* ±magnitude × 2^exponent */
typedef struct tally_factor {
    uint64_t magnitude;
    int exponent;
    bool negative;
} tally_factor;

TALLY_INLINE tally_factor tally_factor_of(tally_value finite) {
    uint64_t bits = (uint64_t)finite.as_int;
    bool negative = bits >> 63;
    if (finite.kind == TALLY_INT)
        return (tally_factor){negative ? 0 - bits : bits, 0, negative};
    int biased = (int)(bits >> 52 & 0x7FF);
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
    if (__builtin_expect(!biased, 0))
        return (tally_factor){fraction, fraction ? -1074 : 0, negative};
    return (tally_factor){fraction | UINT64_C(1) << 52, biased - 1075, negative};
}

/* ±Σ words[i] × 2^(64 × (low + i)). Once inlined, `count` is a constant and the loops unroll. */
typedef struct tally_term {
    uint64_t words[4];
    int low;
    int count;
    bool negative;
} tally_term;

TALLY_INLINE tally_term tally_term_from(uint64_t first, uint64_t second, uint64_t third, int count,
                                        int exponent, bool negative) {
    /* One multiplication shifts a word into two, for less than the shifts would cost. */
    uint64_t scale = UINT64_C(1) << (exponent & 63);
    __asm__("" : "+r"(scale)); /* Or the compiler turns them back into shifts. */
    tally_u128 a = (tally_u128)first * scale;
    tally_u128 b = (tally_u128)second * scale;
    tally_u128 c = (tally_u128)third * scale;
    return (tally_term){{(uint64_t)a, (uint64_t)(a >> 64) | (uint64_t)b,
                         (uint64_t)(b >> 64) | (uint64_t)c, (uint64_t)(c >> 64)},
                        exponent >> 6,
                        count + 1,
                        negative};
}

TALLY_INLINE tally_term tally_term_of(tally_factor a) {
    if (__builtin_constant_p(a.exponent) && !a.exponent)
        return (tally_term){{a.magnitude}, 0, 1, a.negative};
    return tally_term_from(a.magnitude, 0, 0, 1, a.exponent, a.negative);
}

/* a × b */
TALLY_INLINE tally_term tally_term_product(tally_factor a, tally_factor b) {
    tally_u128 product = (tally_u128)a.magnitude * b.magnitude;
    return tally_term_from((uint64_t)product, (uint64_t)(product >> 64), 0, 2,
                           a.exponent + b.exponent, a.negative != b.negative);
}

/* weight × a², for a weight that is not negative. */
TALLY_INLINE tally_term tally_term_square(tally_factor weight, tally_factor a) {
    tally_u128 product = (tally_u128)weight.magnitude * a.magnitude;
    tally_u128 lower = (tally_u128)(uint64_t)product * a.magnitude;
    tally_u128 upper =
        (tally_u128)(uint64_t)(product >> 64) * a.magnitude + (uint64_t)(lower >> 64);
    return tally_term_from((uint64_t)lower, (uint64_t)upper, (uint64_t)(upper >> 64), 3,
                           weight.exponent + 2 * a.exponent, false);
}

#endif
