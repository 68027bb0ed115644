/* Batches: commits that are written now, and exchanged later.
 *
 * A metric's number in a frame depends on the exchanges before, which may still be under way. So a
 * batch's sections have no numbers yet, and get them when they go into the outbox. */
#ifndef TALLY_EXCHANGE_BATCH_H
#define TALLY_EXCHANGE_BATCH_H

#include "exchange/frame.h"

/* The same bytes of two frames: the one that travels, and the one that stays. */
typedef struct tally_lanes {
    tally_buffer shared, local;
} tally_lanes;

/* Long lanes give their memory back, since a frame passes through several in turn. */
static inline void tally_lanes_clear(tally_lanes *lanes) {
    tally_buffer_recycle(&lanes->shared, 0);
    tally_buffer_recycle(&lanes->local, 0);
}

void tally_lanes_free(tally_lanes *lanes);

/* The place in a lane where a metric's number belongs. */
typedef struct tally_mention {
    tally_metric *metric;
    uint32_t offset;
    uint8_t met; /* A tally_met. */
    bool is_local;
} tally_mention;

/* All zeros is empty. A failed allocation shows in the shared lane. */
typedef struct tally_unnumbered {
    tally_lanes lanes;
    tally_mention *mentions; /* In the order in which they were written. */
    size_t count, capacity;
} tally_unnumbered;

/* Leaves a place for the metric's number at the end of a lane. */
void tally_mention_metric(tally_unnumbered *sections, tally_metric *metric, tally_met met,
                          bool is_local);

/* The commits of one exchange. All zeros is empty. */
typedef struct tally_batch {
    tally_unnumbered commits;
    int64_t commit_count;

    /* These are set when it closes. */
    tally_unnumbered rates;
    double seconds; /* That the rates were open: here, and once it has arrived, as agreed. */
    size_t derivation_count; /* Its rows get the series that had been derived by then. */
    int64_t closed_at;       /* How many commits the run had made. */

    /* If it has arrived before its rows are wanted: a combined section for each. */
    bool has_arrived;
    tally_buffer rows;
    struct tally_batch *next;
} tally_batch;

/* Empties it, and keeps its memory, but for what an image has long since needed. */
void tally_batch_clear(tally_batch *batch);
void tally_batch_free(tally_batch *batch);

static inline size_t tally_batch_bytes(const tally_batch *batch) {
    return batch->commits.lanes.shared.length + batch->commits.lanes.local.length;
}

#endif
