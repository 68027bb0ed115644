/* An exact sum: a fixed-point integer in two's complement.
 *
 * Eight words that slide along the exponent range serve while the terms are of like size. When
 * they are far apart, the sum spills to an accumulator of the full range (Kulisch's). Adding takes
 * two calls, reserve and add, so that a caller can change several sums or none. */
#ifndef TALLY_REDUCE_SUM_H
#define TALLY_REDUCE_SUM_H

#include "reduce/big.h"

enum { TALLY_NEAR_WORDS = 8 };

/* No term reaches the top word, which leaves room for the carries of 2^63 of them. */
typedef struct tally_sum {
    int low;        /* The position of the first word. */
    int count;      /* TALLY_NEAR_WORDS, or TALLY_RANGE_WORDS once spilled. */
    uint64_t *wide; /* NULL until the first spill, then kept. */
    uint64_t near[TALLY_NEAR_WORDS];
} tally_sum;

/* With `wide`, TALLY_RANGE_WORDS words of the caller's, the sum never allocates and is not freed.
 */
void tally_sum_init(tally_sum *sum, uint64_t *wide);
void tally_sum_free(tally_sum *sum);
void tally_sum_clear(tally_sum *sum);
void tally_sum_read(const tally_sum *sum, tally_big *number);

/* The slow halves of the functions below. */
bool tally_sum_make_room(tally_sum *sum, int low, int count);
void tally_sum_carry(tally_sum *sum, int index, bool negative);

TALLY_INLINE bool tally_sum_has_room(const tally_sum *sum, int low, int count) {
    return low >= sum->low && low + count < sum->low + sum->count;
}

/* Makes room for one term of `count` words from position `low`. False if memory is short. */
TALLY_INLINE bool tally_sum_reserve(tally_sum *sum, int low, int count) {
    return __builtin_expect(tally_sum_has_room(sum, low, count), 1) ||
           tally_sum_make_room(sum, low, count);
}

/* A negative term goes in as its complement plus one, so that its sign costs no branch. */
TALLY_INLINE void tally_sum_add_words(tally_sum *sum, const uint64_t *words, int low, int count,
                                      bool negative) {
    int index = low - sum->low;
    uint64_t *target = (sum->count == TALLY_NEAR_WORDS ? sum->near : sum->wide) + index;
    uint64_t flip = 0 - (uint64_t)negative;
    uint64_t carry = negative;
    for (int i = 0; i < count; i++) {
        uint64_t word;
        uint64_t overflow = __builtin_add_overflow(target[i], words[i] ^ flip, &word);
        carry = overflow + __builtin_add_overflow(word, carry, &word);
        target[i] = word;
    }
    if (__builtin_expect(carry != negative, 0))
        tally_sum_carry(sum, index + count, negative);
}

TALLY_INLINE bool tally_sum_reserve_term(tally_sum *sum, tally_term term) {
    return tally_sum_reserve(sum, term.low, term.count);
}

TALLY_INLINE void tally_sum_add_term(tally_sum *sum, tally_term term) {
    tally_sum_add_words(sum, term.words, term.low, term.count, term.negative);
}

/* Both steps, for a sum that was given its `wide` words and so cannot fail. */
void tally_sum_add_factor(tally_sum *sum, tally_factor factor);

#endif
