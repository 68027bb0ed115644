#include "runlog/appender.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

/* Seconds. */
#define HANDOVER_WAIT 0.1
#define STALL 1.0
#define CAREFUL_SPELL 30.0 /* After a slow write. */
#define SYNC_INTERVAL 2.0
#define PATIENCE 30.0
#define SECOND_CHANCE 0.5
#define RETRY_INTERVAL 0.25

enum {
    WRITE_PIECE = 1 << 20, /* So that a slow disk still shows progress. */
    CHUNK_BYTES = 64 << 10,
    KEPT_UNSYNCED = 8 << 20,
    LAST_BLOCK = 4096 /* Even a full disk takes what fits into it. */
};

typedef enum trouble { TROUBLE_NONE, TROUBLE_SLOW, TROUBLE_FAILED } trouble;

struct tally_appender {
    int fd;
    tally_lock *lock;
    char *dir;
    tally_feed *feed;
    tally_warnings *warnings;
    double scale;
    bool always_direct;
    /* A network file system may report a failed write only at the sync. So there the backlog is
     * kept until then, and is written again. */
    bool remote;
    bool never_direct;
    uint64_t proven_at; /* A disk that fails before this offset was failing at the reopening. */
    bool is_torn;       /* The write thread's own. */
    bool had_name;      /* Some file systems count no names. */
    pthread_t write_thread, sync_thread;

    /* The caller's own. */
    uint64_t end;         /* Of all that was put. */
    double careful_until; /* 0 unless a write was slow. */
    bool behind;          /* A handover timed out, and the thread has not caught up. */
    uint64_t gave_up_at;  /* `progress` when a long wait last timed out. */

    /* The next byte to write. The caller moves it while there is no backlog; else the thread. */
    _Atomic uint64_t cursor;
    atomic_bool has_backlog;

    pthread_mutex_t mutex; /* For the rest. It is never held during a call on the file. */
    pthread_cond_t write_due, sync_due, moved;
    tally_chunk *first, *last; /* The backlog. */
    uint64_t synced;
    uint64_t sync_goal; /* The caller waits for this. */
    uint64_t progress;  /* Counts the writes and syncs that got further. */
    double write_start; /* Of the thread's write in progress, or 0. */
    int write_failure, sync_failure;
    trouble warned;
    bool rewrite_due, pinned, stopping, stopped, abandoned;
};

/* ---- The backlog ---- */

/* False, with nothing added, if memory is short. */
static bool add_records(tally_appender *self, const void *records, size_t count, uint64_t offset) {
    tally_chunk *chunk = self->last;
    if (!chunk || chunk->capacity - chunk->length < count) {
        /* Only small batches share a chunk, so that little of one goes unused. */
        size_t capacity = count > CHUNK_BYTES / 32 ? count : CHUNK_BYTES;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk)
            return false;
        *chunk = (tally_chunk){NULL, offset, 0, capacity};
        *(self->last ? &self->last->next : &self->first) = chunk;
        self->last = chunk;
    }
    memcpy(chunk->bytes + chunk->length, records, count);
    chunk->length += count;
    return true;
}

/* Frees the chunks that end at or before `offset`. */
static void free_chunks(tally_appender *self, uint64_t offset) {
    while (self->first && self->first->offset + self->first->length <= offset) {
        tally_chunk *next = self->first->next;
        free(self->first);
        self->first = next;
    }
    if (!self->first)
        self->last = NULL;
}

/* The chunk that holds `offset`, or NULL. */
static const tally_chunk *find_chunk(const tally_appender *self, uint64_t offset) {
    const tally_chunk *last = self->last;
    const tally_chunk *chunk = last && last->offset <= offset ? last : self->first;
    while (chunk && chunk->offset + chunk->length <= offset)
        chunk = chunk->next;
    return chunk;
}

static void destroy(tally_appender *self) {
    free_chunks(self, UINT64_MAX);
    pthread_mutex_destroy(&self->mutex);
    pthread_cond_destroy(&self->write_due);
    pthread_cond_destroy(&self->sync_due);
    pthread_cond_destroy(&self->moved);
    tally_feed_release(self->feed);
    tally_warnings_release(self->warnings);
    free(self->dir);
    free(self);
}

/* ---- With the mutex held ---- */

