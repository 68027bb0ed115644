/* For those who connect steptally to a distributed engine. A transport needs one operation: an
 * all-gather of byte blocks of equal size. With a swap between two ranks as well, a large job
 * combines along a tree, and a rank talks to only about log2(world size) others. */
#ifndef STEPTALLY_TRANSPORT_H
#define STEPTALLY_TRANSPORT_H

#include "steptally/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally_transport {
    size_t size;
    const char *name; /* Such as "mpi". It must agree between ranks, and live until `release`. */
    int rank;
    int world_size;
    void *self; /* Passed to the functions below. */

    /* Fills `blocks` with every rank's `block`, in order of rank. All ranks give the same
     * `block_size`. When a rank is gone or late, fill `error` and return TALLY_SYNC. After a
     * failure it is not called again, and must no longer touch either buffer. */
    tally_status (*all_gather)(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error);

    /* Called once, last, and not in a forked child. It must not wait for other ranks. Optional. */
    void (*release)(void *self);

    /* The rest is optional, but must be there on all ranks or on none. It splits an operation into
     * a start, which should not wait, and `finish`, which either start needs. One operation is
     * under way at a time, and its `block` stays as it is until `finish` or `release`. Failures are
     * as for `all_gather`. */

    /* Starts an all-gather, so that a run with a lag can train meanwhile. Other ranks may make the
     * same one with `all_gather`. */
    tally_status (*start_all_gather)(void *self, const void *block, size_t block_size,
                                     tally_error *error);

    /* Starts to swap blocks with the rank `peer`, which makes the same call with this rank and the
     * same `block_size`. The other ranks take no part. A transport whose engine can only block may
     * just note the arguments, and swap in `finish`. */
    tally_status (*start_swap)(void *self, int peer, const void *block, size_t block_size,
                               tally_error *error);

    /* Says, without waiting, whether `finish` would return at once. A run with a lag overlaps
     * its exchanges with training only if this is given, and a start may then fall anywhere among
     * the job's own collectives. */
    tally_status (*is_done)(void *self, bool *done, tally_error *error);

    /* Waits for the operation, and fills `received` with every rank's block, or with the peer's.
     * The exchange has already waited for `waited` seconds, which count against a timeout. */
    tally_status (*finish)(void *self, double waited, void *received, tally_error *error);
} tally_transport;

#ifdef __cplusplus
}
#endif

#endif
