#include "memory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/testing.h"

static _Thread_local int role = LIBRARY_THREADS;
static _Atomic int victim = NO_THREAD;
static _Atomic long to_go; /* Allocations before the one that fails. Negative once it has. */
static _Atomic shortage kind;

void act_as(int rank) { role = rank; }

void end_shortage(void) { victim = NO_THREAD; }

static bool fails(void) {
    if (role == NO_THREAD || role != victim)
        return false;
    long left = to_go--;
    if (left > 0 || (left < 0 && kind == JUST_ONCE))
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters { return fails() ? failure : __real_##name arguments; }

typedef void *thread_function(void *);
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(char *, strndup, (const char *text, size_t most), (text, most), NULL)
WRAP(char *, realpath, (const char *path, char *out), (path, out), NULL)
WRAP(DIR *, opendir, (const char *path), (path), NULL)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *options, thread_function *work, void *argument),
     (thread, options, work, argument), EAGAIN)

/* Thousands of trials cannot wait for the disk, or for the back-off after each failure. */
int __wrap_fsync(int fd) { return fd < 0; }
int __wrap_fdatasync(int fd) { return fd < 0; }

bool __real_tally_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);
bool __wrap_tally_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    if (role == LIBRARY_THREADS && victim == LIBRARY_THREADS && to_go < 0)
        deadline = fmin(deadline, tally_steady_time() + 0.001);
    return __real_tally_wait_until(condition, mutex, deadline);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */

/* ---- Outcomes ---- */

void note_text(outcome *found, const char *format, ...) {
    size_t room = sizeof found->text - found->length;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses the line above. */
    size_t length = (size_t)vsnprintf(found->text + found->length, room, format, arguments);
    va_end(arguments);
    if (length >= room)
        abort();
    found->length += length;
}

void note_row(outcome *found, const tally_row *row) {
    note_text(found, "step %" PRId64 " epoch %" PRId64, row->step, row->epoch);
    for (size_t i = 0; i < row->count; i++)
        if (!strstr(row->points[i].name, "/rate")) /* It depends on the clock. */
            note_text(found, " %s=%.17g", row->points[i].name,
                      tally_to_double(row->points[i].value));
    note_text(found, "\n");
}

void note_rows_at(outcome *found, const char *path) {
    tally_reader *reader;
    tally_item item;
    if (tally_reader_open(path, &reader, NULL) != TALLY_OK)
        return;
    while (tally_reader_next(reader, &item, NULL) == TALLY_OK && (item.row || item.event))
        if (item.row)
            note_row(found, item.row);
    tally_reader_free(reader);
}

bool went_well(outcome *found, tally_status status, const tally_error *error) {
    if (status == TALLY_OK)
        return true;
    found->complaints++;
    if (error->status != status || !*error->message)
        abort();
    /* A lack of memory must not pass for bad arguments or damaged data. */
    if (status != TALLY_NO_MEMORY && status != TALLY_SYNC && status != TALLY_IO)
        note_text(found, WRONG "status %d: %s\n", status, error->message);
    return false;
}

void count_warning(void *found, const char *message) {
    if (!strstr(message, "continuing the run") && !strstr(message, "was infinite"))
        ((outcome *)found)->complaints++;
}

/* ---- Trials ---- */

static int count_open_files(void) {
    int count = 0;
    DIR *listing = opendir("/dev/fd");
    assert_non_null(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

/* A warning for which there is no memory goes to standard error, and counts as well. */
static void run_trial(trial_function *trial, const void *argument, outcome *found) {
    void *dir;
    assert_int_equal(make_scratch_dir(&dir), 0);
    found->length = 0;
    found->complaints = 0;
    note_text(found, "\n");
    char printed[4096];
    FILE *errors = stderr;
    stderr = fmemopen(printed, sizeof printed, "w");
    trial(dir, argument, found);
    act_as(NO_THREAD);
    found->complaints += ftell(stderr) != 0;
    fclose(stderr);
    stderr = errors;
    assert_int_equal(remove_scratch_dir(&dir), 0);
}

static void compare(const outcome *found, const outcome *expected, long failed) {
    for (const char *line = found->text; line[1];) {
        const char *end = strchr(line + 1, '\n');
        if (!memmem(expected->text, expected->length, line, (size_t)(end - line) + 1))
            fail_msg("after allocation %ld failed, this is wrong:%.*s", failed, (int)(end - line),
                     line);
        line = end;
    }
    if (!found->complaints && strcmp(found->text, expected->text) != 0)
        fail_msg("after allocation %ld failed, nothing was said of finding:%s", failed,
                 found->text);
}

void fail_each_allocation(trial_function *trial, const void *argument, int rank, shortage how) {
    static outcome expected, found;
    act_as(NO_THREAD);
    victim = NO_THREAD;
    run_trial(trial, argument, &expected);
    assert_true(expected.length > 1);
    if (expected.complaints || strstr(expected.text, WRONG))
        fail_msg("%s", expected.text);
    int open_files = count_open_files();
    kind = how;
    long failed = 0;
    for (;; failed++) {
        to_go = failed;
        victim = rank;
        run_trial(trial, argument, &found);
        victim = NO_THREAD;
        compare(&found, &expected, failed);
        assert_int_equal(count_open_files(), open_files);
        if (to_go >= 0)
            break;
    }
    assert_true(failed > 0);
    print_message("%ld allocations\n", failed);
}
