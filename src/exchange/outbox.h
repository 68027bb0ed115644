/* What this rank has to send of one scope: its commits since the last exchange, and its open
 * windows. */
#ifndef TALLY_EXCHANGE_OUTBOX_H
#define TALLY_EXCHANGE_OUTBOX_H

#include "exchange/batch.h"
#include "exchange/media.h"

/* All zeros is an empty outbox. A failed allocation shows in the next body that it writes. */
typedef struct tally_outbox {
    tally_lanes commits;
    tally_lanes section; /* Scratch. */
    int64_t commit_count;
    uint32_t agreed_count;      /* Metrics that all ranks know. */
    tally_metric_list declared; /* Others, whose references count on from `agreed_count`. */
    tally_buffer declarations;
    tally_unnumbered *unnumbered; /* Of a batch, while it is being written to. */
    tally_media media;
    bool failed;
} tally_outbox;

void tally_outbox_free(tally_outbox *outbox);

/* Closes the table's step windows into a commit. `step` may be NULL. */
void tally_outbox_commit(tally_outbox *outbox, tally_table *table, const int64_t *step,
                         double wall_time);

/* Likewise, but into a batch, and leaves the outbox as it is. */
void tally_outbox_commit_to(tally_outbox *outbox, tally_table *table, const int64_t *step,
                            double wall_time, tally_batch *batch);
/* Gives the batch the values of the step rates, whose windows start anew. */
void tally_outbox_close_batch(tally_outbox *outbox, tally_table *table, tally_batch *batch);

/* Adds sections to `out` with their metrics' numbers, and declares those that have none. */
void tally_outbox_number(tally_outbox *outbox, const tally_unnumbered *sections, tally_lanes *out);

static inline void tally_outbox_take_commits(tally_outbox *outbox, const tally_batch *batch) {
    tally_outbox_number(outbox, &batch->commits, &outbox->commits);
    outbox->commit_count += batch->commit_count;
}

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

/* The same for a closed batch, when the outbox has no commits of its own. */
void tally_outbox_put_batch(tally_outbox *outbox, const tally_batch *batch, tally_lanes *body);

/* Forgets the commits and declarations, which have arrived. */
void tally_outbox_sent(tally_outbox *outbox, uint32_t agreed_count);

#endif
