/* Summing a block of samples exactly, with vector instructions. */
#ifndef TALLY_REDUCE_VECTOR_H
#define TALLY_REDUCE_VECTOR_H

#include "reduce/summary.h"

/* A block stays in the first-level cache, and 2^10 integers of 52 bits sum within int64. */
enum { TALLY_BLOCK_SAMPLES = 1024 };

/* Adds `count` samples from number `first` on to a draft, with weight 1 if they have none, and
 * leaves its last value to the caller. Gives false, having added nothing, for a block that must go
 * one by one: values that are not finite, subnormal or very far apart, or products beyond 53 bits.
 */
typedef bool (*tally_vector_path)(tally_summary *draft, const tally_samples *samples, size_t first,
                                  size_t count);

bool tally_vector_portable(tally_summary *draft, const tally_samples *samples, size_t first,
                           size_t count);

/* The fastest path that this processor can run. All of them are exact, and so give the same bits.
 */
tally_vector_path tally_vector_fastest(void);

#endif
