/* Gathers one frame of any length from every rank: with one all-gather, or in a large job along a
 * tree, on which the frames of neighbouring ranks become one.
 *
 * A metric takes at most 32 bytes from each rank. New names, or a frame longer than the recent
 * ones, cost a second pass. */
#ifndef TALLY_EXCHANGE_GATHER_H
#define TALLY_EXCHANGE_GATHER_H

#include "exchange/tree.h"

/* How frames of some kind become one on the tree. That may take a second walk. */
typedef struct tally_merger {
    /* Writes what this rank gives to a walk, and may set `*tail`. For a second walk, `first` is
     * what the first one gave, as `unpack` left it. */
    tally_status (*pack)(void *context, const tally_frame *mine, tally_frame *first,
                         tally_buffer *body, tally_cursor *tail, tally_error *error);
    tally_merge merge;
    /* Turns what a walk gave into a frame like a rank's own. False if it takes a second walk. */
    bool (*unpack)(void *context, tally_frame *merged);
} tally_merger;

typedef struct tally_gather {
    tally_transport transport;
    /* For all frames but messages. Without one, only equal frames become one. */
    const tally_merger *merger;
    void *merger_context;

    /* These hold from the end of a gather to the start of the next. */
    tally_frame mine;
    tally_frame *frames; /* In order of rank. */
    int *first_ranks;    /* Of each frame, if they are fewer than the ranks. */
    int frame_count;
    tally_call lowest;
    tally_callers callers;
    bool is_merged; /* The merger has made one frame of all, with a tail only as it sees fit. */

    enum { TALLY_GATHERED, TALLY_GATHERING, TALLY_FIRST_WALK, TALLY_SECOND_WALK } stage;
    size_t frame_capacity, first_rank_capacity;
    tally_blocks blocks;
    tally_sizing sizing; /* Of the all-gather. */
    tally_tree tree;
} tally_gather;

/* The ranks that a gathered frame stands for. */
static inline tally_span tally_span_of(const tally_gather *gather, int index) {
    int world_size = gather->transport.world_size;
    if (gather->frame_count == world_size)
        return (tally_span){index, 1};
    int end = index + 1 < gather->frame_count ? gather->first_ranks[index + 1] : world_size;
    return (tally_span){gather->first_ranks[index], end - gather->first_ranks[index]};
}

/* The gathered frame that stands for `rank`. */
tally_frame *tally_frame_of(const tally_gather *gather, int rank);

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
 * time, and the bytes of `mine` must stay as they are until it has finished. A transport that
 * cannot start a call and return does all its waiting in one of the halves. After a failure of any
 * of the three, only disconnect and free may follow; they may also follow the start. */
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

#endif
