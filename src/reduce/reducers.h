/* The table of reducers, and of the kind of state that each needs. */
#ifndef TALLY_REDUCE_REDUCERS_H
#define TALLY_REDUCE_REDUCERS_H

#include "reduce/state.h"

typedef struct tally_reducer_line {
    const char *name;
    tally_reducer reducer;
    const tally_state_kind *kind;
    bool weighs; /* The sizes of weights above 0 matter to it. */
} tally_reducer_line;

/* In the order of their bits. */
extern const tally_reducer_line tally_reducer_table[];
extern const unsigned tally_reducer_count;

static inline const tally_reducer_line *tally_reducer_line_of(tally_reducer reducer) {
    return &tally_reducer_table[__builtin_ctz(reducer)];
}

/* Takes the lowest bit out of `*reducers`, which is not 0. */
static inline tally_reducer tally_next_reducer(unsigned *reducers) {
    unsigned lowest = *reducers & (0 - *reducers);
    *reducers ^= lowest;
    return (tally_reducer)lowest;
}

/* One of the reducers that a user names: a tally_reducer, or one of the quantiles. */
typedef struct tally_measure {
    tally_reducer reducer;
    const char *name; /* It ends at a comma or a NUL. */
} tally_measure;

/* Steps through them, from a `*measure` of zeros. */
bool tally_next_measure(unsigned reducers, const char *quantiles, tally_measure *measure);

/* The reducers whose states a window keeps: one for each kind. */
unsigned tally_reducers_with_states(unsigned reducers);

#endif
