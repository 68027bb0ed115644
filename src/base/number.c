/* The shortest decimal of a double is found by Giulietti's method ("The Schubfach way to render
 * doubles"): scale the interval that rounds to the double by a power of ten, so that it holds at
 * least one integer and at most one multiple of ten, and choose among those. */
#include "base/number.h"

#include <math.h>

#include "base/bits.h"

typedef unsigned __int128 uint128;

typedef struct wide {
    uint64_t high, low;
} wide;

enum { LEAST_POWER = -292, MOST_SCALED_POWER = 288, FRACTION_BITS = 52, DIGIT_SPACE = 24 };

static const wide powers_of_ten[] = {
#include "base/powers_of_ten.inc"
};

/* digits * 10^exponent */
typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

/* power * factor / 2^128, with the last bit set if that is not a whole number. The paper proves
 * that a product which is not whole lies further from one than the table's rounding moves it. */
static uint64_t scale(wide power, uint64_t factor) {
    uint128 product = (uint128)power.high * factor + ((uint128)power.low * factor >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* `number` is finite and above 0. */
static decimal shortest_decimal(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    uint64_t fraction = bits & ((UINT64_C(1) << FRACTION_BITS) - 1);
    int biased = (int)(bits >> FRACTION_BITS);
    uint64_t significand = biased ? fraction | UINT64_C(1) << FRACTION_BITS : fraction;
    int binary_exponent = (biased ? biased : 1) - 1075;

    /* Below a power of two, doubles lie half as far apart. The constants are log10(2), log10(4/3)
     * and log2(10) in fixed point, which give the exact floor for every exponent of a double. */
    bool narrow_below = !fraction && biased > 1;
    int exponent = (binary_exponent * 1262611 - (narrow_below ? 524031 : 0)) >> 22;
    int shift = binary_exponent + ((-exponent * 1741647) >> 19) + 1;
    wide power = powers_of_ten[-exponent - LEAST_POWER];

    /* In quarters. An odd significand loses ties, so the ends of its interval are left out. */
    uint64_t odd = significand & 1;
    uint64_t least = scale(power, (4 * significand - 2 + narrow_below) << shift) + odd;
    uint64_t exact = scale(power, 4 * significand << shift);
    uint64_t most = scale(power, (4 * significand + 2) << shift) - odd;

    uint64_t units = exact / 4, tens = units / 10;
    bool below_fits = least <= 40 * tens, above_fits = 40 * tens + 40 <= most;
    if (tens && below_fits != above_fits)
        return (decimal){tens + above_fits, exponent + 1};
    below_fits = least <= 4 * units;
    above_fits = 4 * units + 4 <= most;
    bool above_is_nearer = exact + (units & 1) > 4 * units + 2;
    return (decimal){units + (below_fits != above_fits ? above_fits : above_is_nearer), exponent};
}

/* As Lemire does ("Number parsing at a gigabyte per second"). The table's rounding and the bits
 * that are dropped move the product by less than 1, which matters only if it is exactly half-way.
 */
double tally_scale_decimal(uint64_t digits, int64_t exponent) {
    if (!digits || exponent < LEAST_POWER || exponent > MOST_SCALED_POWER)
        return digits ? NAN : 0;
    wide power = powers_of_ten[exponent - LEAST_POWER];
    int shift = __builtin_clzll(digits);
    digits <<= shift;
    uint128 product = (uint128)power.high * digits + ((uint128)power.low * digits >> 64);
    uint64_t high = (uint64_t)(product >> 64);
    int spare =
        9 + (int)(high >> 63); /* Below the 53 bits that are kept and the one that rounds. */
    uint64_t halves = high >> spare;
    if (!((uint64_t)product | (high << (63 - spare) ^ UINT64_C(1) << 63)))
        return NAN;
    /* The leading bit adds 1 to the biased exponent, and a carry from rounding one more. */
    int biased = (((int)exponent * 1741647) >> 19) + spare - shift + 1076;
    return tally_double_of(((uint64_t)biased << FRACTION_BITS) + (halves + 1) / 2);
}

/* Splits a number below 10^8 into halves three times, with each part in a lane of one word. */
static void write_eight_digits(char *at, uint64_t number) {
    uint64_t fours = number / 10000 | number % 10000 << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007FU;
    uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000FU;
    uint64_t digits = (tens | (pairs - 10 * tens) << 8) | 0x3030303030303030U;
    memcpy(at, &digits, sizeof digits);
}

/* Writes `number` so that it ends at `end`, and returns its first digit. */
static const char *write_digits(char *end, uint64_t number) {
    char *first = end;
    do {
        first -= 8;
        write_eight_digits(first, number % 100000000);
        number /= 100000000;
    } while (number);
    uint64_t leading;
    memcpy(&leading, first, sizeof leading);
    return first + __builtin_ctzll((leading ^ 0x3030303030303030U) | UINT64_C(1) << 56) / 8;
}

static char *copy(char *at, const char *text, int count) {
    memcpy(at, text, (size_t)count);
    return at + count;
}

char *tally_write_int(char *at, int64_t number) {
    char space[2 * DIGIT_SPACE] = {0}, *end = space + DIGIT_SPACE;
    *at = '-';
    at += number < 0;
    const char *first = write_digits(end, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
    memcpy(at, first, DIGIT_SPACE);
    return at + (end - first);
}

static char *write_scientific(char *at, const char *digits, int count, int exponent) {
    *at++ = digits[0];
    if (count > 1) {
        *at++ = '.';
        at = copy(at, digits + 1, count - 1);
    }
    *at++ = 'e';
    *at++ = exponent < 0 ? '-' : '+';
    exponent = exponent < 0 ? -exponent : exponent;
    if (exponent >= 100)
        *at++ = (char)('0' + exponent / 100);
    *at++ = (char)('0' + exponent / 10 % 10);
    *at++ = (char)('0' + exponent % 10);
    return at;
}

/* `point` digits stand before the decimal point: from -3 to 16. */
static char *write_positional(char *at, const char *digits, int count, int point) {
    if (point <= 0) {
        copy(at, "0.000", 5);
        return copy(at + 2 - point, digits, count);
    }
    if (point >= count) {
        memset(at, '0', 16);
        copy(at, digits, count);
        return copy(at + point, ".0", 2);
    }
    at = copy(at, digits, point);
    *at++ = '.';
    return copy(at, digits + point, count - point);
}

char *tally_write_double(char *at, double number) {
    if (isnan(number))
        return copy(at, "nan", 3);
    *at = '-';
    at += signbit(number) != 0;
    if (isinf(number) || number == 0)
        return copy(at, number == 0 ? "0.0" : "inf", 3);

    decimal shortest = shortest_decimal(fabs(number));
    char space[DIGIT_SPACE], *end = space + DIGIT_SPACE;
    const char *digits = write_digits(end, shortest.digits);
    int point = (int)(end - digits) + shortest.exponent;
    while (end[-1] == '0')
        end--;
    int count = (int)(end - digits);
    return point < -3 || point > 16 ? write_scientific(at, digits, count, point - 1)
                                    : write_positional(at, digits, count, point);
}

size_t tally_value_text(tally_value value, char text[TALLY_VALUE_TEXT_SIZE]) {
    char *end = tally_write_value(text, value);
    *end = 0;
    return (size_t)(end - text);
}
