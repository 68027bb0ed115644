/* The state behind a mean, a std and a sum: a few exact sums, in which a value that is not finite
 * counts as 0. */
#ifndef TALLY_REDUCE_SUMS_H
#define TALLY_REDUCE_SUMS_H

#include "reduce/state.h"
#include "reduce/sum.h"

/* In order: Σ weight and Σ weight × value for a mean or a std, Σ weight × value² for a std, and
 * after these moments Σ value for a sum. */
enum { TALLY_WEIGHTS, TALLY_PRODUCTS, TALLY_SQUARES, TALLY_MAX_SUMS = 4 };

typedef struct tally_sums {
    tally_state state;
    tally_sum sums[]; /* On the stack, their wide words follow, and nothing fails. */
} tally_sums;

extern const tally_state_kind tally_sums_kind;

static inline int tally_moment_count(unsigned reducers) {
    return reducers & TALLY_STD ? 3 : reducers & TALLY_MEAN ? 2 : 0;
}

/* Adds the Σ value of `part` to that of `total`. */
bool tally_sums_accumulate(tally_sums *total, const tally_sums *part);

#endif
