/* The state behind quantiles and histograms: the values themselves while there are few, and then a
 * count for each key. */
#ifndef TALLY_REDUCE_DISTRIBUTION_H
#define TALLY_REDUCE_DISTRIBUTION_H

#include "reduce/keys.h"
#include "reduce/state.h"

enum { TALLY_MAX_EXACT_VALUES = 4096 };

typedef struct tally_distribution {
    tally_state state;
    uint64_t count; /* Of all values. Up to TALLY_MAX_EXACT_VALUES, the finite ones are kept. */
    uint64_t nans, below, above; /* Those that are NaN, -infinity and +infinity. */
    tally_value least, greatest; /* Of the finite values, if there are any. */
    tally_value *values;
    size_t capacity;
    tally_key_counts keys; /* Empty while the values are kept. */
} tally_distribution;

extern const tally_state_kind tally_distribution_kind;

static inline bool tally_is_exact(const tally_distribution *self) {
    return self->count <= TALLY_MAX_EXACT_VALUES;
}

static inline uint64_t tally_finite_count(const tally_distribution *self) {
    return self->count - self->nans - self->below - self->above;
}

/* Notes `count` finite values, from `least` to `greatest`, whose keys the caller has counted. */
void tally_distribution_note(tally_distribution *self, uint64_t count, tally_value least,
                             tally_value greatest);

/* Between these two calls the state counts from the first value on, and keeps none. It is empty at
 * the first, and has been given more than TALLY_MAX_EXACT_VALUES at the second. NaNs are lent to
 * it for that time, since they raise its count and nothing else. */
static inline void tally_distribution_begin_many(tally_distribution *self) {
    self->count = self->nans = TALLY_MAX_EXACT_VALUES + 1;
}

static inline void tally_distribution_end_many(tally_distribution *self) {
    self->count -= TALLY_MAX_EXACT_VALUES + 1;
    self->nans -= TALLY_MAX_EXACT_VALUES + 1;
}

/* The first quantile of the list, for a state that is not empty. */
tally_value tally_quantile_of(const tally_distribution *self, const char *list);

#endif
