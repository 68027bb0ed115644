#include "chart/thinning.h"

#include <stdlib.h>
#include <string.h>

#include "messages/failure.h"

bucket empty_bucket(int64_t key) {
    return (bucket){.key = key, .low.value = INFINITY, .high.value = -INFINITY};
}

void bucket_merge(bucket *target, const bucket *source) {
    if (source->low.value < target->low.value)
        target->low = source->low;
    if (source->high.value > target->high.value)
        target->high = source->high;
    target->sum += source->sum;
    target->count += source->count;
    if (source->has_nonfinite && !target->has_nonfinite) {
        target->has_nonfinite = true;
        target->nonfinite_step = source->nonfinite_step;
    }
}

double bucket_mean(const bucket *source) {
    /* The sum may have overflowed or been rounded. */
    return fmin(fmax(source->sum / (double)source->count, source->low.value), source->high.value);
}

static void double_widths(thinning *thinned) {
    size_t kept = 0;
    for (size_t index = 0; index < thinned->count; index++) {
        bucket next = thinned->buckets[index];
        next.key >>= 1;
        if (kept && thinned->buckets[kept - 1].key == next.key)
            bucket_merge(&thinned->buckets[kept - 1], &next);
        else
            thinned->buckets[kept++] = next;
    }
    thinned->count = kept;
    thinned->shift++;
}

/* The index of the first bucket whose key is not below `key`. */
static size_t place_of(const thinning *thinned, int64_t key) {
    size_t low = 0, high = thinned->count;
    if (high && thinned->buckets[high - 1].key < key)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (thinned->buckets[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bucket *thinning_find(thinning *thinned, int64_t step) {
    for (;; double_widths(thinned)) {
        int64_t key = step >> thinned->shift;
        size_t place = place_of(thinned, key);
        if (place < thinned->count && thinned->buckets[place].key == key)
            return thinned->latest = &thinned->buckets[place];
        if (thinned->count < thinned->limit) {
            RESERVE(thinned->buckets, thinned->capacity, thinned->count + 1);
            bucket *made = &thinned->buckets[place];
            memmove(made + 1, made, (thinned->count++ - place) * sizeof *made);
            *made = empty_bucket(key);
            return thinned->latest = made;
        }
    }
}

void thinning_limit(thinning *thinned, size_t limit) {
    thinned->limit = limit;
    thinned->latest = NULL;
    while (thinned->count > limit)
        double_widths(thinned);
    if (thinned->capacity > limit) {
        bucket *fewer = allocate(limit, sizeof *fewer);
        memcpy(fewer, thinned->buckets, thinned->count * sizeof *fewer);
        free(thinned->buckets);
        thinned->buckets = fewer;
        thinned->capacity = limit;
    }
}
