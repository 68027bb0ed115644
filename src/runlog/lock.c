/* The lock is an open-file-description lock on the run log, far past any data. Unlike a process's
 * lock, it keeps out a second writer in the same process, and survives a reader there closing the
 * file. But a forked child would share it through its copy of the descriptor. So the descriptor is
 * closed, and only a mapping that forks leave out keeps the description open.
 *
 * Every holder's range covers ANCHOR. How far it reaches below and above says who holds it, which
 * is thus never out of date, and can be asked without taking the lock.
 *
 * ANCHOR is byte 2^62, and the range is:
 *
 *   first byte   2^62 - the host: the crc of /proc/sys/kernel/random/boot_id, or else of its name
 *   last byte    2^62 + twice the process id, plus 1 for a writer or 0 for `steptally sync`
 *
 * A holder with the process id 0 lets go in a moment, so others wait for it. */
#include "runlog/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crc32c.h"
#include "base/file.h"
#include "base/thread.h"
#include "runlog/parts.h"

#define ANCHOR ((off_t)1 << 62)

enum { OTHER_HOST_SECONDS = 120, RECENT_SECONDS = 600 };

struct tally_lock {
    void *mapping; /* Holds the lock; or, if NULL, `fd` does; or, if that is -1, nothing does. */
    int fd;
};

typedef struct holder {
    uint32_t host;
    long process; /* 0 for tally_lock_try. */
    tally_lock_purpose purpose;
} holder;

