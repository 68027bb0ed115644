/* What this rank has to send of one scope: its commits since the last exchange, and its open
 * windows. */
#ifndef TALLY_EXCHANGE_OUTBOX_H
#define TALLY_EXCHANGE_OUTBOX_H

#include "exchange/frame.h"

/* The same bytes of two frames: the one that travels, and the one that stays. */
typedef struct tally_lanes {
    tally_buffer shared, local;
} tally_lanes;

static inline void tally_lanes_clear(tally_lanes *lanes) {
    tally_buffer_clear(&lanes->shared);
    tally_buffer_clear(&lanes->local);
}

void tally_lanes_free(tally_lanes *lanes);

/* All zeros is an empty outbox. A failed allocation shows in the next body that it writes. */
typedef struct tally_outbox {
    tally_lanes commits;
    tally_lanes section; /* Scratch. */
    int64_t commit_count;
    uint32_t agreed_count;      /* Metrics that all ranks know. */
    tally_metric_list declared; /* Others, whose references count on from `agreed_count`. */
    tally_buffer declarations;
    bool failed;
} tally_outbox;

void tally_outbox_free(tally_outbox *outbox);

/* Closes the table's step windows into a commit. `step` may be NULL. */
void tally_outbox_commit(tally_outbox *outbox, tally_table *table, const int64_t *step,
                         double wall_time);

static inline size_t tally_outbox_held_bytes(const tally_outbox *outbox) {
    return outbox->commits.shared.length + outbox->commits.local.length;
}

/* Adds the open step windows, the epoch windows, both or neither to a tail. They stay open, since
 * the call may have to wait for the other ranks. */
void tally_outbox_put_tail(tally_outbox *outbox, const tally_table *table, bool steps, bool epochs,
                           const int64_t *step, tally_lanes *tail);

/* Adds to a body. It follows the tail, which may declare metrics. */
void tally_outbox_put_body(tally_outbox *outbox, const tally_table *table, tally_seconds seconds,
                           tally_lanes *body);

/* Forgets the commits and declarations, which have arrived. */
void tally_outbox_sent(tally_outbox *outbox, tally_table *table, uint32_t agreed_count);

#endif
