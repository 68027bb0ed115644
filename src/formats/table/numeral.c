#include "formats/table/numeral.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>

#include "base/number.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MINUS_SIGN "\xE2\x88\x92"

/* Past 767 significant digits, all that matters to a double is whether any more are not 0. */
enum { SIGNIFICANT_DIGITS = 780, EXPONENT_LIMIT = 1000000000 };

enum { SAFE_DIGITS = 19 }; /* So many always fit in 64 bits. */

/* How a number is written in digits. */
typedef struct spelling {
    bool negative;
    bool is_float;
    bool percent;
    unsigned shows, doubtful; /* As in a numeral. */
    tally_text mantissa;      /* Digits and separators. */
    int64_t fraction_digits;
    int64_t exponent;
} spelling;

/* ---- Words ---- */

static bool is_among(tally_text text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (tally_text_is(text, words[i]))
            return true;
    return false;
}

/* With the payloads and the padding of C libraries: nan(ind), 1.#QNAN0, 1.#IND00. */
static bool is_nan_word(tally_text text) {
    static const char *const words[] = {"nan", "qnan", "snan", "nanq", "nans", ".nan", "#num!"};
    if (is_among(text, words, COUNT(words)))
        return true;
    if (tally_text_take(&text, "nan("))
        return text.length && text.at[text.length - 1] == ')';
    return tally_text_take(&text, "1.#qnan") || tally_text_take(&text, "1.#snan") ||
           tally_text_take(&text, "1.#ind");
}

static void scan_word(tally_text text, bool negative, tally_numeral *numeral) {
    static const char *const infinities[] = {"inf", "infinity", ".inf", "\xE2\x88\x9E"};
    static const char *const missing[] = {"na",      "n/a",     "n.a.", "#n/a",    "#na",
                                          "<na>",    "nil",     "null", "none",    "missing",
                                          "#div/0!", "#value!", "\\n",  "#n/a n/a"};
    *numeral = (tally_numeral){.kind = TALLY_NUMERAL_WORD, .value = tally_float(NAN)};
    if (is_nan_word(text))
        return;
    if (is_among(text, missing, COUNT(missing)))
        numeral->kind = TALLY_NUMERAL_MISSING;
    else if (tally_text_is(text, "true") || tally_text_is(text, "false"))
        numeral->value = tally_int(text.length == strlen("true"));
    else if (is_among(text, infinities, COUNT(infinities)) || tally_text_take(&text, "1.#inf"))
        numeral->value = tally_float(negative ? -INFINITY : INFINITY);
    else
        numeral->kind = TALLY_NUMERAL_TEXT;
}

/* ---- Digits ---- */

static size_t take_digits(tally_text *text) {
    size_t count = 0;
    while (count < text->length && tally_is_digit(text->at[count]))
        count++;
    tally_text_drop(text, count);
    return count;
}

/* A point, a comma, or ' ' for any other separator of thousands that a digit follows; else 0. */
static char take_separator(tally_text *text) {
    static const char *const others[] = {
        " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x99", "\xA0"};
    if (!text->length)
        return 0;
    char first = *text->at;
    if (first == '.' || first == ',') {
        tally_text_drop(text, 1);
        return first;
    }
    for (size_t i = 0; i < COUNT(others); i++) {
        tally_text rest = *text;
        if (tally_text_take(&rest, others[i]) && rest.length && tally_is_digit(*rest.at)) {
            *text = rest;
            return ' ';
        }
    }
    return 0;
}

static unsigned mark_of(char separator) {
    return separator == '.' ? TALLY_DECIMAL_POINT : separator == ',' ? TALLY_DECIMAL_COMMA : 0;
}

/* After a first group of digits and its separator. Between commas, inner groups may have two
 * digits, as in India. */
static bool scan_groups(tally_text *text, char first, size_t digits, char next, spelling *number) {
    for (; next == first; next = take_separator(text)) {
        if (digits != 3 && !(digits == 2 && first == ','))
            return false;
        digits = take_digits(text);
    }
    if (digits != 3 || next == ' ')
        return false;
    number->shows = next ? mark_of(next) : first == ' ' ? 0 : mark_of(first == '.' ? ',' : '.');
    number->is_float = next;
    number->fraction_digits = next ? (int64_t)take_digits(text) : 0;
    return true;
}

static bool scan_mantissa(tally_text *text, spelling *number) {
    const char *start = text->at;
    size_t leading = take_digits(text);
    char first = take_separator(text);
    if (!first)
        return leading;
    size_t digits = take_digits(text);
    char next = take_separator(text);
    bool may_be_grouped = leading >= 1 && leading <= 3 && *start != '0';
    if (next || first == ' ')
        return may_be_grouped && scan_groups(text, first, digits, next, number);
    number->is_float = true;
    number->fraction_digits = (int64_t)digits;
    *(may_be_grouped && digits == 3 ? &number->doubtful : &number->shows) = mark_of(first);
    return leading + digits;
}

static bool take_sign(tally_text *text) {
    if (!text->length || tally_is_digit(*text->at) || tally_text_take(text, "+"))
        return false;
    return tally_text_take(text, "-") || tally_text_take(text, MINUS_SIGN);
}

