/* Gathers one frame of any length from every rank, over a transport that moves equal blocks.
 *
 * The ranks agree on the block size from the frames that they have all seen. A frame that does not
 * fit costs a second collective. */
#ifndef TALLY_EXCHANGE_GATHER_H
#define TALLY_EXCHANGE_GATHER_H

#include "base/buffer.h"
#include "steptally/transport.h"

/* What a rank is doing. The first four are ordered: in an exchange, the lowest completes. */
typedef enum tally_call {
    TALLY_CALL_COMMIT = 0,
    TALLY_CALL_FLUSH = 1,
    TALLY_CALL_END_EPOCH = 2,
    TALLY_CALL_CLOSE = 3,
    TALLY_CALL_OPEN = 4,
    TALLY_CALL_LOAD_STATE = 5,
    TALLY_CALL_REWIND = 6,
    TALLY_CALL_COLLECTIVE = 7 /* One of the typed collectives; the body says which. */
} tally_call;

static inline bool tally_call_closes_windows(tally_call call) {
    return call == TALLY_CALL_END_EPOCH || call == TALLY_CALL_CLOSE;
}

/* A cursor that has failed stands for a frame that there was no memory to write. */
typedef struct tally_frame {
    tally_call call;
    tally_cursor body;
    /* Travels only if no rank is in a commit, and arrives empty otherwise. A waiting rank's open
     * windows go here, so that they never slow the commits that it answers. */
    tally_cursor tail;
} tally_frame;

enum { TALLY_GATHER_MEMORY = 8 };

typedef struct tally_gather {
    tally_transport transport;
    tally_frame *frames; /* By rank, until the next gather. */
    tally_call lowest;   /* Of those frames. */

    size_t block_size;
    size_t recent_needs[TALLY_GATHER_MEMORY];
    size_t gather_count;
    tally_buffer sent, blocks, overflow, joined;
} tally_gather;

/* Takes over `transport`, also on failure; NULL is the serial transport. */
tally_status tally_gather_init(tally_gather *gather, const tally_transport *transport,
                               tally_error *error);
/* Releases the transport. Rank and world size stay readable. It may be called again. */
void tally_gather_disconnect(tally_gather *gather);
/* Frees the memory, and leaves the transport alone. */
void tally_gather_free(tally_gather *gather);

/* Collective. A damaged frame, or one of another version, is TALLY_SYNC. On one rank, the frame
 * that comes back points into `mine`'s own bytes. */
tally_status tally_gather_frames(tally_gather *gather, const tally_frame *mine, tally_error *error);

/* The same in two halves, between which the caller may do other work. One gather is under way at a
 * time, and the bytes of `mine` must stay as they are until it has finished. `frames` and `lowest`
 * mean nothing in between. A transport that cannot start a call and return does all its waiting in
 * the first half. After a failure of any of the three, only disconnect and free may follow; they
 * may also follow the start. */
tally_status tally_gather_start(tally_gather *gather, const tally_frame *mine, tally_error *error);
/* Does what can be done without waiting; it need not be called. `*is_ready` says that the finish
 * will not wait. That differs between ranks, so no result may depend on it. */
tally_status tally_gather_advance(tally_gather *gather, bool *is_ready, tally_error *error);
/* Waits for the rest. The other ranks may have to advance or finish before it can return. */
tally_status tally_gather_finish(tally_gather *gather, tally_error *error);

/* Whether a start never waits, and may come in any order with the job's own collectives. Only then
 * does a run with a lag start an exchange before it needs the results. */
bool tally_gather_overlaps(const tally_gather *gather);

/* TALLY_SYNC if the gathered calls differ, unless they are all `highest_uneven` or lower. */
tally_status tally_check_calls(const tally_gather *gather, tally_call highest_uneven,
                               tally_error *error);

/* Collective. Gathers a message from each rank as its frame's tail. All must be in `call`. */
tally_status tally_gather_messages(tally_gather *gather, tally_call call,
                                   const tally_buffer *message, tally_error *error);

/* Fills `error` for a frame that makes no sense, and returns TALLY_SYNC. */
tally_status tally_fail_frame(tally_error *error, int rank);

#endif
