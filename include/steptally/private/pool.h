/* Bare exact windows, and their merge over ranks, for an adapter whose framework decides when a
 * window closes. Not installed, not exported and not promised: it is for the Python extension. */
#ifndef STEPTALLY_PRIVATE_POOL_H
#define STEPTALLY_PRIVATE_POOL_H

#include "steptally/steptally.h"
#include "steptally/transport.h"

/* ---- Windows ---- */

typedef struct tally_window tally_window;

/* `reducer` is one of TALLY_MEAN, _SUM, _MIN, _MAX and _LAST. NULL if memory is short. */
tally_window *tally_window_new(tally_reducer reducer);
/* Takes NULL. */
void tally_window_delete(tally_window *window);
void tally_window_empty(tally_window *window);

/* A weight of 0 leaves the value out; a negative or non-finite one is TALLY_INVALID. */
tally_status tally_window_put(tally_window *window, tally_value value, tally_value weight,
                              tally_error *error);

/* False if the window is empty. */
bool tally_window_read(tally_window *window, tally_reducer reducer, tally_value *result);

/* ---- Pools ---- */

/* Merges what the ranks offer under equal keys. A key's text travels once. */
typedef struct tally_pool tally_pool;

/* Where a rank is in the job's course. Positions are ordered as words are in a dictionary. */
enum { TALLY_POSITION_PARTS = 4 };
typedef struct tally_position {
    int64_t parts[TALLY_POSITION_PARTS];
} tally_position;

/* Copies `transport` and releases it, also if opening fails. NULL is one process. */
tally_status tally_pool_open(const tally_transport *transport, tally_pool **pool,
                             tally_error *error);
/* Waits for no rank. Takes NULL. */
void tally_pool_free(tally_pool *pool);

/* Starts this rank's offers for the next exchange. */
void tally_pool_begin(tally_pool *pool, const tally_position *position);

/* A key always goes with the same reducer. With a NULL or empty window it travels alone. */
void tally_pool_offer(tally_pool *pool, const char *key, tally_reducer reducer,
                      const tally_window *window);
void tally_pool_offer_value(tally_pool *pool, const char *key, tally_reducer reducer,
                            tally_value value);

/* Collective. Merges the offers of the ranks at the lowest position, which it gives. The ranks
 * beyond it should offer again. After a failure the pool needs only tally_pool_free. */
tally_status tally_pool_exchange(tally_pool *pool, tally_position *lowest, tally_error *error);

typedef struct tally_pooled {
    const char *key; /* Lives as long as the pool. */
    bool has_value;
    tally_value value;
} tally_pooled;

/* The keys of the latest exchange, in the same order on all ranks. False past the last. */
bool tally_pool_result(tally_pool *pool, size_t index, tally_pooled *result);

#endif
