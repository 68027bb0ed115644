/* Thinning a series for a chart, in one pass and bounded memory.
 *
 * Points fall into buckets of 2^shift steps, each of which keeps its least and greatest value, so
 * that a one-step spike survives. The buckets start one step wide, and double whenever there are
 * too many. Steps may come in any order. */
#ifndef TALLY_VIEW_RUNS_THINNING_H
#define TALLY_VIEW_RUNS_THINNING_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tally_sample {
    int64_t step;
    double value;
} tally_sample;

typedef struct tally_bucket {
    int64_t key;            /* Its steps, shifted right. */
    tally_sample low, high; /* Of the finite values. */
    double sum;             /* Likewise. */
    int64_t count;          /* Likewise. */
    int64_t nonfinite_step; /* Of its first NaN or infinity. */
    bool has_nonfinite;
} tally_bucket;

/* Set `limit`, to 2 or more, and leave the rest zero. Its owner frees `buckets`. */
typedef struct tally_thinning {
    size_t limit;
    tally_bucket *buckets; /* None is empty, and their keys rise. */
    size_t count, capacity;
    tally_bucket *latest; /* Where the last point went, and the next one likely will. */
    int shift;
} tally_thinning;

/* The bucket of `step`, made if there is none. NULL if memory is short. */
tally_bucket *tally_thinning_find(tally_thinning *thinned, int64_t step);

/* False if memory is short. */
static inline bool tally_thinning_add(tally_thinning *thinned, int64_t step, double value) {
    tally_bucket *target = thinned->latest;
    if (!target || target->key != step >> thinned->shift)
        target = tally_thinning_find(thinned, step);
    if (!target)
        return false;
    if (!isfinite(value)) {
        if (!target->has_nonfinite)
            target->nonfinite_step = step;
        target->has_nonfinite = true;
        return true;
    }
    if (value < target->low.value)
        target->low = (tally_sample){step, value};
    if (value > target->high.value)
        target->high = (tally_sample){step, value};
    target->sum += value;
    target->count++;
    return true;
}

/* Lowers the limit, and gives back the memory that this frees. */
void tally_thinning_limit(tally_thinning *thinned, size_t limit);

tally_bucket tally_empty_bucket(int64_t key);
void tally_bucket_merge(tally_bucket *target, const tally_bucket *source);
/* Of a bucket with a finite value. */
double tally_bucket_mean(const tally_bucket *source);

#endif
