/* A state: what some reducers keep of any number of values. This is what a kind of state must do.
 *
 * States are exact, so they combine in any grouping, and only `finalise` rounds. */
#ifndef TALLY_REDUCE_STATE_H
#define TALLY_REDUCE_STATE_H

#include "base/buffer.h"
#include "steptally/steptally.h"

/* What has been among the values. The encoding uses the first four numbers. */
enum {
    TALLY_SEEN_FLOAT = 1,
    TALLY_SEEN_NAN = 2,
    TALLY_SEEN_PLUS_INFINITY = 4,
    TALLY_SEEN_MINUS_INFINITY = 8,
    TALLY_SEEN_VALUE = 16,
    TALLY_SEEN_NO_MEMORY = 32 /* A summary on the stack has missed some, and is of no use. */
};

/* The reducers that keep a distribution. */
enum { TALLY_DISTRIBUTION = TALLY_QUANTILES | TALLY_HISTOGRAM };

/* Each kind's struct starts with this. */
typedef struct tally_state {
    const struct tally_state_kind *kind;
    unsigned reducers; /* All of its window's. */
    uint16_t size;     /* Of the whole struct. */
    bool on_stack;     /* It is short-lived, and may take room so as to need no allocation. */
} tally_state;

/* A function that returns bool gives false when memory is short, and leaves the state as it was. */
typedef struct tally_state_kind {
    /* The struct's size, a multiple of 8. */
    size_t (*size)(unsigned reducers, bool on_stack);
    /* Empties the state. Unless it is `fresh` memory, it keeps what it has allocated. */
    void (*clear)(tally_state *state, bool fresh);
    /* `weight` is finite and above 0. `value` may be anything. */
    bool (*add)(tally_state *state, tally_value value, tally_value weight);
    /* Adds a state that is not empty, whose values came later or, if not, on a higher rank. */
    bool (*combine)(tally_state *state, const tally_state *other, bool came_later);
    /* Writes a state that is not empty. Saved states hold the bytes, so they never change. */
    void (*encode)(const tally_state *state, tally_buffer *out);
    /* Fills an empty state on the stack. Nonsense fails the cursor. */
    bool (*decode)(tally_state *state, tally_cursor *in);
    /* The result of a state that is not empty. `seen` has the TALLY_SEEN_ bits of its values. */
    tally_value (*finalise)(const tally_state *state, tally_reducer reducer, unsigned seen);
    /* The same for a single value, which most windows hold, and for which they make no state. */
    tally_value (*finalise_one)(tally_value value, tally_reducer reducer);
    /* Frees what the state has allocated. Optional. */
    void (*free)(tally_state *state);
    /* Makes room, so that adding this value next cannot fail. NULL if `add` never does. */
    bool (*reserve)(tally_state *state, tally_value value, tally_value weight);
} tally_state_kind;

#endif
