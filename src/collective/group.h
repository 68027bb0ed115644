/* The round that every collective makes: each rank says what it is doing, and adds a payload. */
#ifndef TALLY_COLLECTIVE_GROUP_H
#define TALLY_COLLECTIVE_GROUP_H

#include "exchange/gather.h"
#include "steptally/collective.h"

struct tally_group {
    tally_gather gather;
    bool failed;
    /* Rounds take turns, because on one rank a result points into its round's own frame and may be
     * the next round's argument. */
    tally_buffer frames[2];
    unsigned turn;
    tally_cursor *purposes; /* By rank, as are the next two. */
    tally_cursor *payloads;
    tally_parcel *parcels;
};

/* Starts this rank's frame, and gives the buffer to which the payload is then added. */
tally_buffer *tally_round_begin(tally_group *group, const char *purpose);

/* Collective. Fills `payloads`, if all ranks gave the same purpose. */
tally_status tally_round_finish(tally_group *group, tally_error *error);

/* Collective. Tells the other ranks of a bad argument, and gives TALLY_INVALID. */
tally_status tally_round_refuse(tally_group *group, tally_error *error, const char *format, ...)
    TALLY_PRINTF(3);

/* For a payload that makes no sense. Gives TALLY_SYNC. */
tally_status tally_round_damaged(tally_group *group, int rank, tally_error *error);

static inline void tally_put_number(tally_buffer *buffer, tally_value number) {
    tally_put_u8(buffer, (uint8_t)number.kind);
    tally_put_u64(buffer, (uint64_t)number.as_int);
}

static inline tally_value tally_get_number(tally_cursor *cursor) {
    uint8_t kind = tally_get_u8(cursor);
    if (kind > TALLY_FLOAT)
        tally_cursor_fail(cursor);
    return kind == TALLY_FLOAT ? tally_float(tally_get_f64(cursor))
                               : tally_int((int64_t)tally_get_u64(cursor));
}

#endif
