#include "reduce/quantiles.h"

#include <stdlib.h>

#include "reduce/term.h"

typedef struct quantile {
    const char *text;
    size_t length;
    size_t point;   /* Where the whole part ends. */
    unsigned whole; /* Any number above 100 stands for all of them. */
} quantile;

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

static quantile quantile_of(const char *text, size_t length) {
    quantile parsed = {text, length, 1, 0};
    for (; parsed.point < length && is_digit(text[parsed.point]); parsed.point++)
        if (parsed.whole <= 100)
            parsed.whole = parsed.whole * 10 + (unsigned)(text[parsed.point] - '0');
    return parsed;
}

bool tally_is_quantile(const char *text, size_t length) {
    quantile parsed = quantile_of(text, length);
    if (parsed.point == 1 || text[0] != 'p' || parsed.whole > 100)
        return false;
    for (size_t i = parsed.point + 1; i < length; i++)
        if (parsed.whole == 100 ? text[i] != '0' : !is_digit(text[i]))
            return false;
    return parsed.point == length || (text[parsed.point] == '.' && parsed.point + 1 < length);
}

/* By value. Two spellings of one value have an order too, so 0 means the same name. */
static int compare(const void *left, const void *right) {
    const quantile *a = left, *b = right;
    if (a->whole != b->whole)
        return a->whole < b->whole ? -1 : 1;
    size_t a_rest = a->length - a->point, b_rest = b->length - b->point;
    int order = memcmp(a->text + a->point, b->text + b->point, a_rest < b_rest ? a_rest : b_rest);
    return order              ? order
           : a_rest != b_rest ? (int)a_rest - (int)b_rest
                              : (int)a->point - (int)b->point;
}

const char *tally_sort_quantiles(const char *list, tally_quantile_list *sorted) {
    quantile all[TALLY_MAX_QUANTILES];
    size_t count = 0;
    for (; list; list = tally_later_quantiles(list)) {
        size_t length = tally_quantile_length(list);
        if (!tally_is_quantile(list, length))
            return "quantiles must be names from p0 to p100 with commas between, as in p50,p99.9";
        if (length > TALLY_MAX_QUANTILE_BYTES)
            return "a quantile's name has over 32 characters; give fewer digits";
        if (count == TALLY_MAX_QUANTILES)
            return "reduce has over 128 quantiles; give fewer, or log a histogram";
        all[count++] = quantile_of(list, length);
    }
    qsort(all, count, sizeof *all, compare);
    char *end = sorted->text;
    for (size_t i = 0; i < count; i++) {
        if (i && !compare(&all[i - 1], &all[i]))
            return "reduce has a quantile twice";
        end = mempcpy(end, all[i].text, all[i].length);
        *end++ = i + 1 < count ? ',' : '\0';
    }
    return NULL;
}

/* ⌈N × count / 100⌉, by long multiplication from N's last digit. */
uint64_t tally_quantile_rank(const char *list, uint64_t count) {
    quantile parsed = quantile_of(list, tally_quantile_length(list));
    tally_u128 carry = 0;
    bool has_fraction = false;
    for (size_t i = parsed.length - 1; i > parsed.point; i--) {
        carry += (tally_u128)count * (unsigned)(list[i] - '0');
        has_fraction |= carry % 10 != 0;
        carry /= 10;
    }
    uint64_t rank =
        (uint64_t)(((tally_u128)count * parsed.whole + carry + has_fraction + 99) / 100);
    return rank ? rank : 1;
}
