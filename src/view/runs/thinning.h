/* The shape of a series for a sparkline, in one pass and bounded memory.
 *
 * Each bucket has 2^shift points in a row, and keeps their least and greatest value, so that a
 * one-step spike survives. The buckets start with one point, and double whenever there are too
 * many. */
#ifndef TALLY_VIEW_RUNS_THINNING_H
#define TALLY_VIEW_RUNS_THINNING_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tally_bucket {
    double low, high, sum; /* Of the finite values. */
    int64_t count;         /* Likewise. */
    bool has_nonfinite;
} tally_bucket;

#define TALLY_EMPTY_BUCKET ((tally_bucket){.low = INFINITY, .high = -INFINITY})

void tally_bucket_merge(tally_bucket *target, const tally_bucket *source);
/* Of a bucket with a finite value. */
double tally_bucket_mean(const tally_bucket *source);

/* Set `limit`, to 2 or more, and leave the rest zero. Its owner frees `buckets`. */
typedef struct tally_thinning {
    size_t limit;
    tally_bucket *buckets;
    size_t count, capacity;
    uint64_t point_count;
    int shift;
} tally_thinning;

/* For a point that the last bucket has no room for. False if memory is short. */
bool tally_thinning_make_room(tally_thinning *thinned);

/* False if memory is short. */
static inline bool tally_thinning_add(tally_thinning *thinned, double value) {
    if (thinned->point_count >> thinned->shift == thinned->count &&
        !tally_thinning_make_room(thinned))
        return false;
    thinned->point_count++;
    tally_bucket *last = &thinned->buckets[thinned->count - 1];
    if (!isfinite(value)) {
        last->has_nonfinite = true;
        return true;
    }
    last->low = value < last->low ? value : last->low;
    last->high = value > last->high ? value : last->high;
    last->sum += value;
    last->count++;
    return true;
}

/* Lowers the limit, and gives back the memory that this frees. */
void tally_thinning_limit(tally_thinning *thinned, size_t limit);

#endif
