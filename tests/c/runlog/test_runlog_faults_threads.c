#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "faults/disk.h"
#include "runlog/lock.h"
#include "support/runlog.h"

static log_content content;

/* For tests in which a wait must run out. The others keep the real waits, so that a busy machine
 * cannot fail them. */
static void shorten_waits(void) { setenv("_STEPTALLY_WAIT_SCALE", "0.01", 1); }

static int heal_disk(void **state) {
    disk_capacity = disk_hangs = disk_delay_ms = disk_is_remote = disk_lacks_locks = 0;
    disk_sync_hangs = disk_sync_fails = 0;
    unsetenv("_STEPTALLY_WAIT_SCALE");
    return make_scratch_dir(state);
}

#define fault_test(test) cmocka_unit_test_setup_teardown(test, heal_disk, remove_scratch_dir)

#define await_true(condition)                                                                      \
    for (double deadline = tally_steady_time() + 60; !(condition); usleep(1000))                   \
    assert_true(tally_steady_time() < deadline)

static long written(const open_log *log) { return (long)tally_writer_feed(log->writer)->written; }

static void append_rows(open_log *log, int first, int end) {
    for (int step = first; step < end; step++)
        append_sample_row(log, step);
}

static void assert_rows_up_to(const char *dir, int end) {
    read_sample_log(dir, &content);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], end);
    for (int step = 0; step < end; step++)
        assert_int_equal(content.steps[step], step);
}

static tally_status try_lock(const char *dir, tally_error *error) {
    tally_warnings *warnings = tally_warnings_new();
    tally_lock *lock;
    tally_status status = tally_lock_take(dir, TALLY_LOCK_TO_WRITE, warnings, &lock, error);
    tally_lock_release(lock);
    tally_warnings_release(warnings);
    return status;
}

static void rows_are_synced_in_the_background(void **state) {
    shorten_waits();
    open_log log = open_sample_log(*state);
    for (int step = 0; step < 3; step++) {
        long syncs = disk_syncs;
        append_sample_row(&log, step);
        await_true(disk_syncs > syncs);
    }
    drop_sample_log(&log);
}

static void a_full_disk_warns_once_and_loses_nothing(void **state) {
    open_log log = open_sample_log(*state);
    for (int spell = 0; spell < 3; spell++) {
        disk_capacity = written(&log) + 333;
        append_rows(&log, spell * 1000, spell * 1000 + 1000);
        assert_true(written(&log) <= disk_capacity);
        disk_capacity = 0;
        tally_writer_flush(log.writer);
    }
    end_sample_log(&log, TALLY_FINISHED);
    assert_int_equal(log.warning_count, 1);
    assert_contains(log.last_warning, "No space left on device");
    assert_rows_up_to(*state, 3000);
}

static void a_rewind_sees_the_rows_that_wait_in_memory(void **state) {
    tally_error error;
    open_log log = open_sample_log(*state);
    disk_capacity = written(&log) + 500;
    append_rows(&log, 0, 100);
    int64_t epoch = -1;
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 57, &epoch, &error));
    assert_int_equal(epoch, 5);
    const tally_point *totals;
    size_t count;
    assert_ok(tally_writer_totals(log.writer, &totals, &count, &error));
    assert_value_equal(totals[0].value, tally_int(56000));
    disk_capacity = 0;
    end_sample_log(&log, TALLY_FINISHED);
    assert_rows_up_to(*state, 57);
}

static void a_disk_that_never_comes_back_ends_with_the_exact_count(void **state) {
    shorten_waits();
    open_log log = open_sample_log(*state);
    disk_capacity = written(&log) + 1000;
    append_rows(&log, 0, 500);
    end_sample_log(&log, TALLY_FINISHED);
    read_sample_log(*state, &content);
    char expected[64];
    snprintf(expected, sizeof expected, "%zu rows were dropped",
             500 - content.entries[TALLY_ENTRY_ROW]);
    assert_contains(log.last_warning, expected);
}

static void a_hung_network_write_holds_up_one_append_and_is_made_good(void **state) {
    disk_is_remote = 1;
    open_log log = open_sample_log(*state);
    assert_true(tally_writer_append_waits(log.writer));
    disk_hangs = 1;
    double start = tally_steady_time();
    append_rows(&log, 0, 1000);
    assert_true(tally_steady_time() - start >= 0.099);
    assert_true(tally_steady_time() - start < 50); /* It would be 100 s if each had waited. */
    disk_hangs = 0;
    end_sample_log(&log, TALLY_FINISHED);
    assert_int_equal(log.warning_count, 1);
    assert_contains(log.last_warning, "is slow");
    assert_rows_up_to(*state, 1000);
}

