/* Reading back a writer's records, wherever they are: in the file, in the backlog, or gathered. */
#ifndef TALLY_RUNLOG_WRITTEN_H
#define TALLY_RUNLOG_WRITTEN_H

#include "runlog/appender.h"
#include "runlog/scanner.h"

typedef struct tally_written {
    tally_scanner file; /* It ends where the backlog starts. */
    const tally_chunk *backlog;
    const tally_buffer *gathered;
    uint64_t gathered_offset;
    uint64_t position;        /* Of the next record. The caller may set it to that of any. */
    const tally_chunk *chunk; /* The last that was read, or NULL. */
} tally_written;

/* As tally_scanner_next, except that a copy in memory keeps its own type. */
tally_status tally_written_next(tally_written *log, tally_record *record, tally_error *error);

#endif
