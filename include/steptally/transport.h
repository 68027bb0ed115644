/* For those who connect steptally to a distributed engine. A transport needs one operation: an
 * all-gather of byte blocks of equal size. */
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
} tally_transport;

#ifdef __cplusplus
}
#endif

#endif
