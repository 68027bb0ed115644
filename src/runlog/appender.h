/* Getting records into the file and onto the disk, whatever the disk does.
 *
 * On a healthy local disk the caller writes them itself. Otherwise they join a backlog, which a
 * thread writes. A second thread syncs, so that a slow sync never holds up a write. All calls are
 * from the writer's thread.
 *
 * - On a local disk there is one write for each exchange, and a sync every 2 s. After a write that
 *   took over 100 ms, the thread writes, for the next 30 s and until the disk keeps up.
 * - On any file system that is not known to be local, the thread always writes. An exchange waits
 *   100 ms for it at most, and not again until it has caught up. Up to 8 MiB are kept until they
 *   are synced, and written again if the sync fails.
 * - Rows that do not fit the backlog are counted in a "dropped" event, and in a warning at closing.
 * - A flush or a close returns with a warning after 30 s without progress, or after half a second
 *   if the disk has failed from the start, as when a run is reopened on a full one. The lock is
 *   kept until a hung write returns. A new run that cannot write its header is an error.
 * - A log that is removed or replaced gives one warning, at the next sync. A folder that is only
 *   renamed keeps its rows, and its sinks wait for `steptally sync`. */
#ifndef TALLY_RUNLOG_APPENDER_H
#define TALLY_RUNLOG_APPENDER_H

#include "runlog/feed.h"
#include "runlog/lock.h"

typedef struct tally_appender tally_appender;

/* Records that wait in memory for the disk. Bytes never move once they are in, so that one thread
 * can write them out while another adds more. */
typedef struct tally_chunk {
    struct tally_chunk *next;
    uint64_t offset; /* In the file. The next chunk starts where this one ends. */
    size_t length;
    size_t capacity;
    uint8_t bytes[]; /* Whole records. */
} tally_chunk;

typedef struct tally_appender_file {
    int fd;
    tally_lock *lock;
    const char *dir;
    uint64_t size;
    bool always_direct; /* The caller would rather wait for the disk. */
    bool is_reopened;
    bool is_torn; /* The bytes after `size` have yet to be cut off, which may itself take room. */
} tally_appender_file;

/* On success it owns the descriptor and the lock. */
tally_status tally_appender_start(const tally_appender_file *file, tally_feed *feed,
                                  tally_warnings *warnings, tally_appender **appender,
                                  tally_error *error);
/* Drops the backlog. If a write hangs, its thread is left to close the file and release the lock,
 * so that the write cannot land on a later writer's records. */
void tally_appender_stop(tally_appender *self);

/* Takes whole records, or none of them if they must wait and memory is short. */
bool tally_appender_put(tally_appender *self, const void *records, size_t count);
/* Whether the next put goes through the backlog. */
bool tally_appender_is_queueing(const tally_appender *self);
/* The bytes that the file has yet to take. */
uint64_t tally_appender_waiting(tally_appender *self);
/* The errno value of a failure that is not yet made good, or 0. */
int tally_appender_failure(tally_appender *self);

/* Waits until all is on the disk; or without `to_disk` only until all is written or a write has
 * failed, which shows that the file system answers. False after 30 s without progress, or after a
 * moment if it has been so before and nothing has moved since, or if the disk has failed
 * from the reopening on. */
bool tally_appender_wait(tally_appender *self, bool to_disk);

/* Keeps the backlog from being freed, and gives its first chunk: the file has all before that.
 * `*safe` is where the bytes start that may never reach the file. */
const tally_chunk *tally_appender_pin(tally_appender *self, uint64_t *safe);
void tally_appender_unpin(tally_appender *self);

#endif
