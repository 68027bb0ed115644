#include "formats/table/plain_numeral.h"

#include <math.h>

#include "base/bits.h"
#include "base/number.h"

enum { MOST_INT_DIGITS = 18, MOST_DIGITS = 19, MOST_EXPONENT_DIGITS = 3 };

#define ONES (UINT64_MAX / 0xFF)

/* Of a word with a number below 10,000 in each half. */
static uint64_t join_fours(uint64_t fours) { return fours * (1 + (UINT64_C(10000) << 32)) >> 32; }

/* Of a word with a digit's value in each byte: joins neighbours three times. */
static uint64_t join_digits(uint64_t word) {
    uint64_t pairs = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FFU;
    uint64_t fours = (pairs * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFFU;
    return join_fours(fours);
}

/* 10 or more for any other character. */
static uint64_t digit_of(char character) { return (uint8_t)character - (uint64_t)'0'; }

/* Appends the digits at `at` to `*number`, modulo 2^64, and returns their end. */
static inline const char *take_few_digits(const char *at, const char *end, uint64_t *number) {
    for (uint64_t digit; at < end && (digit = digit_of(*at)) < 10; at++)
        *number = *number * 10 + digit;
    return at;
}

/* Takes one digit or none, with no branch on which. */
static inline const char *take_any_digit(const char *at, const char *end, uint64_t *number) {
    uint64_t digit = at < end ? digit_of(*at) : 10, count = digit < 10;
    *number += (*number * 9 + digit) & -count;
    return at + count;
}

/* Sixteen bytes, in lanes of each size. */
typedef uint8_t lanes8 __attribute__((vector_size(16)));
typedef uint16_t lanes16 __attribute__((vector_size(16)));
typedef uint32_t lanes32 __attribute__((vector_size(16)));
typedef uint64_t lanes64 __attribute__((vector_size(16)));

/* False if there are fewer. Most doubles that are written in full have 16 or 17 after the point. */
static inline bool take_sixteen_digits(const char *at, uint64_t *number) {
    lanes8 digits;
    memcpy(&digits, at, sizeof digits);
    digits -= '0';
    lanes64 others = (lanes64)(digits > 9);
    if (others[0] | others[1])
        return false;
    lanes16 pairs = (lanes16)digits * (1 + (10 << 8)) >> 8;
    lanes32 weighted = (lanes32)(pairs * (lanes16){100, 1, 100, 1, 100, 1, 100, 1});
    lanes64 fours = (lanes64)((weighted + (weighted << 16)) >> 16);
    *number = (*number * 100000000 + join_fours(fours[0])) * 100000000 + join_fours(fours[1]);
    return true;
}

/* As take_few_digits, with no branch on each digit, since their count is hard to predict. */
static inline const char *take_many_digits(const char *at, const char *end, uint64_t *number) {
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    if (end - at >= 16 && take_sixteen_digits(at, number))
        return take_few_digits(take_any_digit(at + 16, end, number), end, number);
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        word ^= ONES * '0';
        uint64_t others = (word | (word + ONES * (0x80 - 10))) & ONES * 0x80;
        if (others) {
            unsigned count = (unsigned)__builtin_ctzll(others) / 8;
            *number = *number * tens[count] + join_digits(word << 8 << (56 - 8 * count));
            return at + count;
        }
        *number = *number * 100000000 + join_digits(word);
    }
    return take_few_digits(at, end, number);
}

/* `at` is just after the "e". NULL if there are no digits, or too many. */
static const char *take_exponent(const char *at, const char *end, int64_t *exponent) {
    bool negative = at < end && *at == '-';
    at += negative || (at < end && *at == '+');
    uint64_t size = 0;
    const char *after = take_few_digits(at, end, &size);
    if (after == at || after - at > MOST_EXPONENT_DIGITS)
        return NULL;
    *exponent += negative ? -(int64_t)size : (int64_t)size;
    return after;
}

/* Of a mantissa with a point. Zeros before the first other digit do not count. */
static bool has_too_many_digits(const char *first, const char *point, const char *end) {
    while (end - first - (first <= point) > MOST_DIGITS && (*first == '0' || first == point))
        first++;
    return end - first - (first <= point) > MOST_DIGITS;
}

static inline __attribute__((always_inline)) size_t scan(tally_text text, tally_numeral *numeral) {
    const char *end = text.at + text.length;
    bool negative = text.length && *text.at == '-';
    uint64_t digits = 0;
    const char *first = text.at + negative, *point = take_few_digits(first, end, &digits);
    if (point == first || point - first > MOST_INT_DIGITS)
        return 0;
    numeral->kind = TALLY_NUMERAL_DIGITS;
    numeral->shows = numeral->doubtful = 0;
    numeral->percent = false;

    const char *at = point;
    int64_t exponent = 0;
    if (at < end && *at == '.') {
        at = take_many_digits(point + 1, end, &digits);
        exponent = point + 1 - at;
        numeral->shows = TALLY_DECIMAL_POINT;
        if (has_too_many_digits(first, point, at))
            return 0;
    }
    if (at < end && *at == 'e') {
        if (!(at = take_exponent(at + 1, end, &exponent)))
            return 0;
    } else if (at == point || (exponent == -3 && point - first <= 3 && *first != '0')) {
        tally_value whole = tally_int(negative ? -(int64_t)digits : (int64_t)digits);
        if (at == point) {
            numeral->value = whole;
            return (size_t)(at - text.at);
        }
        numeral->shows = 0;
        numeral->doubtful = TALLY_DECIMAL_POINT;
        numeral->grouped = whole;
    }
    double size = tally_scale_decimal(digits, exponent);
    numeral->value = tally_float(tally_double_of(tally_bits_of(size) | (uint64_t)negative << 63));
    return isnan(size) ? 0 : (size_t)(at - text.at);
}

size_t tally_scan_plain(tally_text text, tally_numeral *numeral) { return scan(text, numeral); }

size_t tally_take_plain_cells(tally_text *rest, char separator, tally_cell *cells, size_t most) {
    const char *at = rest->at, *taken = at, *end = at + rest->length;
    tally_cell *cell = cells;
    while (cell < cells + most) {
        size_t length = scan((tally_text){at, (size_t)(end - at)}, &cell->numeral);
        if (!length || (at + length < end && at[length] != separator))
            break;
        cell->text = (tally_text){at, length};
        cell->form = TALLY_CELL_TEXT;
        cell->is_scanned = true;
        cell++;
        taken = at + length;
        if (taken == end)
            break;
        at = taken + 1;
    }
    *rest = (tally_text){taken, (size_t)(end - taken)};
    return (size_t)(cell - cells);
}
