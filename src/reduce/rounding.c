#include "reduce/rounding.h"

#include <math.h>

/* The first 128 bits of a number other than zero: it is bits × 2^exponent, and more if `inexact`.
 */
typedef struct leading {
    tally_u128 bits;
    int exponent;
    bool inexact;
} leading;

/* The upper word of high:low × 2^shift, for a shift from 0 to 63. */
TALLY_INLINE uint64_t shift_in(uint64_t high, uint64_t low, unsigned shift) {
    return high << shift | low >> 1 >> (63 - shift);
}

TALLY_INLINE leading leading_bits(const tally_big *number) {
    int count = number->count;
    uint64_t first = number->words[count - 1];
    uint64_t second = count > 1 ? number->words[count - 2] : 0;
    uint64_t third = count > 2 ? number->words[count - 3] : 0;
    int shift = __builtin_clzll(first);
    return (leading){(tally_u128)shift_in(first, second, shift) << 64 |
                         shift_in(second, third, shift),
                     64 * (number->low + count - 2) - shift, count > 3 || third << shift != 0};
}

/* Rounds ±magnitude × 2^exponent, whose magnitude is not 0. `inexact` says that the true magnitude
 * lies strictly between this one, of 56 bits or more, and the next. */
static double round_factor(tally_factor number, bool inexact) {
    int shift = __builtin_clzll(number.magnitude);
    uint64_t magnitude = number.magnitude << shift | inexact;
    int top = number.exponent - shift + 63;
    uint64_t sign = number.negative ? TALLY_SIGN_BIT : 0;
    if (top > 1023)
        return tally_double_of(sign | TALLY_INFINITY_BITS);
    if (top < -1075)
        return 0;
    int dropped = top < -1022 ? 11 - 1022 - top : 11;
    uint64_t kept = magnitude >> (dropped - 1) >> 1;
    uint64_t rest = magnitude << (64 - dropped);
    kept += rest > TALLY_SIGN_BIT - (kept & 1);
    /* The leading bit, and any carry out of it, count towards the exponent field. */
    uint64_t bits = (top < -1022 ? 0 : (uint64_t)(top + 1022) << 52) + kept;
    return bits ? tally_double_of(sign | bits) : 0;
}

double tally_round_factor(tally_factor number) {
    return number.magnitude ? round_factor(number, false) : 0;
}

bool tally_big_to_int(const tally_big *number, int64_t *result) {
    uint64_t magnitude = number->count ? number->words[0] : 0;
    if (number->count > 1 || number->low || magnitude > (uint64_t)INT64_MAX + number->negative)
        return false;
    *result = (int64_t)(number->negative ? 0 - magnitude : magnitude);
    return true;
}

double tally_round(const tally_big *number) {
    if (!number->count)
        return 0;
    leading top = leading_bits(number);
    return round_factor(
        (tally_factor){(uint64_t)(top.bits >> 64), top.exponent + 64, number->negative},
        top.inexact || (uint64_t)top.bits != 0);
}

double tally_round_quotient(const tally_big *dividend, const tally_big *divisor) {
    if (!dividend->count)
        return 0;
    /* 126 bits over 64 give a quotient q between 2^61 and 2^63. Cutting the divisor short raises it
     * by less than 1, so the true quotient lies strictly between q - 1 and q + 1. */
    leading above = leading_bits(dividend);
    leading below = leading_bits(divisor);
    uint64_t short_divisor = (uint64_t)(below.bits >> 64);
    tally_factor quotient = {(uint64_t)((above.bits >> 2) / short_divisor),
                             above.exponent + 2 - below.exponent - 64, dividend->negative};
    if (!below.inexact && !(uint64_t)below.bits) {
        tally_u128 back = (tally_u128)quotient.magnitude * short_divisor << 2;
        return round_factor(quotient, above.inexact || back != above.bits);
    }
    /* Rounding changes only at multiples of 2^8, so elsewhere the side of q does not matter. */
    if (quotient.magnitude & 0xFF)
        return round_factor(quotient, true);
    tally_big estimate;
    tally_big product;
    tally_big_set(&estimate, quotient);
    tally_big_multiply(&product, &estimate, divisor);
    int excess = tally_big_compare(&product, dividend);
    quotient.magnitude -= excess > 0;
    return round_factor(quotient, excess != 0);
}

/* ⌊√number⌋, for a number from 2^124 and below 2^126. */
static uint64_t integer_root(tally_u128 number) {
    /* One Newton step from 52 good bits ends at the root or one above it. */
    uint64_t guess = (uint64_t)(sqrt((double)(uint64_t)(number >> 64)) * 0x1p32);
    uint64_t root = (uint64_t)((guess + number / guess) / 2);
    return root - ((tally_u128)root * root > number);
}

double tally_round_root_quotient(const tally_big *radicand, const tally_big *divisor) {
    if (!radicand->count)
        return 0;
    /* The root, the divisor and the quotient are each cut at 61 bits or more. */
    leading above = leading_bits(radicand);
    leading below = leading_bits(divisor);
    int shift = 2 + (above.exponent & 1);
    tally_u128 root = integer_root(above.bits >> shift);
    tally_factor quotient = {(uint64_t)((root << 64) / (uint64_t)(below.bits >> 64)),
                             (above.exponent + shift) / 2 - below.exponent - 128, false};
    return round_factor(quotient, false);
}