/* `cause` is 0 for a disk that is only slow. */
static void warn_once(tally_appender *self, int cause) {
    trouble level = cause ? TROUBLE_FAILED : TROUBLE_SLOW;
    if (level <= self->warned || self->always_direct)
        return;
    self->warned = level;
    tally_error text;
    tally_set_error(&text, TALLY_IO, cause,
                    cause ? "cannot write the run log in \"%s\""
                          : "the disk of the run log in \"%s\" is slow",
                    self->dir);
    tally_warn(self->warnings,
               "%s; training goes on, and up to 64 MiB of rows wait in memory for the disk",
               text.message);
}

static void trim(tally_appender *self) {
    if (self->pinned)
        return;
    uint64_t done = self->cursor;
    if (self->remote) {
        bool is_far_ahead = !self->sync_failure && done > self->synced + KEPT_UNSYNCED;
        done = is_far_ahead ? done - KEPT_UNSYNCED : self->synced;
    }
    free_chunks(self, done);
    self->has_backlog = self->first != NULL;
}

static void write_piece(tally_appender *self, const tally_chunk *chunk) {
    uint64_t offset = self->cursor;
    size_t skip = offset - chunk->offset;
    size_t count = chunk->length - skip < WRITE_PIECE ? chunk->length - skip : WRITE_PIECE;
    self->write_start = tally_steady_time();
    pthread_mutex_unlock(&self->mutex);
    self->is_torn = self->is_torn && ftruncate(self->fd, (off_t)offset) != 0;
    size_t done = self->is_torn ? 0 : tally_write_at(self->fd, chunk->bytes + skip, count, offset);
    int cause = done < count ? errno : 0;
    pthread_mutex_lock(&self->mutex);

    self->write_start = 0;
    self->cursor = offset + done;
    self->write_failure = cause;
    if (cause)
        warn_once(self, cause);
    if (offset + done > self->feed->written) {
        self->feed->written = offset + done;
        self->progress += !self->sync_failure;
    }
    trim(self);
    pthread_cond_signal(&self->moved);
    if (self->sync_goal > self->synced && self->cursor >= self->sync_goal)
        pthread_cond_signal(&self->sync_due);
}

/* Writes to a removed file go on succeeding, so nothing else would tell of the loss. */
static void note_removal(tally_appender *self) {
    if (!atomic_exchange(&self->feed->removed, true))
        tally_warn(self->warnings,
                   "the run log in \"%s\" was removed or replaced while the run was open; "
                   "training goes on, but its rows are lost with it, and so are the later ones",
                   self->dir);
}

static void sync_written(tally_appender *self) {
    uint64_t target = self->cursor;
    pthread_mutex_unlock(&self->mutex);
    int cause = tally_sync_file(self->fd) ? 0 : errno;
    bool is_removed = self->had_name && tally_is_nameless(self->fd);
    pthread_mutex_lock(&self->mutex);

    if (is_removed)
        note_removal(self);
    if (cause)
        warn_once(self, cause);
    if (cause && self->remote && self->first) {
        self->sync_failure = cause;
        self->rewrite_due = true;
        pthread_cond_signal(&self->write_due);
        return;
    }
    self->sync_failure = cause; /* With nothing kept to write again, waiting would not help. */
    self->synced = target;
    self->progress++;
    trim(self);
    pthread_cond_signal(&self->moved);
}

/* ---- The threads ---- */

static bool is_sync_wanted(const tally_appender *self) {
    return self->sync_goal > self->synced && self->cursor >= self->sync_goal && !self->sync_failure;
}

static void *sync_loop(void *argument) {
    tally_appender *self = argument;
    tally_sync_folder(self->dir);
    TALLY_HOLD(&self->mutex);
    while (!self->stopping) {
        if (self->cursor > self->synced && !self->rewrite_due)
            sync_written(self);
        double interval = self->sync_failure ? RETRY_INTERVAL : SYNC_INTERVAL;
        double deadline = tally_steady_time() + interval * self->scale;
        while (!self->stopping && !is_sync_wanted(self) &&
               tally_wait_until(&self->sync_due, &self->mutex, deadline)) {
        }
    }
    return NULL;
}

