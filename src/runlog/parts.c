#include "runlog/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/run_id.h"
#include "base/thread.h"
#include "runlog/format.h"
#include "runlog/lock.h"
#include "runlog/reader.h"

#define PREFIX "run."
#define SUFFIX ".tally"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum { SECONDS_FOR_ID = 120 };

/* The length of the part's name that `text` starts with, if `rest` follows it; or 0. */
static size_t name_length(const char *text, const char *rest) {
    size_t length = strspn(text, LETTERS);
    return length <= TALLY_MAX_PART_BYTES && strcmp(text + length, rest) == 0 ? length : 0;
}

tally_status tally_check_part_name(const char *part, tally_error *error) {
    if (name_length(part, ""))
        return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "the name of a part must be 1 to %d ASCII letters, digits, \"_\" and \"-\", "
                      "such as \"eval\"",
                      TALLY_MAX_PART_BYTES);
}

bool tally_is_part_log_name(const char *name) {
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && name_length(name + strlen(PREFIX), SUFFIX);
}

char *tally_log_path(const char *dir, const char *part) {
    char name[sizeof PREFIX SUFFIX + TALLY_MAX_PART_BYTES] = TALLY_RUN_LOG_NAME;
    if (part)
        (void)snprintf(name, sizeof name, PREFIX "%s" SUFFIX, part);
    return tally_path_join(dir, name);
}

tally_status tally_list_parts(const char *dir, tally_names *parts, tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names files = {0};
    TALLY_TRY(tally_list_folder(dir, tally_is_part_log_name, &files, error));
    for (size_t index = 0; index < files.count; index++) {
        const char *part = files.texts[index] + strlen(PREFIX);
        if (tally_names_add(parts, part, name_length(part, SUFFIX)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    tally_names_sort(parts);
    return TALLY_OK;
}

/* ---- The run's id ---- */

/* It is empty if the log ends within its header. */
static tally_status read_id(const char *path, char run_id[TALLY_RUN_ID_SIZE], tally_error *error) {
    tally_log_reader *reader;
    TALLY_TRY(tally_log_reader_open(path, 0, &reader, error));
    memcpy(run_id, tally_log_reader_run_id(reader), TALLY_RUN_ID_SIZE);
    tally_log_reader_free(reader);
    return TALLY_OK;
}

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
    char run_id[TALLY_RUN_ID_SIZE];
    status = read_id(path, run_id, error);
    if (status == TALLY_OK && !*run_id)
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
    *run_id = 0;
    if (access(path, F_OK) == 0)
        TALLY_TRY(read_id(path, run_id, error));
    double deadline = tally_steady_time() + SECONDS_FOR_ID * tally_wait_scale();
    for (long nanoseconds = 0; !*run_id; nanoseconds = 20000000) {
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
        TALLY_TRY(read_id(path, run_id, error));
    }
    return TALLY_OK;
}

void tally_warn_of_strange_parts(const char *dir, const char *run_id, tally_warnings *warnings) {
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    (void)tally_list_parts(dir, &parts, NULL);
    for (size_t index = 0; index < parts.count; index++) {
        TALLY_FREED char *path = tally_log_path(dir, parts.texts[index]);
        char found[TALLY_RUN_ID_SIZE];
        if (path && read_id(path, found, NULL) == TALLY_OK && *found && strcmp(found, run_id) != 0)
            tally_warn(warnings,
                       "\"%s\" is a part of an earlier run, so this run leaves it out; move it "
                       "away",
                       path);
    }
}

void tally_make_state_id(char id[TALLY_RUN_ID_SIZE], const char *part) {
    enum { DIGITS = 8 };
    char *end = id + TALLY_RUN_ID_SIZE - 1 - DIGITS;
    uint32_t checksum = tally_crc32c((uint32_t)strtoul(end, NULL, 16), part, strlen(part));
    (void)snprintf(end, DIGITS + 1, "%08" PRIx32, checksum);
}
