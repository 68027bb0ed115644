/* Moves frames of any length as the equal blocks that a transport takes: between all ranks, or
 * between this rank and one peer.
 *
 * The parties agree on the block size from the frames that they have all seen. A frame that does
 * not fit costs a second operation. */
#ifndef TALLY_EXCHANGE_BLOCKS_H
#define TALLY_EXCHANGE_BLOCKS_H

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

enum { TALLY_ALL_RANKS = -1, TALLY_SIZING_MEMORY = 8 };

/* What the same parties remember of their latest frames. All zeros is for their first. */
typedef struct tally_sizing {
    size_t block_size;
    size_t recent_needs[TALLY_SIZING_MEMORY];
    size_t count;
    size_t last_need;
} tally_sizing;

/* All that it points to, and the bytes of `mine`, must stay until the move is done. */
typedef struct tally_move {
    const tally_transport *transport;
    int peer;      /* Or TALLY_ALL_RANKS. */
    bool is_split; /* It goes through a start and the finish, and not the blocking all-gather. */
    tally_sizing *sizing;
    tally_frame mine;
    tally_frame *frames; /* Gets the peer's frame, or each rank's. They last until the next move. */
} tally_move;

/* All zeros has no move under way. */
typedef struct tally_blocks {
    tally_move move;
    enum { TALLY_MOVED, TALLY_MOVING_STARTS, TALLY_MOVING_RESTS } stage;
    tally_call lowest; /* Of the parties' calls, once the starts of their frames are here. */
    size_t longest;    /* Likewise, of what travels of their frames. */
    double waited;     /* Seconds in the transport's finish, since the caller last cleared it. */
    bool is_refused;   /* The failure lay in a frame, so the transport still works. */
    tally_buffer sent, starts, rests, joined;
} tally_blocks;

void tally_blocks_free(tally_blocks *blocks);

tally_status tally_blocks_start(tally_blocks *blocks, const tally_move *move, tally_error *error);

/* Goes on until the stage is TALLY_MOVED, or as far as it can without waiting. A damaged frame, or
 * one of another version, is TALLY_SYNC. */
tally_status tally_blocks_go_on(tally_blocks *blocks, bool may_wait, tally_error *error);

/* Fills `error` for a frame that makes no sense, and returns TALLY_SYNC. */
tally_status tally_fail_frame(tally_error *error, int rank);

#endif
