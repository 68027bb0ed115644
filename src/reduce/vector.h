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

enum { TALLY_MAX_VECTOR_PATHS = 3 };

/* Lists the paths that this processor can run, the fastest first, and returns how many they are.
 * All of them are exact, and so give the same bits. */
size_t tally_vector_paths(tally_vector_path paths[TALLY_MAX_VECTOR_PATHS]);

static inline tally_vector_path tally_vector_fastest(void) {
    tally_vector_path paths[TALLY_MAX_VECTOR_PATHS];
    tally_vector_paths(paths);
    return paths[0];
}

#endif
