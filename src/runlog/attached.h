/* The records that come before a row with attachments: their contents, and twice a list of them.
 * Whoever reads only scalars, or only the list, never touches the contents.
 *
 * The three lie straight before the row's own record, and count only with that row, which has no
 * points if it was written for their sake. In the terms of docs/format.md, the list is the row's
 * varint sequence, and then to the end for each attachment:
 *
 *   text name
 *   u8 kind              1 histogram, 2 text, 4 table, 8 image. A reader skips others
 *   signed rank          -1 for none
 *   varint length, crc   of its bytes in the contents, where they lie one after another
 *
 * In those bytes a 0 follows each F7, so that no user's file can pass for a record. Without
 * those zeros they are as base/attachments.h specifies.
 *
 * A reader need not read the contents record, or check its crc, if a right marker and check byte
 * follow it. It finds an item's bytes by counting back from the row, and checks them by the
 * list. So damage there costs that item alone. */
#ifndef TALLY_RUNLOG_ATTACHED_H
#define TALLY_RUNLOG_ATTACHED_H

#include "base/attachments.h"
#include "base/names.h"
#include "runlog/format.h"

/* The row's own record must follow at once. False, with nothing added, if memory is short or they
 * are too long. */
bool tally_put_attached(tally_buffer *buffer, const tally_row *row);

/* A reader's latest list. All zeros is none. */
typedef struct tally_listing {
    tally_names names;
    tally_attachment *items; /* Their places count from the start of the contents. */
    size_t count, capacity;
    int64_t sequence;  /* Of their row. */
    uint64_t offset;   /* Of the list. */
    uint64_t distance; /* From the start of the contents to the row. */
} tally_listing;

void tally_listing_free(tally_listing *listing);

/* Takes the attachments of these kinds from a list record. After a failure there are none. */
tally_status tally_listing_read(tally_listing *listing, const tally_record *record, unsigned kinds);

/* Gives them to the row at `offset`, if they are its own, and has none afterwards. */
void tally_listing_give(tally_listing *listing, uint64_t offset, tally_row *row);

/* Adds a listed attachment, with its content, to `fetched`. TALLY_FORMAT if that is damaged. */
tally_status tally_fetch_attached(int fd, const char *path, const tally_attachment *listed,
                                  tally_attachments *fetched, tally_error *error);

#endif
