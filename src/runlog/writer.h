/* The run log's writer. Once it is open, nothing that it adds can fail or wait for long: what the
 * disk does not take waits in memory for a background thread, with a warning. */
#ifndef TALLY_RUNLOG_WRITER_H
#define TALLY_RUNLOG_WRITER_H

#include "base/config.h"
#include "base/warnings.h"
#include "runlog/feed.h"

typedef struct tally_writer tally_writer;

/* Where a run stands. A row implies {its step + 1, its epoch, its step}. */
typedef struct tally_counters {
    int64_t step; /* Of the next commit. */
    int64_t epoch;
    int64_t last_step; /* Of the last commit; 0 if there was none. */
} tally_counters;

typedef struct tally_writer_start {
    char run_id[TALLY_RUN_ID_SIZE];
    double start_time; /* Of the first opening. */
    bool resumed;
    tally_counters counters;
    /* Above any number that an earlier opening can have used, written or not: a saved state may
     * point past the last row that reached the file. */
    int64_t sequence;
    uint64_t position; /* Of this opening in the file, for tally_log_reader_seek. */
} tally_writer_start;

/* Makes `dir` if need be, takes the lock, and continues the log there or starts one. `part` is as
 * in parts.h, or NULL for the main log. */
tally_status tally_writer_open(const char *dir, const char *part, bool resume,
                               tally_warnings *warnings, tally_writer **writer,
                               tally_writer_start *start, tally_error *error);

/* These four gather records for the next tally_writer_append. */
void tally_writer_add_row(tally_writer *writer, const tally_row *row);
void tally_writer_add_event(tally_writer *writer, const tally_event *event);
void tally_writer_add_counters(tally_writer *writer, const tally_counters *counters);
/* The settings have passed tally_config_check. Each value that changes also becomes a "config"
 * event at `step`, which waits for a row from that step on, a flush or the end. */
void tally_writer_add_config(tally_writer *writer, const tally_setting *settings, size_t count,
                             int64_t step);

/* All that has been recorded, also by earlier openings. */
const tally_config *tally_writer_config(const tally_writer *writer);

/* The run goes from one step to another. Changes of the config that were to hold from the one hold
 * from the other. */
void tally_writer_move_changes(tally_writer *writer, int64_t from, int64_t to);

/* Says which sequence number is next, for the next counters or end to record. False if that is no
 * news. It is news after rows that had no points, and were left out. */
bool tally_writer_reach(tally_writer *writer, int64_t place);

/* Hands the gathered records to the kernel in one write. */
void tally_writer_append(tally_writer *writer);
/* Whether tally_writer_append may wait for the background thread, as on a network file system. */
bool tally_writer_append_waits(const tally_writer *writer);

/* Supersedes the live rows at or after `step`, and sets `*epoch` to that of the first, if any.
 * `sequence` is the rewind's own place among the rows. */
tally_status tally_writer_rewind(tally_writer *writer, int64_t sequence, int64_t step,
                                 int64_t *epoch, tally_error *error);
/* Makes the rows that were live when the next sequence number was `place` the live ones again. */
tally_status tally_writer_restore(tally_writer *writer, int64_t sequence, int64_t place,
                                  tally_error *error);

/* For a state of another run, named as in a load record: restores to where this run stood when it
 * first loaded that. */
tally_status tally_writer_restore_other(tally_writer *writer, int64_t sequence, const char *state,
                                        tally_error *error);
/* Whether the log lacks the last rows before a place, at which the run had these counters. They
 * are then missing from `*step` on. */
bool tally_writer_lacks(tally_writer *writer, int64_t place, const tally_counters *counters,
                        int64_t *step);
/* Likewise before step `wanted`, for a run that stands at `*step`. That is known only of a log that
 * has had a row at every step. */
bool tally_writer_lacks_steps(tally_writer *writer, int64_t wanted, int64_t *step);

/* After an opening or a rewind: the last live point of each series with TALLY_POINT_TOTAL. The
 * writer owns them until its next call. */
tally_status tally_writer_totals(tally_writer *writer, const tally_point **points, size_t *count,
                                 tally_error *error);

/* Appends, then waits until all is on the disk, or warns after 30 s without progress. */
void tally_writer_flush(tally_writer *writer);
/* Records the end and flushes. The lock is kept, for the sinks, until tally_writer_free. */
void tally_writer_end(tally_writer *writer, const tally_counters *counters, tally_outcome outcome);
/* Takes NULL. It never waits for a write that hangs. Not for a forked child. */
void tally_writer_free(tally_writer *writer);

/* Borrowed: a follower retains it. */
tally_feed *tally_writer_feed(const tally_writer *writer);

/* ---- Importing a run that happened elsewhere ---- */

/* Starts a run at `start_time` in a folder that holds none. Its rows' sequence numbers start at 0.
 * Appending waits for the disk however slow it is, and the config and the end are stamped with the
 * time of the last row or event. */
tally_status tally_writer_open_import(const char *dir, double start_time, tally_warnings *warnings,
                                      tally_writer **writer, tally_error *error);
/* Fails if a write has failed and is not yet made good, or if anything was dropped. An import asks
 * after each append and after the end. */
tally_status tally_writer_check(tally_writer *writer, tally_error *error);

#endif
