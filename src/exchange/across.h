/* What `across` keeps of the ranks' own results under one reducer, while a row is combined.
 *
 * A mean, sum, min or max is a window of the results. The kinds that name ranks are encoded as:
 *
 *   varint   how many results follow: with "each" all of them, and otherwise 1 or 3, which are the
 *            lowest rank's, then the least and the greatest of the others
 *   ...      each a varint rank, counted from the section's first, then a u8 form and the value
 *   varint   except with "each": the machine of the lowest rank's result
 *   ...      if there are others: a varint, the machine of the highest rank's, and their window
 *
 * Ranks in a row that measured the same machine count once, as the lowest of them. That is why the
 * lowest rank's result stays out of the window: ranks below it may yet take its place. */
#ifndef TALLY_EXCHANGE_ACROSS_H
#define TALLY_EXCHANGE_ACROSS_H

#include "reduce/endings.h"
#include "reduce/window.h"

typedef struct tally_ranks_result {
    int rank;
    tally_value value;
} tally_ranks_result;

typedef struct tally_ranks_results {
    unsigned across;
    int world_size;
    tally_window window;
    tally_ranks_result *results; /* As in the encoding. */
    size_t count, capacity;
    uint32_t first_machine, last_machine; /* As in a metric. */
} tally_ranks_results;

/* NULL if memory is short. */
tally_ranks_results *tally_across_new(unsigned across, int world_size);
/* Takes NULL. */
void tally_across_free(tally_ranks_results *self);

static inline bool tally_across_is_empty(const tally_ranks_results *self) {
    return !self->count && tally_window_is_empty(&self->window);
}

static inline void tally_across_clear(tally_ranks_results *self) {
    self->count = 0;
    tally_window_clear(&self->window);
}

/* Writes, and reads back, the result of one rank alone. Nonsense fails the cursor. */
void tally_put_own_result(tally_buffer *out, unsigned across, tally_value result, uint32_t machine);
tally_value tally_get_own_result(tally_cursor *in, unsigned across);

/* As tally_window_combine and tally_window_encode, in a section from `first_rank` on. */
tally_status tally_across_combine(tally_ranks_results *self, int first_rank, tally_cursor *in);
void tally_across_encode(const tally_ranks_results *self, int first_rank, tally_buffer *out);

/* Once all ranks are in, and before any result. False if memory is short. */
bool tally_across_finish(tally_ranks_results *self);

/* False for a rank that gave nothing. */
bool tally_across_result(const tally_ranks_results *self, uint32_t ending, tally_value *result);

#endif
