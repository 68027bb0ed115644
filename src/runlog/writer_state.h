/* The inside of the writer, for writer.c, opening.c, config_updates.c and rewind.c. */
#ifndef TALLY_RUNLOG_WRITER_STATE_H
#define TALLY_RUNLOG_WRITER_STATE_H

#include "runlog/branches.h"

struct tally_writer {
    char *path;
    int fd; /* The appender closes it. */
    bool importing;
    tally_appender *appender;
    tally_feed *feed;
    tally_warnings *warnings;

    tally_replay replay;   /* Its digest takes in each record as it is gathered. */
    tally_buffer gathered; /* Whole records, which belong at `end`. */
    uint64_t end;          /* Of what the appender has taken. */

    int64_t place; /* The sequence number after the last that the run is known to have used. */
    tally_branches branches; /* Empty until the run goes back. */
    int64_t changes_step;    /* From which `replay.changes` hold, unless the run goes elsewhere. */

    uint64_t digest_end;  /* Where the last digest is. */
    uint64_t digest_size; /* About what the next will take. */
    uint64_t contents_since_digest;
    bool digest_owed; /* A record was lost for want of memory, and a digest makes up for it. */

    size_t named;        /* The series that the file has names for. */
    tally_numbers known; /* The log's number for each of the caller's series. */
    uint32_t *numbers;   /* For the points of the row in hand. */
    size_t numbers_capacity;
    tally_point_array totals;

    uint64_t contents_waiting; /* At most so many of the bytes that wait are attachments. */
    int64_t dropped_attachments;
    int64_t dropped_rows;
    int64_t dropped_reported; /* In events. */
    bool lost_record;         /* An event, settings or the end, for want of memory. */
    bool warned_of_wait;
};

/* The time to put on a record that has none of its own. */
double tally_writer_time(const tally_writer *writer);
bool tally_writer_is_digest_due(const tally_writer *writer);
void tally_writer_add_digest(tally_writer *writer);
/* Warns that memory was short for a record. `what` is such as "an event is". */
void tally_writer_report_missing(tally_writer *writer, const char *what);
/* The event of a changed setting waits, since a load or a rewind may yet move its step. Meanwhile a
 * change record keeps it for the next opening, in case the job is killed. */
void tally_writer_hold_change(tally_writer *writer, const char *key, const char *message,
                              int64_t step);

#endif