/* Stands for the running kernel, which frees a dead process's locks at once. */
static uint32_t this_host(void) {
    char text[256] = {0};
    int fd = tally_open_file("/proc/sys/kernel/random/boot_id", O_RDONLY);
    if (fd < 0 || tally_read_at(fd, text, sizeof text - 1, 0) <= 0)
        gethostname(text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    return tally_crc32c(0, text, strlen(text));
}

static struct flock range_of(holder who) {
    off_t above = (off_t)who.process * 2 + who.purpose;
    return (struct flock){.l_type = F_WRLCK,
                          .l_whence = SEEK_SET,
                          .l_start = ANCHOR - who.host,
                          .l_len = (off_t)who.host + 1 + above};
}

/* 1 if the lock is held, 0 if not, -1 if the file system cannot say. */
static int find_holder(int fd, holder *who) {
    struct flock range = range_of((holder){0});
    if (fcntl(fd, F_OFD_GETLK, &range) != 0)
        return -1;
    if (range.l_type == F_UNLCK)
        return 0;
    *who = (holder){0, 0, TALLY_LOCK_TO_WRITE}; /* Some servers lock whole files. */
    if (range.l_len > 0 && range.l_start >= ANCHOR - UINT32_MAX) {
        off_t above = range.l_start - ANCHOR + range.l_len - 1;
        *who = (holder){(uint32_t)(ANCHOR - range.l_start), (long)(above / 2),
                        above % 2 ? TALLY_LOCK_TO_WRITE : TALLY_LOCK_TO_SYNC};
    }
    return 1;
}

bool tally_lock_is_held(const char *path) {
    int fd = tally_open_file(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_held = find_holder(fd, &(holder){0}) == 1;
    close(fd);
    return is_held;
}

bool tally_lock_has_writer(int fd) {
    holder who;
    int held = find_holder(fd, &who);
    if (held >= 0)
        return held && who.purpose == TALLY_LOCK_TO_WRITE;
    struct stat info;
    return fstat(fd, &info) == 0 && tally_wall_time() - (double)info.st_mtime < RECENT_SECONDS;
}

static void keep_from_children(tally_lock *lock) {
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, lock->fd, 0);
    if (mapping == MAP_FAILED)
        return;
    if (madvise(mapping, 1, MADV_DONTFORK) != 0) {
        munmap(mapping, 1);
        return;
    }
    close(lock->fd);
    *lock = (tally_lock){mapping, -1};
}

static tally_status refuse(const char *dir, const char *part, tally_lock_purpose purpose,
                           holder other, bool is_here, tally_error *error) {
    if (part)
        return tally_fail(error, TALLY_BUSY,
                          "the part \"%s\" of the run in \"%s\" has another writer, process %ld%s; "
                          "stop that one, or give this part another name",
                          part, dir, other.process, is_here ? "" : " on another host");
    if (!is_here)
        return tally_fail(error, TALLY_BUSY,
                          "the run in \"%s\" has another writer, on another host, which has kept "
                          "its lock for two minutes; stop that job, or use another folder",
                          dir);
    if (other.purpose == TALLY_LOCK_TO_SYNC)
        return tally_fail(error, TALLY_BUSY,
                          "the run in \"%s\" is being synced by process %ld; wait for it to end",
                          dir, other.process);
    if (purpose == TALLY_LOCK_TO_SYNC)
        return tally_fail(error, TALLY_BUSY,
                          "the run in \"%s\" is live, in process %ld; wait for that job to end",
                          dir, other.process);
    if (other.process == getpid())
        return tally_fail(error, TALLY_BUSY,
                          "the run in \"%s\" has another writer, in this process; close that run "
                          "first, or use another folder",
                          dir);
    return tally_fail(error, TALLY_BUSY,
                      "the run in \"%s\" has another writer, process %ld; stop that job, use "
                      "another folder, or write beside it as a part",
                      dir, other.process);
}

/* 0, or the errno value: EAGAIN if another has it. */
static int try_once(tally_lock *lock, holder self) {
    struct flock range = range_of(self);
    if (fcntl(lock->fd, F_OFD_SETLK, &range) != 0)
        return errno == EACCES || errno == EINTR ? EAGAIN : errno;
    keep_from_children(lock);
    return 0;
}

static tally_status acquire(tally_lock *lock, const char *dir, const char *part,
                            tally_lock_purpose purpose, tally_warnings *warnings,
                            tally_error *error) {
    holder self = {this_host(), getpid(), purpose};
    double scale = tally_wait_scale(), deadline = tally_steady_time() + OTHER_HOST_SECONDS * scale;
    for (int tries = 0;; tries++) {
        int cause = try_once(lock, self);
        if (!cause)
            return TALLY_OK;
        if (cause != EAGAIN) {
            tally_warn(warnings,
                       "the file system of \"%s\" has no locks, so nothing keeps a second job from "
                       "writing to this run",
                       dir);
            return TALLY_OK;
        }
        holder other = {0};
        bool is_here = find_holder(lock->fd, &other) == 1 && other.host == self.host;
        if ((is_here && other.process) || tally_steady_time() > deadline)
            return refuse(dir, part, purpose, other, is_here, error);
        if (tries == 4 && !is_here)
            tally_warn(warnings,
                       "the run in \"%s\" is locked from another host; waiting up to two minutes, "
                       "in case that node is dead",
                       dir);
        if (!tally_keep_waiting(warnings))
            return tally_fail(error, TALLY_INTERRUPTED, "stopped waiting for the lock on \"%s\"",
                              dir);
        nanosleep(&(struct timespec){.tv_nsec = (long)(250e6 * scale)}, NULL);
    }
}

static tally_status take(const char *dir, const char *part, tally_lock_purpose purpose,
                         tally_warnings *warnings, tally_lock **lock, tally_error *error) {
    *lock = NULL;
    TALLY_FREED char *path = tally_log_path(dir, part);
    tally_lock *taken = path ? malloc(sizeof *taken) : NULL;
    if (!taken)
        return tally_fail_memory(error);
    *taken = (tally_lock){NULL, tally_open_file(path, O_RDWR)};
    tally_status status = taken->fd < 0 ? tally_fail_errno(error, errno, "cannot open \"%s\"", path)
                                        : acquire(taken, dir, part, purpose, warnings, error);
    if (status == TALLY_OK)
        *lock = taken;
    else
        tally_lock_release(taken);
    return status;
}

tally_status tally_lock_take(const char *dir, tally_lock_purpose purpose, tally_warnings *warnings,
                             tally_lock **lock, tally_error *error) {
    return take(dir, NULL, purpose, warnings, lock, error);
}

tally_status tally_lock_take_part(const char *dir, const char *part, tally_warnings *warnings,
                                  tally_lock **lock, tally_error *error) {
    return take(dir, part, TALLY_LOCK_TO_WRITE, warnings, lock, error);
}

tally_status tally_lock_try(const char *path, tally_lock **lock, tally_error *error) {
    *lock = malloc(sizeof **lock);
    if (!*lock)
        return tally_fail_memory(error);
    **lock = (tally_lock){NULL, tally_open_file(path, O_RDWR | O_CREAT)};
    bool is_open = (*lock)->fd >= 0;
    int cause = is_open ? try_once(*lock, (holder){this_host(), 0, TALLY_LOCK_TO_SYNC}) : errno;
    if (!cause)
        return TALLY_OK;
    tally_lock_release(*lock);
    *lock = NULL;
    if (!is_open)
        return tally_fail_errno(error, cause, "cannot open \"%s\"", path);
    return tally_fail(error, cause == EAGAIN ? TALLY_BUSY : TALLY_UNSUPPORTED,
                      "cannot lock \"%s\": %s", path,
                      cause == EAGAIN ? "another process has it" : "its file system has no locks");
}

void tally_lock_release(tally_lock *lock) {
    if (!lock)
        return;
    if (lock->mapping)
        munmap(lock->mapping, 1);
    if (lock->fd >= 0) { /* Closing would not be enough while a child has a copy. */
        fcntl(lock->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
        close(lock->fd);
    }
    free(lock);
}
