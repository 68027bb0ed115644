/* What the ranks have sent of one scope in one exchange. Every rank does the same work on the same
 * bytes, and so gets the same results. */
#ifndef TALLY_EXCHANGE_INBOX_H
#define TALLY_EXCHANGE_INBOX_H

#include "exchange/gather.h"
#include "exchange/section.h"

/* All zeros is ready to be opened. */
typedef struct tally_inbox {
    struct tally_sender *senders; /* One a frame, then perhaps this rank's local frame. */
    size_t sender_count, sender_capacity;
    int frame_count;
    uint32_t *declared; /* The catalog's number for each declaration of each sender. */
    size_t declared_count, declared_capacity;
    int clock; /* The sender that times the rates. */

    uint64_t place;    /* The lowest of the ranks that are in the lowest call. */
    bool is_one_place; /* All senders are there. */
    uint8_t open_step; /* What the step that the ranks close has, as in a tail. */
    tally_nanoseconds nanoseconds;
    tally_seconds seconds;
} tally_inbox;

void tally_inbox_free(tally_inbox *inbox);

/* Starts on the gathered frames, which must live until the exchange ends. */
tally_status tally_inbox_open(tally_inbox *inbox, tally_gather *gather, int writer_rank,
                              tally_error *error);

/* Takes the next scope off the frames, and agrees on its new metrics, among them this rank's
 * `declared`. After any failure, the catalog can only be freed. */
tally_status tally_inbox_next_scope(tally_inbox *inbox, tally_gather *gather, tally_frame *local,
                                    tally_catalog *catalog, const tally_metric_list *declared,
                                    tally_error *error);

/* The same for two frames on the tree. `writers` is the one that has the writer's clock, or else 0.
 * A scope's tails are read apart from its bodies, and then take the place of their rates. */
tally_status tally_inbox_open_pair(tally_inbox *inbox, tally_pair *pair, int writers,
                                   tally_error *error);
tally_status tally_inbox_read_scope(tally_inbox *inbox, tally_catalog *catalog, tally_error *error);
tally_status tally_inbox_read_tails(tally_inbox *inbox, tally_error *error);

/* Whether any rank has another section in that part. */
bool tally_inbox_has(const tally_inbox *inbox, tally_part part);

/* Combines each rank's next section of a part into `section`. */
tally_status tally_inbox_combine(tally_inbox *inbox, tally_part part, tally_catalog *catalog,
                                 tally_section *section, tally_error *error);

#endif
