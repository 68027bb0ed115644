/* The run log's reader: a stream of entries, in memory that does not grow with the rows.
 *
 * Opening reads the file's tail, which restates the names, the config and all cuts (rewinds and
 * restores). So a reader can start anywhere, and knows from its first row which are superseded. */
#ifndef TALLY_RUNLOG_READER_H
#define TALLY_RUNLOG_READER_H

#include "base/attachments.h"
#include "base/config.h"
#include "base/file.h"
#include "runlog/cuts.h"
#include "steptally/read.h"

typedef struct tally_log_reader tally_log_reader;

typedef enum tally_entry_kind {
    TALLY_ENTRY_NONE, /* The end, for now: a follower may ask again later. */
    TALLY_ENTRY_ROW,  /* It has no points if it was written for its attachments alone. */
    TALLY_ENTRY_EVENT,
    TALLY_ENTRY_CONFIG,  /* The config changed here; see tally_log_reader_config. */
    TALLY_ENTRY_OPENING, /* A writer opened the run. */
    TALLY_ENTRY_END,     /* That writer ended it. Another opening may follow. */
    TALLY_ENTRY_CUT,     /* Rows before this entry were superseded, or made live again. */
    TALLY_ENTRY_DAMAGE
} tally_entry_kind;

/* What an entry points to lasts until the reader's next call; the points' names, until it is
 * freed. */
typedef struct tally_entry {
    tally_entry_kind kind;
    uint64_t offset;  /* Where it starts in the file. */
    double wall_time; /* Of any entry but damage. */
    bool superseded;  /* A row that only TALLY_READ_SUPERSEDED gives. */
    union {
        tally_row row;
        tally_event event;
        tally_outcome outcome;
        tally_cut cut;
        /* Bytes skipped from `offset` on. 0 stands for a series whose name is lost, and is given
         * once for it: its points are left out. */
        uint64_t damaged_bytes;
    };
} tally_entry;

enum {
    TALLY_READ_FOLLOW = 1,    /* Go on past where the file ended when it was opened. */
    TALLY_READ_SUPERSEDED = 2 /* Give superseded rows too. */
};

/* Whether a file that starts with these bytes is a run log, if perhaps a damaged one. */
bool tally_is_run_log(const void *bytes, size_t count);

/* `path` is a run log or its folder. TALLY_FORMAT if it is something else, or of a newer version.
 * A file that ends within its header is a run log with no entries. */
tally_status tally_log_reader_open(const char *path, unsigned flags, tally_log_reader **reader,
                                   tally_error *error);
/* Takes NULL. */
void tally_log_reader_free(tally_log_reader *reader);

/* Fails only for want of memory or on an I/O error, and may then be called again. */
tally_status tally_log_reader_next(tally_log_reader *reader, tally_entry *entry,
                                   tally_error *error);

/* As tally_reader_list_attachments and tally_reader_fetch. The names last until it is freed. */
void tally_log_reader_list(tally_log_reader *reader, unsigned kinds);
tally_status tally_log_reader_fetch(const tally_log_reader *reader, const tally_attachment *listed,
                                    tally_attachments *fetched, tally_error *error);

/* The offset just after the last entry given. It holds for good in the log of this run id. */
uint64_t tally_log_reader_position(const tally_log_reader *reader);
/* Goes to a position, or to the start with 0. False, with nothing changed, if that is past the
 * end, as when a power cut has taken the file's tail. */
bool tally_log_reader_seek(tally_log_reader *reader, uint64_t position);

/* The file's size at this moment, or UINT64_MAX if that is not known. */
uint64_t tally_log_reader_file_size(const tally_log_reader *reader);

/* Adds TALLY_READ_FOLLOW to its flags. */
void tally_log_reader_follow(tally_log_reader *reader);
/* Whether its path still leads to the log that it has read. */
bool tally_log_reader_is_current(tally_log_reader *reader);
/* Closes the file and frees its buffers, and opens the path again. Nothing else may come between.
 */
void tally_log_reader_rest(tally_log_reader *reader);
tally_status tally_log_reader_wake(tally_log_reader *reader, tally_error *error);
/* tally_check_within for its file. */
tally_status tally_log_reader_confine(const tally_log_reader *reader, const char *root,
                                      tally_error *error);

/* The last state of another run that was loaded, and not left again by a restore, among the entries
 * given so far. False if there is none. */
bool tally_log_reader_parent(const tally_log_reader *reader, char run_id[TALLY_RUN_ID_SIZE],
                             int64_t *step);

/* The rest tell of the whole log, as far as the opening or later reading has seen it. */

/* Where the last whole record ends. */
uint64_t tally_log_reader_size(const tally_log_reader *reader);
/* Bytes after that when the reader opened: a record that was cut short or is being written. */
uint64_t tally_log_reader_torn_bytes(const tally_log_reader *reader);
/* Empty if the file ends within its header. */
const char *tally_log_reader_run_id(const tally_log_reader *reader);
double tally_log_reader_start_time(const tally_log_reader *reader);
const tally_config *tally_log_reader_config(const tally_log_reader *reader);
/* The sequence number of the newest cut, or -1. Rows that were read under another may be stale. */
int64_t tally_log_reader_last_cut(const tally_log_reader *reader);

/* ---- A summary, which takes a time that does not depend on the log's length ---- */

static inline tally_run_state tally_state_after(tally_outcome outcome) {
    if (outcome == TALLY_FINISHED)
        return TALLY_STATE_FINISHED;
    return outcome == TALLY_FAILED ? TALLY_STATE_FAILED : TALLY_STATE_EXITED;
}

/* A run of a format that does not say counts as finished. */
static inline tally_outcome tally_outcome_of(tally_run_state state) {
    if (state == TALLY_STATE_FINISHED || state == TALLY_STATE_UNKNOWN)
        return TALLY_FINISHED;
    return state == TALLY_STATE_FAILED ? TALLY_FAILED : TALLY_EXITED;
}

/* As of the reader's opening. */
typedef struct tally_log_summary {
    tally_run_state state;
    int64_t rows;      /* Live rows written, with any that damage has taken since. */
    int64_t last_step; /* Of the last live row, like `last_epoch`; 0 if there is none. */
    int64_t last_epoch;
    double last_time; /* Of the last row, event, opening or end. */
    size_t count;
    const tally_point *points; /* The last live point of each series. The reader owns them. */
} tally_log_summary;

tally_status tally_log_reader_summary(tally_log_reader *reader, tally_log_summary *summary,
                                      tally_error *error);
/* Whether a writer has the run now. Asking takes no lock. Where the file system has no locks, this
 * is whether the file changed in the last ten minutes. */
bool tally_log_reader_has_writer(const tally_log_reader *reader);

#endif
