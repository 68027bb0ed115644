/* Summing and counting a block of samples exactly, with vector instructions. */
#ifndef TALLY_REDUCE_VECTOR_H
#define TALLY_REDUCE_VECTOR_H

#include "reduce/summary.h"

/* A block stays in the first-level cache, and 2^10 integers of 52 bits sum within int64. */
enum { TALLY_BLOCK_SAMPLES = 1024 };

/* `count` samples from number `first` on. */
typedef struct tally_block {
    const tally_samples *samples;
    tally_value weight; /* For samples without their own. */
    size_t first;
    size_t count;
} tally_block;

/* Adds a block to a summary on the stack, and leaves its last value to the caller. Gives false,
 * having added nothing, for a block that must go one by one: values that are not finite, subnormal
 * or very far apart, products beyond 53 bits, or a reducer that the path does not know. */
typedef bool (*tally_vector_path)(tally_summary *summary, unsigned reducers,
                                  const tally_block *from);

bool tally_vector_portable(tally_summary *summary, unsigned reducers, const tally_block *from);

/* The fastest path that this processor can run. All of them are exact, and so give the same bits.
 */
tally_vector_path tally_vector_fastest(void);

#endif
