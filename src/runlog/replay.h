/* Turning records into entries and into a digest: what the reader and the writer share.
 *
 * Counters records and ends carry a place, the sequence number of the next row. A row without
 * points takes a number and is not written, so a writer adds a counters record where a state may
 * be saved after such rows. Rows are therefore missing if a state's place is beyond all that the
 * records of its opening reach, and its counters are not those of the last of them. An end
 * without a place reaches all of its opening.
 *
 * For the name and rank in the first release's events, see migrate_nonfinite in replay.c. */
#ifndef TALLY_RUNLOG_REPLAY_H
#define TALLY_RUNLOG_REPLAY_H

#include "runlog/digest.h"
#include "runlog/reader.h"
#include "runlog/scanner.h"

/* All zeros is ready for tally_replay_load. */
typedef struct tally_replay {
    tally_digest digest;
    bool header_damaged;
    uint64_t file_size;       /* When it was loaded. */
    uint64_t end;             /* The digest has taken in all before this. 0 with no whole header. */
    uint64_t digest_offset;   /* Where the loading started. */
    tally_point_array points; /* Of the last row. */
    tally_buffer text;        /* Of the last event. */
    tally_buffer changes;     /* The payloads, each sized, of the changes that have no event yet. */
    uint64_t after_aside;     /* 1 plus the sequence number in the latest aside record, or 0. */
} tally_replay;

void tally_replay_free(tally_replay *replay);

/* Reads the header, the last digest and the records after it. The scanner's end becomes the file's.
 */
tally_status tally_replay_load(tally_replay *replay, tally_scanner *scanner, tally_error *error);

/* Decodes a record, and takes it in if it is past `end`. A malformed one is a damage entry; one
 * that says nothing to a reader, or is of an unknown type, is TALLY_ENTRY_NONE. */
tally_status tally_replay_record(tally_replay *replay, tally_record *record, tally_entry *entry,
                                 tally_error *error);

/* Adds to `changes`. It fails only for want of memory. */
tally_status tally_replay_keep_change(tally_replay *replay, tally_cursor payload);

/* For a pass over the rows alone, which must show it every record. False unless this one is a row,
 * whose head it has then read. */
bool tally_replay_row_head(tally_replay *replay, tally_record *record, tally_row *row);

/* Counts a live row in the digest. Its head has been read from `record`. */
tally_status tally_replay_count_row(tally_replay *replay, tally_record *record,
                                    const tally_row *row, tally_error *error);

/* Makes a stale digest fresh, by a pass over all rows that it has taken in. */
tally_status tally_replay_recount(tally_replay *replay, int fd, const char *path,
                                  tally_error *error);

#endif
