/* Floats that were counted on their device, so that only a table of int64 comes to the host.
 *
 * A finite float is m × 2^(e - D), as frexp splits it: D is 24 for float32 and 53 for float64, and
 * e is at least E, which is -148 or -1073. Rounded to 8 bits, it is r × 2^(e - 8). The table holds:
 *
 *   3   how many values were NaN, -infinity and +infinity
 *   3   m of the least finite value, of the greatest, and of the largest size
 *   3   e of these; the last is the `top`
 *   P   sums, of which number i stands for multiples of 2^(E + i - D). P is 277 or 2124
 *   ... counts of the finite values, in one of two forms:
 *         coarse  513: number 256 + i for those where floor(r × 2^(e - top)) is i
 *         fine    256 P + 258: number 0 for zeros, else number 256 (e - E) + 2 |r|, plus 1 if r < 0
 *
 * Coarse counts serve only a histogram: its buckets are never finer, so it comes out the same. */
#ifndef TALLY_REDUCE_COUNTS_H
#define TALLY_REDUCE_COUNTS_H

#include "reduce/summary.h"

/* The reducers that counts can serve. */
enum {
    TALLY_COUNTABLE = TALLY_DISTRIBUTION | TALLY_MEAN | TALLY_SUM | TALLY_TOTAL | TALLY_RATE |
                      TALLY_MIN | TALLY_MAX
};

/* Whether it is such a table, of more than TALLY_MAX_EXACT_VALUES values. */
bool tally_are_counts(const tally_samples *table);

/* One of the values that were not finite, or 0. */
double tally_nonfinite_of_counts(const tally_samples *table);

/* Fills an empty summary on the stack. False if memory is short. */
bool tally_add_counts(tally_summary *summary, const tally_samples *table, tally_value weight);

#endif
