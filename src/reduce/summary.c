#include "reduce/summary.h"

#include <stdlib.h>

#include "reduce/reducers.h"

/* In the order of the encoding. */
static const tally_state_kind *next_kind(unsigned *firsts) {
    unsigned next = *firsts & TALLY_QUANTILES ? TALLY_QUANTILES : *firsts & (0 - *firsts);
    *firsts ^= next;
    return tally_reducer_line_of(next)->kind;
}

tally_summary *tally_summary_new(unsigned reducers, tally_stack_summary *stack) {
    unsigned firsts = tally_reducers_with_states(reducers);
    size_t size = sizeof(tally_summary);
    for (unsigned left = firsts; left && !stack;)
        size += next_kind(&left)->size(reducers, false);
    tally_summary *summary = stack ? &stack->summary : malloc(size);
    if (!summary)
        return NULL;
    *summary = (tally_summary){0};
    while (firsts) {
        const tally_state_kind *kind = next_kind(&firsts);
        tally_state *state = (tally_state *)((char *)(summary + 1) + summary->size);
        *state = (tally_state){kind, reducers, (uint16_t)kind->size(reducers, stack), stack};
        kind->clear(state, true);
        summary->size += state->size;
    }
    return summary;
}

void tally_summary_free(tally_summary *summary) {
    if (!summary)
        return;
    TALLY_EACH_STATE(state, summary)
        if (state->kind->free)
            state->kind->free(state);
    if (!((tally_state *)(summary + 1))->on_stack)
        free(summary);
}

void tally_summary_clear(tally_summary *summary) {
    summary->seen = summary->copy = 0;
    TALLY_EACH_STATE(state, summary)
        state->kind->clear(state, false);
}

tally_state *tally_summary_find(const tally_summary *summary, const tally_state_kind *kind) {
    TALLY_EACH_STATE(state, summary)
        if (state->kind == kind)
            return state;
    return NULL;
}

bool tally_summary_fail(tally_summary *summary) {
    if (((tally_state *)(summary + 1))->on_stack)
        summary->seen |= TALLY_SEEN_NO_MEMORY;
    return false;
}

bool tally_summary_combine(tally_summary *summary, const tally_summary *other, bool came_later) {
    if (other->seen & TALLY_SEEN_NO_MEMORY)
        return false;
    if (summary->seen && summary->copy < other->copy)
        return true;
    if (summary->seen && summary->copy > other->copy)
        tally_summary_clear(summary);
    const tally_state *theirs = (const tally_state *)(other + 1);
    TALLY_EACH_STATE(state, summary) {
        if (theirs->kind != state->kind) /* A distribution, which this one goes without. */
            theirs = (const tally_state *)((const char *)theirs + theirs->size);
        if (!state->kind->combine(state, theirs, came_later))
            return tally_summary_fail(summary);
        theirs = (const tally_state *)((const char *)theirs + theirs->size);
    }
    summary->seen |= other->seen;
    summary->copy = other->copy;
    return true;
}