static void write_until_stopped(tally_appender *self) {
    while (!self->stopping) {
        if (self->rewrite_due) {
            uint64_t kept = self->first->offset;
            self->cursor = kept > self->synced ? kept : self->synced;
            self->rewrite_due = false;
        }
        const tally_chunk *chunk = find_chunk(self, self->cursor);
        if (!chunk) {
            pthread_cond_wait(&self->write_due, &self->mutex);
            continue;
        }
        write_piece(self, chunk);
        if (self->write_failure && !self->stopping)
            tally_wait_until(&self->write_due, &self->mutex,
                             tally_steady_time() + RETRY_INTERVAL * self->scale);
    }
}

/* Closing can hang as a write can, so it is this thread's job too. */
static void *write_loop(void *argument) {
    tally_appender *self = argument;
    pthread_mutex_lock(&self->mutex);
    write_until_stopped(self);
    pthread_mutex_unlock(&self->mutex);
    pthread_join(self->sync_thread, NULL);
    close(self->fd);
    tally_lock_release(self->lock);

    pthread_mutex_lock(&self->mutex);
    self->stopped = true;
    bool abandoned = self->abandoned;
    pthread_cond_signal(&self->moved);
    pthread_mutex_unlock(&self->mutex);
    if (abandoned)
        destroy(self);
    return NULL;
}

static void ask_to_stop(tally_appender *self) {
    TALLY_HOLD(&self->mutex);
    self->stopping = true;
    pthread_cond_signal(&self->write_due);
    pthread_cond_signal(&self->sync_due);
}

static int start_threads(tally_appender *self) {
    int cause = tally_thread_start(&self->sync_thread, "tally-sync", sync_loop, self);
    if (cause)
        return cause;
    cause = tally_thread_start(&self->write_thread, "tally-write", write_loop, self);
    if (cause) {
        ask_to_stop(self);
        pthread_join(self->sync_thread, NULL);
    }
    return cause;
}

/* ---- The caller's side ---- */

tally_status tally_appender_start(const tally_appender_file *file, tally_feed *feed,
                                  tally_warnings *warnings, tally_appender **appender,
                                  tally_error *error) {
    tally_appender *self = malloc(sizeof *self);
    if (!self)
        return tally_fail_memory(error);
    bool remote = !file->always_direct && !tally_is_local_file(file->fd);
    *self = (tally_appender){
        .fd = file->fd,
        .lock = file->lock,
        .dir = strdup(file->dir),
        .feed = tally_feed_retain(feed),
        .warnings = tally_warnings_retain(warnings),
        .scale = tally_wait_scale(),
        .always_direct = file->always_direct,
        .remote = remote,
        /* Passing that limit raises SIGXFSZ, which is harmless only on our own threads. */
        .never_direct =
            remote || file->is_torn || (!file->always_direct && tally_has_file_size_limit()),
        .proven_at = file->is_reopened ? file->size + LAST_BLOCK : 0,
        .is_torn = file->is_torn,
        .had_name = !tally_is_nameless(file->fd),
        .end = file->size,
        .gave_up_at = UINT64_MAX,
        .cursor = file->size,
    };
    feed->written = file->size;
    pthread_mutex_init(&self->mutex, NULL);
    tally_condition_init(&self->write_due);
    tally_condition_init(&self->sync_due);
    tally_condition_init(&self->moved);
    int cause = self->dir ? start_threads(self) : ENOMEM;
    if (!cause) {
        *appender = self;
        return TALLY_OK;
    }
    destroy(self);
    return cause == ENOMEM ? tally_fail_memory(error)
                           : tally_fail_errno(error, cause, "cannot start the run log's threads");
}

/* A job may reopen its run for each checkpoint and evaluation, and must not wait long each time. */
static double patience(const tally_appender *self) {
    double seconds = PATIENCE * self->scale;
    bool is_stuck = self->gave_up_at == self->progress ||
                    ((self->write_failure || self->sync_failure) && self->synced < self->proven_at);
    return is_stuck && seconds > SECOND_CHANCE ? SECOND_CHANCE : seconds;
}

void tally_appender_stop(tally_appender *self) {
    ask_to_stop(self);
    pthread_t thread = self->write_thread;
    pthread_mutex_lock(&self->mutex);
    double deadline = tally_steady_time() + patience(self);
    while (!self->stopped && tally_wait_until(&self->moved, &self->mutex, deadline)) {
    }
    bool abandoned = self->abandoned = !self->stopped;
    pthread_mutex_unlock(&self->mutex);
    if (abandoned) {
        pthread_detach(thread);
    } else {
        pthread_join(thread, NULL);
        destroy(self);
    }
}

