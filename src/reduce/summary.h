/* A summary: the states that a window's reducers need, one of each kind, side by side.
 *
 * A function that returns bool gives false when memory is short. The summary is then as it was,
 * since only its first state can fail. On the stack that is remembered, for one check at the end.
 */
#ifndef TALLY_REDUCE_SUMMARY_H
#define TALLY_REDUCE_SUMMARY_H

#include "reduce/state.h"
#include "reduce/term.h"

typedef struct tally_summary {
    uint16_t seen; /* TALLY_SEEN_ bits; 0 when it is empty. */
    uint16_t size; /* Of the states, which follow. */
    uint32_t copy; /* Which copy of a model the values are from, or 0. Only the lowest counts. */
} tally_summary;

/* Room for a short-lived summary of any reducers. */
typedef union tally_stack_summary {
    tally_summary summary;
    uint64_t room[1024];
} tally_stack_summary;

#define TALLY_EACH_STATE(state, summary)                                                           \
    for (tally_state * (state) = (tally_state *)((summary) + 1);                                   \
         (char *)(state) < (char *)((summary) + 1) + (summary)->size;                              \
         (state) = (tally_state *)((char *)(state) + (state)->size))

/* On the heap if `stack` is NULL, and then NULL if memory is short. Free it either way. */
tally_summary *tally_summary_new(unsigned reducers, tally_stack_summary *stack);
/* Takes NULL. */
void tally_summary_free(tally_summary *summary);
void tally_summary_clear(tally_summary *summary);

/* NULL if it has none of that kind. */
tally_state *tally_summary_find(const tally_summary *summary, const tally_state_kind *kind);

/* Notes that memory was short, and returns false. */
bool tally_summary_fail(tally_summary *summary);

TALLY_INLINE unsigned tally_seen_in(tally_value value) {
    if (__builtin_expect(tally_value_is_finite(value), 1))
        return TALLY_SEEN_VALUE | (value.kind == TALLY_FLOAT ? TALLY_SEEN_FLOAT : 0);
    uint64_t bits = tally_bits_of(value.as_float);
    unsigned infinity = bits >> 63 ? TALLY_SEEN_MINUS_INFINITY : TALLY_SEEN_PLUS_INFINITY;
    return TALLY_SEEN_VALUE | TALLY_SEEN_FLOAT | (bits << 12 ? TALLY_SEEN_NAN : infinity);
}

/* `weight` is finite and above 0. */
TALLY_INLINE bool tally_summary_add(tally_summary *summary, tally_value value, tally_value weight) {
    TALLY_EACH_STATE(state, summary)
        if (__builtin_expect(!state->kind->add(state, value, weight), 0))
            return tally_summary_fail(summary);
    summary->seen |= tally_seen_in(value);
    return true;
}

/* `other` is not empty, and has the same reducers, or those and a distribution's.
 * `came_later` is as for a state. */
bool tally_summary_combine(tally_summary *summary, const tally_summary *other, bool came_later);

#endif
