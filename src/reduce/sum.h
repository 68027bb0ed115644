/* An exact sum: a fixed-point integer in two's complement.
 *
 * Eight words that slide along the exponent range serve while the terms are of like size. When
 * they are far apart, the sum spills to an accumulator of the full range (Kulisch's). Adding takes
 * two calls, reserve and add, so that a caller can change several sums or none. */
#ifndef TALLY_REDUCE_SUM_H
#define TALLY_REDUCE_SUM_H

#include "reduce/big.h"

enum {
    TALLY_NEAR_WORDS = 8,
    TALLY_USUAL_LOW = -4,   /* 2^-256 to 2^192 holds what training logs, and its squares. */
    TALLY_SPILLED = 1 << 20 /* As a position, it leaves no term room in the near words. */
};

/* No term reaches the top word, which leaves room for the carries of 2^63 of them. */
typedef struct tally_sum {
    int low;        /* The position of the first near word, or TALLY_SPILLED. */
    uint64_t *wide; /* TALLY_RANGE_WORDS words. NULL until the first spill, then kept. */
    uint64_t near[TALLY_NEAR_WORDS];
} tally_sum;

/* With `wide`, TALLY_RANGE_WORDS words of the caller's, the sum never allocates and is not freed.
 */
void tally_sum_init(tally_sum *sum, uint64_t *wide);
void tally_sum_free(tally_sum *sum);
void tally_sum_read(const tally_sum *sum, tally_big *number);

/* Makes room for one term of `count` words from position `low`. False if memory is short. */
bool tally_sum_reserve(tally_sum *sum, int low, int count);
void tally_sum_add(tally_sum *sum, const uint64_t *words, int low, int count, bool negative);

/* Both steps, for a sum that was given its `wide` words and so cannot fail. */
void tally_sum_add_term(tally_sum *sum, tally_term term);

TALLY_INLINE void tally_sum_clear(tally_sum *sum) {
    if (sum->low == TALLY_SPILLED)
        sum->low = TALLY_USUAL_LOW;
    memset(sum->near, 0, sizeof sum->near);
}

/* ---- The fast path: a term that the near words have room for as they lie ---- */

TALLY_INLINE bool tally_sum_is_near(const tally_sum *sum, int low, int count) {
    return count < TALLY_NEAR_WORDS &&
           (unsigned)(low - sum->low) < (unsigned)(TALLY_NEAR_WORDS - count);
}

TALLY_INLINE bool tally_add_with_carry(uint64_t *target, uint64_t word, bool carry) {
    bool overflow = __builtin_add_overflow(*target, word, &word);
    return overflow | __builtin_add_overflow(word, (uint64_t)carry, target);
}

/* Adds words[i] ^ flip and a carry to `count` words, and returns the carry out of them. */
TALLY_INLINE bool tally_add_chain(uint64_t *target, const uint64_t *words, int count, uint64_t flip,
                                  bool carry) {
#ifdef __x86_64__
    /* GCC saves and restores the carry flag between words. Three words are a mean's term. */
    if (__builtin_constant_p(count) && count == 3) {
        __asm__("btl $0, %k[in]; adcq %[x], %[a]; adcq %[y], %[b]; adcq %[z], %[c]"
                : [a] "+&r"(target[0]), [b] "+&r"(target[1]), [c] "+&r"(target[2]), "=@ccc"(carry)
                : [x] "r"(words[0] ^ flip), [y] "r"(words[1] ^ flip), [z] "r"(words[2] ^ flip),
                  [in] "r"(carry));
        return carry;
    }
#endif
    for (int i = 0; i < count; i++)
        carry = tally_add_with_carry(&target[i], words[i] ^ flip, carry);
    return carry;
}

/* A negative term goes in as its complement plus one, so that its sign costs no branch. */
TALLY_INLINE void tally_add_words(uint64_t *target, const uint64_t *end, const uint64_t *words,
                                  int count, bool negative) {
    uint64_t flip = 0 - (uint64_t)negative;
    bool carry = tally_add_chain(target, words, count, flip, negative);
    for (target += count; __builtin_expect(carry != negative, 0) && target < end; target++)
        carry = tally_add_with_carry(target, flip, carry);
}

TALLY_INLINE void tally_sum_add_near(tally_sum *sum, const uint64_t *words, int low, int count,
                                     bool negative) {
    tally_add_words(sum->near + (low - sum->low), sum->near + TALLY_NEAR_WORDS, words, count,
                    negative);
}

#endif
