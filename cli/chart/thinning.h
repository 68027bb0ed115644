/* Thinning a series for a chart, in one pass and bounded memory.
 *
 * Points fall into buckets of 2^shift steps, each of which keeps its least and greatest value, so
 * that a one-step spike survives. The buckets start one step wide, and double whenever there are
 * too many. Steps may come in any order. */
#ifndef CLI_CHART_THINNING_H
#define CLI_CHART_THINNING_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sample {
    int64_t step;
    double value;
} sample;

typedef struct bucket {
    int64_t key;            /* Its steps, shifted right. */
    sample low, high;       /* Of the finite values. */
    double sum;             /* Likewise. */
    int64_t count;          /* Likewise. */
    int64_t nonfinite_step; /* Of its first NaN or infinity. */
    bool has_nonfinite;
} bucket;

/* Set `limit`, to 2 or more, and leave the rest zero. Its owner frees `buckets`. */
typedef struct thinning {
    size_t limit;
    bucket *buckets; /* None is empty, and their keys rise. */
    size_t count, capacity;
    bucket *latest; /* Where the last point went, and the next one likely will. */
    int shift;
} thinning;

/* The bucket of `step`, made if there is none. */
bucket *thinning_find(thinning *thinned, int64_t step);

static inline void thinning_add(thinning *thinned, int64_t step, double value) {
    bucket *target = thinned->latest;
    if (!target || target->key != step >> thinned->shift)
        target = thinning_find(thinned, step);
    if (!isfinite(value)) {
        if (!target->has_nonfinite)
            target->nonfinite_step = step;
        target->has_nonfinite = true;
        return;
    }
    if (value < target->low.value)
        target->low = (sample){step, value};
    if (value > target->high.value)
        target->high = (sample){step, value};
    target->sum += value;
    target->count++;
}

/* Lowers the limit, and gives back the memory that this frees. */
void thinning_limit(thinning *thinned, size_t limit);

bucket empty_bucket(int64_t key);
void bucket_merge(bucket *target, const bucket *source);
/* Of a bucket with a finite value. */
double bucket_mean(const bucket *source);

#endif
