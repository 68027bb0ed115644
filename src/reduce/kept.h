/* The states that keep one of the values: the least, the greatest or the last. */
#ifndef TALLY_REDUCE_KEPT_H
#define TALLY_REDUCE_KEPT_H

#include "reduce/state.h"
#include "reduce/term.h"

extern const tally_state_kind tally_least_kind, tally_greatest_kind, tally_last_kind;

/* An integer that sorts as the value does among values of its kind. */
TALLY_INLINE int64_t tally_sort_key(tally_value value) {
    int64_t flip = value.kind == TALLY_FLOAT ? INT64_MAX : 0;
    return value.as_int ^ (value.as_int >> 63 & flip);
}

/* Makes `*held` the greater or the lesser of itself and `value`. */
TALLY_INLINE void tally_keep_extreme(tally_value *held, tally_value value, bool greater) {
    /* Beside a float, an int is rounded at once: the result will be a float, and rounding keeps
     * order. */
    if (__builtin_expect(held->kind != value.kind, 0)) {
        *held = tally_float(tally_to_double(*held));
        value = tally_float(tally_to_double(value));
    }
    int64_t had = tally_sort_key(*held), offered = tally_sort_key(value);
    held->as_int = (greater ? offered > had : offered < had) ? value.as_int : held->as_int;
}

#endif
