/* Exact binary numbers, wide enough for the product of two sums. They live on the stack. */
#ifndef TALLY_REDUCE_BIG_H
#define TALLY_REDUCE_BIG_H

#include "base/buffer.h"
#include "reduce/term.h"

/* Word n stands for 2^(64 n). The finest term, weight × value², is a multiple of 2^-3222, and 2^64
 * of the largest stay below 2^3136. */
enum { TALLY_LOWEST_WORD = -52, TALLY_RANGE_WORDS = 104, TALLY_BIG_WORDS = 2 * TALLY_RANGE_WORDS };

/* ±Σ words[i] × 2^(64 × (low + i)). Neither end word is 0, and zero has no words and no sign. */
typedef struct tally_big {
    int low;
    int count;
    bool negative;
    uint64_t words[TALLY_BIG_WORDS];
} tally_big;

void tally_big_set(tally_big *number, tally_factor factor);

/* `product` is neither of the others. */
void tally_big_multiply(tally_big *product, const tally_big *a, const tally_big *b);

/* The sign of |a| - |b|. */
int tally_big_compare(const tally_big *a, const tally_big *b);

/* |a| - |b|, which must be above 0. `difference` is neither of the others. */
void tally_big_subtract(tally_big *difference, const tally_big *a, const tally_big *b);

/* As encoding.c specifies a sum. Nonsense fails the cursor, and reads as 0. */
void tally_put_big(tally_buffer *out, const tally_big *sum);
void tally_get_big(tally_cursor *in, tally_big *sum);

#endif
