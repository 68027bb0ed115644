/* Turning records into entries and into a digest: what the reader and the writer share. */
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
} tally_replay;

void tally_replay_free(tally_replay *replay);

/* Reads the header, the last digest and the records after it. The scanner's end becomes the file's.
 */
tally_status tally_replay_load(tally_replay *replay, tally_scanner *scanner, tally_error *error);

/* Decodes a record, and takes it in if it is past `end`. A malformed one is a damage entry; one
 * that says nothing to a reader, or is of an unknown type, is TALLY_ENTRY_NONE. */
tally_status tally_replay_record(tally_replay *replay, tally_record *record, tally_entry *entry,
                                 tally_error *error);

/* A pass over all rows that makes the digest fresh, and finds what its newest cut has changed. */
typedef struct tally_recount {
    tally_liveness before; /* That cut. */
    tally_liveness after;
    bool changed;
    bool revives;
    int64_t least_step; /* Among the rows changed, like `first_epoch`. */
    int64_t first_epoch;
} tally_recount;

/* Starts with the file's first `end` bytes. The recount needs tally_recount_free in any case. */
tally_status tally_recount_file(tally_recount *recount, tally_replay *replay, int fd,
                                const char *path, uint64_t end, tally_error *error);
/* Goes on with whole records in memory that belong at `offset`. */
tally_status tally_recount_bytes(tally_recount *recount, tally_replay *replay, const uint8_t *bytes,
                                 size_t count, uint64_t offset, tally_error *error);
void tally_recount_free(tally_recount *recount);

#endif
