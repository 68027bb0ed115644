/* The state behind a mean, a std and a sum: a few exact sums, in which a value that is not finite
 * counts as 0. */
#ifndef TALLY_REDUCE_SUMS_H
#define TALLY_REDUCE_SUMS_H

#include "reduce/state.h"
#include "reduce/sum.h"

/* In order: Σ weight and Σ weight × value for a mean or a std, Σ weight × value² for a std, and
 * after these moments Σ value for a sum. */
enum { TALLY_WEIGHTS, TALLY_PRODUCTS, TALLY_SQUARES, TALLY_MAX_SUMS = 4 };

/* The same, as bits. */
enum { TALLY_OF_WEIGHTS = 1, TALLY_OF_PRODUCTS = 2, TALLY_OF_SQUARES = 4, TALLY_OF_VALUES = 8 };

typedef struct tally_sums {
    tally_state state;
    tally_sum sums[]; /* On the stack, their wide words follow, and nothing fails. */
} tally_sums;

extern const tally_state_kind tally_sums_kind;

static inline int tally_moment_count(unsigned reducers) {
    return reducers & TALLY_STD ? 3 : reducers & TALLY_MEAN ? 2 : 0;
}

/* Adds a part that a device has summed to those of the sums `which` that a state on the stack has.
 * `weight` multiplies it in all but Σ value. */
void tally_sums_add_part(tally_sums *state, int64_t which, tally_factor part, tally_factor weight);

/* Adds the Σ value of `part` to that of `total`. */
bool tally_sums_accumulate(tally_sums *total, const tally_sums *part);

#endif
