#include "reduce/sum.h"

#include <stdlib.h>

void tally_sum_init(tally_sum *sum, uint64_t *wide) {
    sum->low = TALLY_USUAL_LOW;
    sum->wide = wide;
    tally_sum_clear(sum);
}

void tally_sum_free(tally_sum *sum) { free(sum->wide); }

void tally_sum_read(const tally_sum *sum, tally_big *number) {
    bool spilled = sum->low == TALLY_SPILLED;
    const uint64_t *words = spilled ? sum->wide : sum->near;
    int end = spilled ? TALLY_RANGE_WORDS : TALLY_NEAR_WORDS;
    int first = 0;
    while (first < end && !words[first])
        first++;
    if (first == end) {
        number->low = number->count = 0;
        number->negative = false;
        return;
    }
    number->negative = words[end - 1] >> 63;
    uint64_t flip = 0 - (uint64_t)number->negative;
    while (end > first + 1 && words[end - 1] == flip)
        end--;
    number->low = (spilled ? TALLY_LOWEST_WORD : sum->low) + first;
    number->count = end - first;
    /* The 1 that follows the complement stops in the first word that is not 0. */
    number->words[0] = (words[first] ^ flip) + number->negative;
    for (int i = 1; i < number->count; i++)
        number->words[i] = words[first + i] ^ flip;
}

bool tally_sum_reserve(tally_sum *sum, int low, int count) {
    if (sum->low == TALLY_SPILLED || tally_sum_is_near(sum, low, count))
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
        sum->low = TALLY_SPILLED;
    }
    if (held.count)
        tally_sum_add(sum, held.words, held.low, held.count, held.negative);
    return true;
}

void tally_sum_add(tally_sum *sum, const uint64_t *words, int low, int count, bool negative) {
    if (sum->low == TALLY_SPILLED)
        tally_add_words(sum->wide + (low - TALLY_LOWEST_WORD), sum->wide + TALLY_RANGE_WORDS, words,
                        count, negative);
    else
        tally_sum_add_near(sum, words, low, count, negative);
}

void tally_sum_add_term(tally_sum *sum, tally_term term) {
    if (tally_sum_reserve(sum, term.low, term.count))
        tally_sum_add(sum, term.words, term.low, term.count, term.negative);
}