bool tally_appender_is_queueing(const tally_appender *self) {
    return self->never_direct || self->careful_until > 0 || self->has_backlog;
}

static void await_handover(tally_appender *self) {
    double deadline = tally_steady_time() + HANDOVER_WAIT;
    while (self->cursor < self->end && !self->write_failure && !self->behind)
        self->behind = !tally_wait_until(&self->moved, &self->mutex, deadline);
    self->behind = self->cursor < self->end;
    /* On a local disk, a thread that has yet to get a processor is the likelier cause. */
    bool is_in_write =
        self->write_start > 0 && tally_steady_time() - self->write_start > HANDOVER_WAIT / 2;
    if (self->behind && !self->write_failure && (self->remote || is_in_write))
        warn_once(self, 0);
}

/* `cause` is why the caller's own write failed, or 0 if it made none. */
static bool queue(tally_appender *self, const void *records, size_t count, int cause) {
    TALLY_HOLD(&self->mutex);
    if (self->cursor == self->end)
        self->behind = false;
    bool added = add_records(self, records, count, self->end);
    if (cause)
        warn_once(self, cause);
    if (added) {
        self->has_backlog = true;
        self->end += count;
        if (!self->write_failure)
            pthread_cond_signal(&self->write_due);
        if (cause)
            self->write_failure = cause;
        await_handover(self);
    }
    return added;
}

static void note_slow_write(tally_appender *self, double seconds) {
    self->careful_until = tally_rough_time() + CAREFUL_SPELL * self->scale;
    if (seconds < STALL) /* This much may be the scheduler's doing. */
        return;
    TALLY_HOLD(&self->mutex);
    warn_once(self, 0);
}

bool tally_appender_put(tally_appender *self, const void *records, size_t count) {
    double start = tally_rough_time();
    if (tally_appender_is_queueing(self)) {
        if (start > self->careful_until && !self->behind)
            self->careful_until = 0;
        return queue(self, records, count, 0);
    }
    if (tally_write_at(self->fd, records, count, self->end) < count)
        return queue(self, records, count, errno);
    self->end += count;
    atomic_store_explicit(&self->cursor, self->end, memory_order_release);
    atomic_store_explicit(&self->feed->written, self->end, memory_order_release);
    double seconds = tally_rough_time() - start;
    if (seconds > HANDOVER_WAIT && !self->always_direct)
        note_slow_write(self, seconds);
    return true;
}

/* Where the bytes start that only the backlog is sure to have. */
static uint64_t safe_end(const tally_appender *self) {
    if (!self->sync_failure || !self->remote || !self->first)
        return self->cursor;
    return self->first->offset > self->synced ? self->first->offset : self->synced;
}

uint64_t tally_appender_waiting(tally_appender *self) {
    if (!self->has_backlog)
        return 0;
    TALLY_HOLD(&self->mutex);
    return self->end - safe_end(self);
}

int tally_appender_failure(tally_appender *self) {
    TALLY_HOLD(&self->mutex);
    return self->write_failure ? self->write_failure : self->sync_failure;
}

static bool is_done(const tally_appender *self, bool to_disk) {
    if (self->write_failure && (!to_disk || self->always_direct))
        return true;
    return (to_disk ? self->synced : self->cursor) >= self->end;
}

bool tally_appender_wait(tally_appender *self, bool to_disk) {
    TALLY_HOLD(&self->mutex);
    if (to_disk) {
        self->sync_goal = self->end;
        pthread_cond_signal(&self->sync_due);
    }
    pthread_cond_signal(&self->write_due);
    bool moving = true;
    while (moving && !is_done(self, to_disk)) {
        uint64_t progress = self->progress;
        double deadline = tally_steady_time() + patience(self);
        while (self->progress == progress && !is_done(self, to_disk) &&
               tally_wait_until(&self->moved, &self->mutex, deadline)) {
        }
        moving = self->progress != progress;
    }
    bool done = is_done(self, to_disk);
    if (!done)
        self->gave_up_at = self->progress;
    return done;
}

const tally_chunk *tally_appender_pin(tally_appender *self, uint64_t *safe) {
    TALLY_HOLD(&self->mutex);
    self->pinned = true;
    *safe = safe_end(self);
    return self->first;
}

void tally_appender_unpin(tally_appender *self) {
    TALLY_HOLD(&self->mutex);
    self->pinned = false;
    trim(self);
}
