/* The lock that gives a run one writer. It ends with its process, and a forked child has none. */
#ifndef TALLY_RUNLOG_LOCK_H
#define TALLY_RUNLOG_LOCK_H

#include "base/warnings.h"

typedef struct tally_lock tally_lock;

typedef enum tally_lock_purpose {
    TALLY_LOCK_TO_SYNC, /* To bring sinks up to date. The run does not count as running. */
    TALLY_LOCK_TO_WRITE
} tally_lock_purpose;

/* Locks the run log in `dir`, which must exist, and adds nothing to it. TALLY_BUSY if another has
 * it: at once on this host, after two minutes on another. Where the file system has no locks it
 * succeeds, with a warning. */
tally_status tally_lock_take(const char *dir, tally_lock_purpose purpose, tally_warnings *warnings,
                             tally_lock **lock, tally_error *error);
/* Likewise to write the log of a part, or with NULL the main one. */
tally_status tally_lock_take_part(const char *dir, const char *part, tally_warnings *warnings,
                                  tally_lock **lock, tally_error *error);
/* Locks any file, which it makes if need be, and never waits: TALLY_BUSY if another has it, and
 * TALLY_UNSUPPORTED where there are no locks. The two calls above wait for such a holder. */
tally_status tally_lock_try(const char *path, tally_lock **lock, tally_error *error);
/* Takes NULL. Not for a forked child. */
void tally_lock_release(tally_lock *lock);

/* Whether anybody is known to have the lock of that file, which need not exist. */
bool tally_lock_is_held(const char *path);
/* For the run log that is open as `fd`; see tally_log_reader_has_writer. */
bool tally_lock_has_writer(int fd);

#endif
