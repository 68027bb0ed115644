/* Collectives of numbers and text, over any transport.
 *
 * All ranks make the same calls in the same order, and calls on one group must not overlap. Calls
 * that disagree give TALLY_SYNC on every rank, with what each rank asked for, and the group stays
 * usable. A bad argument is TALLY_INVALID on its own rank and TALLY_SYNC on the others. Once the
 * ranks can no longer stay in step, the group has failed and every call gives TALLY_SYNC. */
#ifndef STEPTALLY_COLLECTIVE_H
#define STEPTALLY_COLLECTIVE_H

#include "steptally/transport.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally_group tally_group;

/* Never communicates. A NULL `transport` is one process. The group copies the struct and releases
 * it, also if opening fails, so it cannot be a run's as well. The caller owns `*group`. */
TALLY_API tally_status tally_group_open(const tally_transport *transport, tally_group **group,
                                        tally_error *error);
/* Never communicates. Takes NULL. */
TALLY_API void tally_group_free(tally_group *group);
/* Whether every later call will give TALLY_SYNC. Never communicates. */
TALLY_API bool tally_group_has_failed(const tally_group *group);

/* Returns once all ranks have called it. */
TALLY_API tally_status tally_barrier(tally_group *group, tally_error *error);

typedef enum tally_op {
    TALLY_OP_SUM = 0,
    TALLY_OP_MEAN = 1, /* NaN if every weight is 0. */
    TALLY_OP_MIN = 2,
    TALLY_OP_MAX = 3,
    TALLY_OP_PRODUCT = 4, /* Exact for ints while it fits int64; else rounded at each rank. */
    TALLY_OP_AND = 5,     /* Bitwise, of ints, as is the next. */
    TALLY_OP_OR = 6
} tally_op;

/* Sum, mean, min and max are what a metric with one value a rank would give: exact, and rounded
 * once. Only the mean uses `weight`. */
TALLY_API tally_status tally_all_reduce(tally_group *group, tally_op op, tally_value value,
                                        tally_value weight, tally_value *result,
                                        tally_error *error);

typedef enum tally_parcel_kind {
    TALLY_PARCEL_NUMBER = 0,
    TALLY_PARCEL_BOOL = 1, /* `number` is the int 0 or 1. */
    TALLY_PARCEL_TEXT = 2, /* In `bytes`. It may hold NULs, and is not checked to be UTF-8. */
    TALLY_PARCEL_BYTES = 3
} tally_parcel_kind;

/* What one rank gives. The bytes of a result are followed by a NUL, and live until the group's next
 * call has returned. */
typedef struct tally_parcel {
    tally_parcel_kind kind;
    tally_value number;
    const void *bytes;
    size_t length;
} tally_parcel;

/* Sets `*parcels` to every rank's parcel, by rank, which the group owns. Kinds and lengths may
 * differ. `purpose` may be NULL; otherwise it must agree, and completes "rank 0 called ..." if it
 * does not. */
TALLY_API tally_status tally_all_gather(tally_group *group, const char *purpose,
                                        const tally_parcel *parcel, const tally_parcel **parcels,
                                        tally_error *error);

/* Sets `*parcel` to that of the rank `source`. It costs as much as gathering one from each. */
TALLY_API tally_status tally_broadcast(tally_group *group, int source, tally_parcel *parcel,
                                       tally_error *error);

/* For a rank that cannot make the call that the others are in: gives them TALLY_SYNC and `reason`,
 * where they would otherwise wait. */
TALLY_API void tally_refuse_call(tally_group *group, const char *reason);

#ifdef __cplusplus
}
#endif

#endif
