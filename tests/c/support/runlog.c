#include "support/runlog.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

static const char *const names[] = {"loss", "accuracy", "tokens", "every third"};

static size_t fill_sample(int64_t step, tally_point *points) {
    points[0] = (tally_point){names[0], 5, 0, tally_float(1 / ((double)step + 0.7))};
    points[1] = (tally_point){names[1], 0, 0, tally_float((double)step / 4)};
    points[2] = (tally_point){names[2], 2, TALLY_POINT_TOTAL, tally_int(step * 1000)};
    points[3] = (tally_point){names[3], 1, 0, tally_int(-step)};
    return step % 3 == 2 ? 4 : 3;
}

open_log open_sample_log(const char *dir) {
    tally_error error;
    open_log log = {.warnings = tally_warnings_new()};
    assert_ok(tally_writer_open(dir, NULL, true, log.warnings, &log.writer, &log.start, &error));
    log.sequence = log.start.sequence;
    return log;
}

int64_t append_sample_row(open_log *log, int64_t step) {
    tally_point points[4];
    size_t count = fill_sample(step, points);
    tally_row row = {sizeof row, log->sequence, step, step / 10, 1e9 + (double)step,
                     count,      points,        0,    NULL,      false};
    tally_writer_add_row(log->writer, &row);
    tally_writer_append(log->writer);
    return log->sequence++;
}

void end_sample_log(open_log *log, tally_outcome outcome) {
    tally_writer_end(log->writer, &(tally_counters){77, 8, 76}, outcome);
    drop_sample_log(log);
}

void drop_sample_log(open_log *log) {
    tally_writer_free(log->writer);
    count_log_warnings(log);
    tally_warnings_release(log->warnings);
}

static void keep_warning(void *context, const char *message) {
    open_log *log = context;
    log->warning_count++;
    snprintf(log->last_warning, sizeof log->last_warning, "%s", message);
}

int count_log_warnings(open_log *log) {
    tally_warnings_deliver(log->warnings, keep_warning, log);
    return log->warning_count;
}

void assert_sample_row(const tally_row *row) {
    tally_point expected[4];
    size_t count = fill_sample(row->step, expected);
    assert_int_equal(row->count, count);
    assert_int_equal(row->epoch, row->step / 10);
    assert_true(row->wall_time == 1e9 + (double)row->step);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(row->points[i].name, expected[i].name);
        assert_int_equal(row->points[i].flags, expected[i].flags);
        assert_value_equal(row->points[i].value, expected[i].value);
    }
}

void read_sample_entries(tally_log_reader *reader, log_content *content) {
    tally_error error;
    memset(content->entries, 0, sizeof content->entries);
    for (;;) {
        tally_entry entry;
        assert_ok(tally_log_reader_next(reader, &entry, &error));
        if (entry.kind == TALLY_ENTRY_NONE)
            return;
        size_t index = content->entries[entry.kind]++;
        if (entry.kind == TALLY_ENTRY_ROW) {
            assert_sample_row(&entry.row);
            assert_true(index < MAX_READ_ROWS);
            content->steps[index] = entry.row.step;
            content->sequences[index] = entry.row.sequence;
            content->row_starts[index] = entry.offset;
            content->row_ends[index] = tally_log_reader_position(reader);
        }
    }
}

void read_sample_log(const char *dir, log_content *content) {
    tally_error error;
    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(dir, 0, &reader, &error));
    read_sample_entries(reader, content);
    tally_log_reader_free(reader);
}

tally_buffer load_log_bytes(const char *dir) {
    tally_error error;
    tally_buffer bytes = {0};
    char *path = tally_path_join(dir, TALLY_RUN_LOG_NAME);
    assert_ok(tally_read_file(path, SIZE_MAX, &bytes, NULL, &error));
    free(path);
    return bytes;
}

void store_log_bytes(const char *dir, const void *bytes, size_t count) {
    char *path = tally_path_join(dir, TALLY_RUN_LOG_NAME);
    int fd = tally_open_file(path, O_WRONLY | O_CREAT); /* O_TRUNC would make ext4 flush it. */
    free(path);
    assert_true(tally_write_all(fd, bytes, count));
    assert_int_equal(ftruncate(fd, (off_t)count), 0);
    close(fd);
}
