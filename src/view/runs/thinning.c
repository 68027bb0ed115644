#include "view/runs/thinning.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

tally_bucket tally_empty_bucket(int64_t key) {
    return (tally_bucket){.key = key, .low.value = INFINITY, .high.value = -INFINITY};
}

void tally_bucket_merge(tally_bucket *target, const tally_bucket *source) {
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

double tally_bucket_mean(const tally_bucket *source) {
    /* The sum may have overflowed or been rounded. */
    return fmin(fmax(source->sum / (double)source->count, source->low.value), source->high.value);
}

static void double_widths(tally_thinning *thinned) {
    size_t kept = 0;
    for (size_t index = 0; index < thinned->count; index++) {
        tally_bucket next = thinned->buckets[index];
        next.key >>= 1;
        if (kept && thinned->buckets[kept - 1].key == next.key)
            tally_bucket_merge(&thinned->buckets[kept - 1], &next);
        else
            thinned->buckets[kept++] = next;
    }
    thinned->count = kept;
    thinned->shift++;
}

/* The index of the first bucket whose key is not below `key`. */
static size_t place_of(const tally_thinning *thinned, int64_t key) {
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

tally_bucket *tally_thinning_find(tally_thinning *thinned, int64_t step) {
    for (;; double_widths(thinned)) {
        int64_t key = step >> thinned->shift;
        size_t place = place_of(thinned, key);
        if (place < thinned->count && thinned->buckets[place].key == key)
            return thinned->latest = &thinned->buckets[place];
        if (thinned->count < thinned->limit) {
            if (!TALLY_RESERVE(thinned->buckets, thinned->capacity, thinned->count + 1))
                return NULL;
            tally_bucket *made = &thinned->buckets[place];
            memmove(made + 1, made, (thinned->count++ - place) * sizeof *made);
            *made = tally_empty_bucket(key);
            return thinned->latest = made;
        }
    }
}

void tally_thinning_limit(tally_thinning *thinned, size_t limit) {
    thinned->limit = limit;
    thinned->latest = NULL;
    while (thinned->count > limit)
        double_widths(thinned);
    tally_bucket *fewer =
        thinned->capacity > limit ? realloc(thinned->buckets, limit * sizeof *fewer) : NULL;
    if (fewer) {
        thinned->buckets = fewer;
        thinned->capacity = limit;
    }
}