static bool scan_exponent(tally_text *text, spelling *number) {
    bool negative = take_sign(text);
    const char *digit = text->at;
    size_t count = take_digits(text);
    for (; digit < text->at && number->exponent < EXPONENT_LIMIT; digit++)
        number->exponent = number->exponent * 10 + (*digit - '0');
    number->exponent *= negative ? -1 : 1;
    number->is_float = true;
    number->shows |= number->doubtful;
    number->doubtful = 0;
    return count;
}

/* Such as 192.168.100.200, which must not make thousands of the 1.234 in another column. */
static bool may_be_address(tally_text mantissa) {
    char text[INET_ADDRSTRLEN];
    struct in_addr address;
    if (mantissa.length >= sizeof text)
        return false;
    memcpy(text, mantissa.at, mantissa.length);
    text[mantissa.length] = 0;
    return inet_pton(AF_INET, text, &address) == 1;
}

static bool scan_digits(tally_text text, spelling *number) {
    number->mantissa.at = text.at;
    if (!scan_mantissa(&text, number))
        return false;
    number->mantissa.length = (size_t)(text.at - number->mantissa.at);
    if (number->shows && !number->is_float && may_be_address(number->mantissa))
        number->shows = 0;
    if (!text.length)
        return true;
    if (tally_text_take(&text, "e") && !scan_exponent(&text, number))
        return false;
    number->percent = tally_text_is(tally_text_trim(text), "%");
    return number->percent || !text.length;
}

/* ---- Values ---- */

/* By strtod, from digits and an exponent alone, so that the locale's decimal mark plays no part. */
static double nearest_double(tally_text mantissa, int64_t exponent) {
    char text[SIGNIFICANT_DIGITS + 2 + TALLY_VALUE_TEXT_SIZE];
    size_t count = 0;
    bool more = false;
    for (size_t i = 0; i < mantissa.length; i++) {
        char digit = mantissa.at[i];
        if (!tally_is_digit(digit) || (digit == '0' && !count))
            continue;
        if (count < SIGNIFICANT_DIGITS) {
            text[count++] = digit;
        } else {
            more = more || digit != '0';
            exponent++;
        }
    }
    text[count++] = more ? '1' : '0';
    text[count++] = 'e';
    *tally_write_int(text + count, exponent - 1) = 0;
    return strtod(text, NULL);
}

/* False if they may be too many for 64 bits. */
static bool read_digits(tally_text mantissa, uint64_t *whole) {
    size_t significant = 0;
    for (size_t i = 0; i < mantissa.length; i++) {
        if (!tally_is_digit(mantissa.at[i]))
            continue;
        significant += significant || mantissa.at[i] != '0';
        *whole = *whole * 10 + (uint64_t)(mantissa.at[i] - '0');
    }
    return significant <= SAFE_DIGITS;
}

static tally_value value_of(const spelling *number, bool grouped) {
    uint64_t whole = 0;
    bool fits = read_digits(number->mantissa, &whole);
    if ((grouped || !number->is_float) && !number->percent && fits &&
        whole <= (uint64_t)INT64_MAX + number->negative)
        return tally_int((int64_t)(number->negative ? 0 - whole : whole));
    int64_t exponent =
        number->exponent - (grouped ? 0 : number->fraction_digits) - (number->percent ? 2 : 0);
    double size = fits ? tally_scale_decimal(whole, exponent) : NAN;
    if (isnan(size))
        size = nearest_double(number->mantissa, exponent);
    return tally_float(number->negative ? -size : size);
}

/* ---- Any spelling ---- */

static void scan_bare(tally_text text, tally_numeral *numeral) {
    spelling number = {.negative = take_sign(&text)};
    if (!scan_digits(text, &number)) {
        scan_word(text, number.negative, numeral);
        return;
    }
    *numeral = (tally_numeral){.kind = TALLY_NUMERAL_DIGITS,
                               .shows = number.shows,
                               .doubtful = number.doubtful,
                               .percent = number.percent,
                               .value = value_of(&number, false)};
    if (number.doubtful)
        numeral->grouped = value_of(&number, true);
}

/* What str() makes of a tensor or a numpy scalar, and what keeps a spreadsheet's cell as text:
 * tensor(0.5, device='cuda:0'), np.float32(0.5), [0.5], '0.5 and ="0.5". */
static bool unwrap(tally_text *text) {
    if (tally_text_take(text, "'"))
        return true;
    if (text->length < 3)
        return false;
    char last = text->at[--text->length];
    if (last == '"' || last == ']')
        return tally_text_take(text, last == '"' ? "=\"" : "[");
    bool is_call = tally_text_take(text, "tensor") || tally_text_take(text, "array") ||
                   tally_text_take(text, "np.float") || tally_text_take(text, "np.int");
    take_digits(text);
    if (last != ')' || !is_call || !tally_text_take(text, "("))
        return false;
    bool is_list = tally_text_take(text, "[");
    const char *end = memchr(text->at, is_list ? ']' : ',', text->length);
    text->length = end ? (size_t)(end - text->at) : text->length;
    return true;
}

void tally_scan_numeral(tally_text text, tally_numeral *numeral) {
    scan_bare(text, numeral);
    if (numeral->kind != TALLY_NUMERAL_TEXT)
        return;
    bool in_brackets = text.length && text.at[text.length - 1] != '"' && *text.at != '\'';
    if (!unwrap(&text) || (in_brackets && memchr(text.at, ',', text.length)))
        return;
    scan_bare(tally_text_trim(text), numeral);
    if (in_brackets)
        numeral->doubtful = 0;
}
