/* What this rank has to send: its commits since the last exchange, and its open windows. */
#ifndef TALLY_EXCHANGE_OUTBOX_H
#define TALLY_EXCHANGE_OUTBOX_H

#include "exchange/frame.h"
#include "exchange/gather.h"

/* The bytes of one frame: the one that travels, or the one that stays. */
typedef struct tally_lane {
    tally_buffer commits;
    tally_buffer section; /* Scratch. */
    tally_buffer body;
    tally_buffer tail;
} tally_lane;

/* All zeros is an empty outbox. A failed allocation shows in the frames that it gives. */
typedef struct tally_outbox {
    tally_lane shared;
    tally_lane local;
    int64_t commit_count;
    uint32_t agreed_count;      /* Metrics that all ranks know. */
    tally_metric_list declared; /* Others, whose references count on from `agreed_count`. */
    tally_buffer declarations;
    bool failed;
} tally_outbox;

/* How long the rates have been open. */
typedef struct tally_spans {
    double step;
    double epoch;
} tally_spans;

void tally_outbox_free(tally_outbox *outbox);

/* Closes the table's step windows into a commit. `step` may be NULL. */
void tally_outbox_commit(tally_outbox *outbox, tally_table *table, const int64_t *step,
                         double wall_time);

static inline size_t tally_outbox_held_bytes(const tally_outbox *outbox) {
    return outbox->shared.commits.length + outbox->local.commits.length;
}

/* Writes the tails of an end_epoch or a close. The windows stay open, since that call may have to
 * wait for the other ranks' commits. */
void tally_outbox_write_tails(tally_outbox *outbox, tally_table *table, const int64_t *step);

/* Writes the bodies, and gives both frames, which live until the outbox changes. */
void tally_outbox_frames(tally_outbox *outbox, tally_table *table, tally_call call,
                         tally_spans spans, tally_frame *shared, tally_frame *local);

/* Forgets the commits and declarations, which have been merged. */
void tally_outbox_sent(tally_outbox *outbox, tally_table *table, uint32_t agreed_count);

#endif