static void on_a_network_a_row_is_in_the_file_when_append_returns(void **state) {
    disk_is_remote = disk_sync_hangs = 1;
    open_log log = open_sample_log(*state);
    for (int step = 0; step < 50; step++) {
        append_sample_row(&log, step);
        if (!count_log_warnings(&log)) /* A busy machine may make it slow. */
            assert_rows_up_to(*state, step + 1);
    }
    await_true((read_sample_log(*state, &content), content.entries[TALLY_ENTRY_ROW] == 50));
    disk_sync_hangs = 0;
    end_sample_log(&log, TALLY_FINISHED);
}

static void a_write_that_never_returns_keeps_only_the_lock(void **state) {
    tally_error error;
    shorten_waits();
    disk_is_remote = 1;
    open_log log = open_sample_log(*state);
    disk_hangs = 1;
    append_rows(&log, 0, 10);
    int64_t epoch = -1;
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 5, &epoch, &error));
    tally_writer_flush(log.writer);
    end_sample_log(&log, TALLY_FINISHED);
    assert_contains(log.last_warning, "10 rows were dropped");
    assert_int_equal(try_lock(*state, &error), TALLY_BUSY);
    disk_hangs = 0;
    await_true(try_lock(*state, &error) == TALLY_OK);
}

static void what_a_network_refuses_only_at_the_sync_is_written_again(void **state) {
    disk_is_remote = 1;
    open_log log = open_sample_log(*state);
    tally_writer_flush(log.writer);
    disk_sync_fails = 1;
    append_rows(&log, 0, 100);
    await_true((count_log_warnings(&log), strstr(log.last_warning, "quota")));
    append_rows(&log, 100, 200);
    disk_sync_fails = 0;
    end_sample_log(&log, TALLY_FINISHED);
    assert_rows_up_to(*state, 200);
}

static void after_a_slow_local_write_the_thread_takes_over(void **state) {
    open_log log = open_sample_log(*state);
    assert_false(tally_writer_append_waits(log.writer));
    disk_delay_ms = 150;
    append_sample_row(&log, 0);
    disk_hangs = 1;
    int step = 1;
    for (; !count_log_warnings(&log) || step < 100; step++) {
        assert_true(step < MAX_READ_ROWS);
        append_sample_row(&log, step);
        usleep(2000);
    }
    disk_hangs = disk_delay_ms = 0;
    end_sample_log(&log, TALLY_FINISHED);
    assert_int_equal(log.warning_count, 1);
    assert_rows_up_to(*state, step);
}

static void an_import_is_told_of_a_full_disk_at_once(void **state) {
    tally_error error;
    open_log log = {.warnings = tally_warnings_new()};
    assert_ok(tally_writer_open_import(*state, 0, log.warnings, &log.writer, &error));
    disk_capacity = written(&log) + 100;
    append_rows(&log, 0, 10);
    assert_int_equal(tally_writer_check(log.writer, &error), TALLY_IO);
    assert_contains(error.message, "No space left on device");
    end_sample_log(&log, TALLY_FAILED);
    assert_int_equal(log.warning_count, 0);
}

static void *write_many_rows(void *log) {
    append_rows(log, 0, 4000);
    tally_writer_end(((open_log *)log)->writer, &(tally_counters){0}, TALLY_FINISHED);
    return NULL;
}

static void a_follower_on_another_thread_gets_each_row_once(void **state) {
    tally_error error;
    for (disk_is_remote = 0; disk_is_remote < 2; disk_is_remote++) {
        store_log_bytes(*state, "", 0);
        open_log log = open_sample_log(*state);
        tally_log_reader *reader;
        assert_ok(tally_log_reader_open(*state, TALLY_READ_FOLLOW, &reader, &error));
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, write_many_rows, &log), 0);
        int64_t next = 0;
        do {
            await_true(written(&log) > (long)tally_log_reader_position(reader));
            read_sample_entries(reader, &content);
            assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
            for (size_t i = 0; i < content.entries[TALLY_ENTRY_ROW]; i++)
                assert_int_equal(content.steps[i], next++);
        } while (!content.entries[TALLY_ENTRY_END]);
        assert_int_equal(next, 4000);
        pthread_join(thread, NULL);
        tally_log_reader_free(reader);
        drop_sample_log(&log);
    }
}

