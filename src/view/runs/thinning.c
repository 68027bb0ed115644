#include "view/runs/thinning.h"

#include <stdlib.h>

#include "base/array.h"

void tally_bucket_merge(tally_bucket *target, const tally_bucket *source) {
    target->low = fmin(target->low, source->low);
    target->high = fmax(target->high, source->high);
    target->sum += source->sum;
    target->count += source->count;
    target->has_nonfinite |= source->has_nonfinite;
}

double tally_bucket_mean(const tally_bucket *source) {
    /* The sum may have overflowed or been rounded. */
    return fmin(fmax(source->sum / (double)source->count, source->low), source->high);
}

static void double_widths(tally_thinning *thinned) {
    for (size_t index = 0; index < thinned->count; index++) {
        if (index % 2)
            tally_bucket_merge(&thinned->buckets[index / 2], &thinned->buckets[index]);
        else
            thinned->buckets[index / 2] = thinned->buckets[index];
    }
    thinned->count = (thinned->count + 1) / 2;
    thinned->shift++;
}

bool tally_thinning_make_room(tally_thinning *thinned) {
    if (thinned->count == thinned->limit)
        double_widths(thinned);
    if (thinned->point_count >> thinned->shift < thinned->count)
        return true;
    if (!TALLY_RESERVE(thinned->buckets, thinned->capacity, thinned->count + 1))
        return false;
    thinned->buckets[thinned->count++] = TALLY_EMPTY_BUCKET;
    return true;
}

void tally_thinning_limit(tally_thinning *thinned, size_t limit) {
    thinned->limit = limit;
    while (thinned->count > limit)
        double_widths(thinned);
    tally_bucket *fewer =
        thinned->capacity > limit ? realloc(thinned->buckets, limit * sizeof *fewer) : NULL;
    if (fewer) {
        thinned->buckets = fewer;
        thinned->capacity = limit;
    }
}
