/* The reducer: it takes named values, and gives named results that are the same on every rank.
 *
 * Its caller defines metrics in its scopes, logs to them, and says when their windows close. It
 * knows no folder and counts no steps. */
#ifndef TALLY_EXCHANGE_REDUCER_H
#define TALLY_EXCHANGE_REDUCER_H

#include "base/caller.h"
#include "exchange/merging.h"

/* The name tally_reducer is taken, by the bits for mean, sum and so on. */
typedef struct tally_job_reducer {
    tally_caller caller;
    tally_gather gather;
    int writer_rank;
    tally_scope *scopes; /* The caller's. */
    unsigned scope_count;
    unsigned saved_count; /* The first so many scopes go into a saved state. */

    tally_error nonfinite; /* To be raised on all ranks, unless its status is OK. */

    /* What each rank alone knew at the last flush, each sized; empty if all of them are. */
    tally_buffer snapshots;
    bool snapshots_hold; /* No row has been formed since. */

    tally_lanes body, tail; /* Of this rank's frames, from the start of an exchange to its end. */
    double now;             /* When that started, on the steady clock. */
    tally_inbox inbox;
    tally_section section;
    tally_merging merging;
} tally_job_reducer;

/* Starts on one rank. Takes the hooks of `caller`. Free the reducer also after a failure. */
tally_status tally_reducer_init(tally_job_reducer *reducer, const tally_caller *caller,
                                tally_scope *scopes, unsigned scope_count, tally_error *error);

/* Joins the other ranks, before the first exchange, and starts the rates' clocks. Takes over
 * `transport`, also on failure; NULL is one process. */
tally_status tally_reducer_connect(tally_job_reducer *reducer, const tally_transport *transport,
                                   tally_error *error);

/* Refuses further values, and releases the transport. Results stay readable. */
void tally_reducer_close(tally_job_reducer *reducer);
void tally_reducer_free(tally_job_reducer *reducer);

/* For a caller that has just emptied the saved scopes' windows on all ranks. */
static inline void tally_know_all_empty(tally_job_reducer *reducer) {
    tally_buffer_clear(&reducer->snapshots);
    reducer->snapshots_hold = true;
}

/* What a rank wants of an exchange. In each round the lowest request of any rank completes, by call
 * and then by place. The other ranks get its results too, and go round again, so uneven ranks never
 * wait for each other in vain. */
typedef struct tally_request {
    tally_call call;
    uint64_t place; /* How far the rank has come, for a caller whose ranks may pass each other. */
    /* For a call that closes windows, a bit for each scope: those whose step windows close, those
     * whose epoch windows give a result, and those whose epoch windows then stay open. */
    unsigned steps, epochs, kept_epochs;
    const int64_t *step;         /* Of the rows that it closes, or NULL. */
    const tally_buffer *message; /* For any other call but a flush: the frame's tail, or NULL. */
    /* For a commit of a reducer with one scope: what to send in place of the outbox, or NULL. */
    tally_batch *batch;
    unsigned rounds; /* So far. It starts at 0. */
} tally_request;

/* Is given each row. Its results are in the series of the scope's catalog. */
typedef void (*tally_row_taker)(void *context, tally_scope *scope, tally_period period,
                                const tally_section *section);

/* Collective. Makes one round, in which the commits so far become rows as well. After a failure the
 * reducer can only be closed. */
tally_status tally_reducer_exchange(tally_job_reducer *reducer, tally_request *request,
                                    tally_row_taker take, void *context, tally_error *error);

/* The same in two halves, between which values may be logged and committed to batches, and the
 * gather advanced. For a batch, `take` may be NULL: it then keeps its rows, and no result changes.
 */
tally_status tally_reducer_start(tally_job_reducer *reducer, tally_request *request,
                                 tally_error *error);
tally_status tally_reducer_finish(tally_job_reducer *reducer, const tally_request *request,
                                  tally_row_taker take, void *context, tally_error *error);

/* Forms the rows that a batch has kept. It works after a later exchange has failed too. */
tally_status tally_reducer_form_kept(tally_job_reducer *reducer, const tally_batch *batch,
                                     tally_row_taker take, void *context, tally_error *error);

/* Whether the latest round was the request's own. */
static inline bool tally_is_complete(const tally_job_reducer *reducer,
                                     const tally_request *request) {
    return reducer->gather.lowest == request->call && reducer->inbox.place == request->place;
}

#endif
