/* A digest: what a device has worked out about many samples, so that it need not hand them over.
 *
 * It goes with a few of the samples, in their order and perhaps repeated. Those give the extremes,
 * the last value, and each kind of value that is not finite. The digest then replaces the states
 * that depend on every sample. */
#ifndef TALLY_REDUCE_DIGEST_H
#define TALLY_REDUCE_DIGEST_H

#include "reduce/summary.h"

enum {
    TALLY_DIGESTED_REDUCERS = TALLY_MEAN | TALLY_SUM | TALLY_MIN | TALLY_MAX | TALLY_LAST |
                              TALLY_STD | TALLY_TOTAL | TALLY_RATE
};

/* Says that the next `length` numbers add Σ number[i] × 2^(exponent + 8i) to some sums,
 * which are TALLY_OF_ bits of sums.h. */
typedef struct tally_digest_part {
    int64_t sums, exponent, length;
} tally_digest_part;

typedef struct tally_digest {
    const tally_digest_part *parts;
    size_t part_count;
    const int64_t *numbers;
} tally_digest;

/* `summary` is on the stack, and has the few samples. `weight` multiplies every sample's own. */
void tally_digest_apply(const tally_digest *digest, tally_value weight, tally_summary *summary);

#endif
