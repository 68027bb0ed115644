/* A distribution as a histogram of a few buckets. */
#ifndef TALLY_REDUCE_HISTOGRAM_H
#define TALLY_REDUCE_HISTOGRAM_H

#include "reduce/distribution.h"

enum { TALLY_MAX_BUCKETS = 128 };

/* A histogram, with the arrays that it points to. */
typedef struct tally_buckets {
    tally_histogram histogram;
    double edges[TALLY_MAX_BUCKETS + 1];
    int64_t counts[TALLY_MAX_BUCKETS];
} tally_buckets;

/* `sum` is that of the finite values. */
void tally_make_histogram(const tally_distribution *values, double sum, tally_buckets *made);

#endif
