#include "reduce/sum.h"

#include <stdlib.h>

/* Words from 2^-256 to 2^192 hold what training usually logs, and its squares. */
enum { USUAL_LOW = -4 };

void tally_sum_init(tally_sum *sum, uint64_t *wide) {
    *sum = (tally_sum){.low = USUAL_LOW, .count = TALLY_NEAR_WORDS, .wide = wide};
}

void tally_sum_free(tally_sum *sum) { free(sum->wide); }

void tally_sum_clear(tally_sum *sum) {
    if (sum->count != TALLY_NEAR_WORDS)
        sum->low = USUAL_LOW;
    sum->count = TALLY_NEAR_WORDS;
    memset(sum->near, 0, sizeof sum->near);
}

void tally_sum_read(const tally_sum *sum, tally_big *number) {
    const uint64_t *words = sum->count == TALLY_NEAR_WORDS ? sum->near : sum->wide;
    int first = 0;
    while (first < sum->count && !words[first])
        first++;
    if (first == sum->count) {
        number->low = number->count = 0;
        number->negative = false;
        return;
    }
    int end = sum->count;
    number->negative = words[end - 1] >> 63;
    uint64_t flip = 0 - (uint64_t)number->negative;
    while (end > first + 1 && words[end - 1] == flip)
        end--;
    number->low = sum->low + first;
    number->count = end - first;
    /* The 1 that follows the complement stops in the first word that is not 0. */
    number->words[0] = (words[first] ^ flip) + number->negative;
    for (int i = 1; i < number->count; i++)
        number->words[i] = words[first + i] ^ flip;
}

bool tally_sum_make_room(tally_sum *sum, int low, int count) {
    if (sum->count == TALLY_RANGE_WORDS)
        return true;
    tally_big held;
    tally_sum_read(sum, &held);
    int end = low + count;
    if (held.count) {
        low = held.low < low ? held.low : low;
        end = held.low + held.count > end ? held.low + held.count : end;
    }
    int spare = TALLY_NEAR_WORDS - 1 - (end - low);
    low -= spare / 2;
    if (spare >= 0 && low >= TALLY_LOWEST_WORD &&
        low + TALLY_NEAR_WORDS <= TALLY_LOWEST_WORD + TALLY_RANGE_WORDS) {
        memset(sum->near, 0, sizeof sum->near);
        sum->low = low;
    } else {
        if (!sum->wide)
            sum->wide = malloc(TALLY_RANGE_WORDS * sizeof *sum->wide);
        if (!sum->wide)
            return false;
        memset(sum->wide, 0, TALLY_RANGE_WORDS * sizeof *sum->wide);
        sum->low = TALLY_LOWEST_WORD;
        sum->count = TALLY_RANGE_WORDS;
    }
    if (held.count)
        tally_sum_add_words(sum, held.words, held.low, held.count, held.negative);
    return true;
}

void tally_sum_carry(tally_sum *sum, int index, bool negative) {
    uint64_t *words = sum->count == TALLY_NEAR_WORDS ? sum->near : sum->wide;
    for (; index < sum->count; index++)
        if (negative ? words[index]-- : ++words[index])
            return;
}

void tally_sum_add_factor(tally_sum *sum, tally_factor factor) {
    tally_term term = tally_term_of(factor);
    if (tally_sum_reserve_term(sum, term))
        tally_sum_add_term(sum, term);
}