static void a_second_writer_is_refused_also_after_a_reader_has_come_and_gone(void **state) {
    tally_error error;
    open_log log = open_sample_log(*state);
    read_sample_log(*state, &content);
    assert_int_equal(try_lock(*state, &error), TALLY_BUSY);
    assert_contains(error.message, "in this process");
    drop_sample_log(&log);
    assert_ok(try_lock(*state, &error));
}

static void syncing_locks_a_run_without_making_it_a_running_one(void **state) {
    tally_error error;
    open_log log = open_sample_log(*state);
    drop_sample_log(&log);
    tally_warnings *warnings = tally_warnings_new();
    tally_lock *lock;
    assert_ok(tally_lock_take(*state, TALLY_LOCK_TO_SYNC, warnings, &lock, &error));
    assert_int_equal(try_lock(*state, &error), TALLY_BUSY);
    assert_contains(error.message, "is being synced");
    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(*state, 0, &reader, &error));
    assert_false(tally_log_reader_has_writer(reader));
    tally_log_reader_free(reader);
    tally_lock_release(lock);
    tally_warnings_release(warnings);
}

/* Locks the log as docs/format.md says that the host with the number 7 would. */
static int lock_from_another_host(const char *dir) {
    store_log_bytes(dir, "", 0);
    char *path = tally_path_join(dir, TALLY_RUN_LOG_NAME);
    int fd = tally_open_file(path, O_RDWR);
    free(path);
    struct flock range = {.l_type = F_WRLCK, .l_start = ((off_t)1 << 62) - 7, .l_len = 7 + 1 + 201};
    assert_int_equal(fcntl(fd, F_OFD_SETLK, &range), 0);
    return fd;
}

static void *close_soon(void *fd) {
    usleep(100000);
    close(*(int *)fd);
    return NULL;
}

static void a_lock_from_another_host_is_waited_for_but_not_for_ever(void **state) {
    tally_error error;
    int fd = lock_from_another_host(*state);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, close_soon, &fd), 0);
    assert_ok(try_lock(*state, &error));
    pthread_join(thread, NULL);

    shorten_waits();
    fd = lock_from_another_host(*state);
    assert_int_equal(try_lock(*state, &error), TALLY_BUSY);
    assert_contains(error.message, "on another host");
    close(fd);
}

static void a_file_system_with_no_locks_gives_one_warning(void **state) {
    disk_lacks_locks = 1;
    open_log log = open_sample_log(*state);
    append_rows(&log, 0, 3);
    end_sample_log(&log, TALLY_FINISHED);
    assert_int_equal(log.warning_count, 1);
    assert_contains(log.last_warning, "has no locks");
    assert_rows_up_to(*state, 3);
}

/* A thread that took the signal would end the process. */
static void the_threads_take_no_signal(void **state) {
    open_log log = open_sample_log(*state);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    end_sample_log(&log, TALLY_FINISHED);
    int taken = 0;
    sigwait(&signals, &taken);
    assert_int_equal(taken, SIGUSR1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        fault_test(rows_are_synced_in_the_background),
        fault_test(a_full_disk_warns_once_and_loses_nothing),
        fault_test(a_rewind_sees_the_rows_that_wait_in_memory),
        fault_test(a_disk_that_never_comes_back_ends_with_the_exact_count),
        fault_test(a_hung_network_write_holds_up_one_append_and_is_made_good),
        fault_test(on_a_network_a_row_is_in_the_file_when_append_returns),
        fault_test(a_write_that_never_returns_keeps_only_the_lock),
        fault_test(what_a_network_refuses_only_at_the_sync_is_written_again),
        fault_test(after_a_slow_local_write_the_thread_takes_over),
        fault_test(an_import_is_told_of_a_full_disk_at_once),
        fault_test(a_follower_on_another_thread_gets_each_row_once),
        fault_test(a_second_writer_is_refused_also_after_a_reader_has_come_and_gone),
        fault_test(syncing_locks_a_run_without_making_it_a_running_one),
        fault_test(a_lock_from_another_host_is_waited_for_but_not_for_ever),
        fault_test(a_file_system_with_no_locks_gives_one_warning),
        fault_test(the_threads_take_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
