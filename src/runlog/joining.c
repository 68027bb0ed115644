#include "runlog/joining.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/run_id.h"
#include "base/thread.h"
#include "runlog/format.h"
#include "runlog/glance.h"
#include "runlog/lock.h"
#include "runlog/parts.h"

enum { SECONDS_FOR_ID = 120 };

static tally_status write_header(const char *path, tally_error *error) {
    tally_identity identity = {.version = TALLY_LOG_VERSION, .start_time = tally_wall_time()};
    tally_make_run_id(identity.run_id);
    TALLY_SCOPED(tally_buffer_free) tally_buffer header = {0};
    tally_put_header(&header, &identity);
    if (header.failed)
        return tally_fail_memory(error);
    int fd = tally_open_file(path, O_WRONLY);
    bool is_written =
        fd >= 0 && tally_write_all(fd, header.data, header.length) && tally_sync_file(fd);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    return is_written ? TALLY_OK : tally_fail_errno(error, cause, "cannot write \"%s\"", path);
}

/* Leaves the log alone if another has its lock, and is thus about to give it an id. */
static tally_status offer_id(const char *path, tally_error *error) {
    tally_lock *lock;
    tally_status status = tally_lock_try(path, &lock, error);
    if (status != TALLY_OK && status != TALLY_UNSUPPORTED)
        return status == TALLY_BUSY ? TALLY_OK : status;
    tally_glance log;
    status = tally_glance_at(path, &log, error);
    if (status == TALLY_OK && !*log.run_id)
        status = write_header(path, error);
    tally_lock_release(lock);
    return status;
}

static tally_status check_room(const char *dir, const char *part, tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    TALLY_TRY(tally_list_parts(dir, &parts, error));
    for (size_t index = 0; index < parts.count; index++)
        if (strcmp(parts.texts[index], part) == 0)
            return TALLY_OK;
    if (parts.count < TALLY_MAX_PARTS)
        return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "the run in \"%s\" has %d parts, which is the most; continue one of them",
                      dir, TALLY_MAX_PARTS);
}

tally_status tally_join_run(const char *dir, const char *part, tally_warnings *warnings,
                            char run_id[TALLY_RUN_ID_SIZE], tally_error *error) {
    TALLY_TRY(check_room(dir, part, error));
    TALLY_FREED char *path = tally_log_path(dir, NULL);
    if (!path)
        return tally_fail_memory(error);
    tally_glance log = {0};
    if (access(path, F_OK) == 0)
        TALLY_TRY(tally_glance_at(path, &log, error));
    double deadline = tally_steady_time() + SECONDS_FOR_ID * tally_wait_scale();
    for (long nanoseconds = 0; !*log.run_id; nanoseconds = 20000000) {
        if (tally_steady_time() > deadline)
            return tally_fail(error, TALLY_BUSY,
                              "another process has been starting the run in \"%s\" for two "
                              "minutes; stop that job",
                              dir);
        if (!tally_keep_waiting(warnings))
            return tally_fail(error, TALLY_INTERRUPTED, "stopped waiting for the run in \"%s\"",
                              dir);
        nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
        TALLY_TRY(offer_id(path, error));
        TALLY_TRY(tally_glance_at(path, &log, error));
    }
    memcpy(run_id, log.run_id, sizeof log.run_id);
    return TALLY_OK;
}

void tally_warn_of_strange_parts(const char *dir, const char *run_id, tally_warnings *warnings) {
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    (void)tally_list_parts(dir, &parts, NULL);
    for (size_t index = 0; index < parts.count; index++) {
        TALLY_FREED char *path = tally_log_path(dir, parts.texts[index]);
        tally_glance log;
        if (path && tally_glance_at(path, &log, NULL) == TALLY_OK && *log.run_id &&
            strcmp(log.run_id, run_id) != 0)
            tally_warn(warnings,
                       "\"%s\" is a part of an earlier run, so this run leaves it out; move it "
                       "away",
                       path);
    }
}
