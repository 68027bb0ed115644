#include <math.h>
#include <stdio.h>

#include "faults/disk.h"
#include "support/runlog.h"

static log_content content;

static tally_log_reader *open_reader(const char *dir, unsigned flags) {
    tally_error error;
    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(dir, flags, &reader, &error));
    return reader;
}

static tally_entry next_of_kind(tally_log_reader *reader, tally_entry_kind kind) {
    tally_error error;
    tally_entry entry;
    do
        assert_ok(tally_log_reader_next(reader, &entry, &error));
    while (entry.kind != kind && entry.kind != TALLY_ENTRY_NONE);
    assert_int_equal(entry.kind, kind);
    return entry;
}

static tally_log_summary summarise(tally_log_reader *reader) {
    tally_error error;
    tally_log_summary summary;
    assert_ok(tally_log_reader_summary(reader, &summary, &error));
    return summary;
}

static tally_value random_value(uint64_t *seed) {
    static const double odd[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 5e-324, 1e300, 0x1p-149};
    uint64_t bits = next_random(seed);
    tally_value value = tally_int((int64_t)bits);
    switch (next_random(seed) % 5) {
    case 0:
        return value;
    case 1:
        return tally_int(bits % 2 ? INT64_MIN : (int64_t)(bits % 300));
    case 2:
        return tally_float(odd[bits % 8]);
    case 3:
        return tally_float((float)bits);
    default:
        value.kind = TALLY_FLOAT;
        return value;
    }
}

enum { SERIES = 40 };
static char series_names[SERIES][8];

static tally_row random_row(uint64_t *seed, int64_t sequence, tally_point *points) {
    uint32_t stride = next_random(seed) % 2 ? 1 : 7, first = next_random(seed) % SERIES;
    tally_row row = {sizeof row, sequence, .points = points};
    row.step = (int64_t)next_random(seed);
    row.epoch = (int64_t)next_random(seed);
    row.count = 1 + next_random(seed) % SERIES;
    for (uint32_t i = 0; i < row.count; i++) {
        uint32_t series = (first + i * stride) % SERIES;
        snprintf(series_names[series], sizeof series_names[series], "é%u", series);
        points[i] =
            (tally_point){series_names[series], series, series % 9 == 0, random_value(seed)};
    }
    return row;
}

static void any_row_reads_back_bit_for_bit(void **state) {
    tally_point points[SERIES];
    uint64_t seed = 1;
    open_log log = open_sample_log(*state);
    for (int i = 0; i < 2000; i++) {
        tally_row row = random_row(&seed, i * 3, points);
        tally_writer_add_row(log.writer, &row);
    }
    end_sample_log(&log, TALLY_FINISHED);

    seed = 1;
    tally_log_reader *reader = open_reader(*state, 0);
    for (int i = 0; i < 2000; i++) {
        tally_row expected = random_row(&seed, i * 3, points);
        tally_row row = next_of_kind(reader, TALLY_ENTRY_ROW).row;
        assert_int_equal(row.sequence, expected.sequence);
        assert_int_equal(row.step, expected.step);
        assert_int_equal(row.epoch, expected.epoch);
        assert_int_equal(row.count, expected.count);
        for (size_t k = 0; k < row.count; k++) {
            assert_string_equal(row.points[k].name, points[k].name);
            assert_int_equal(row.points[k].flags, points[k].flags);
            assert_int_equal(row.points[k].value.kind, points[k].value.kind);
            assert_int_equal(row.points[k].value.as_int, points[k].value.as_int);
        }
    }
    assert_int_equal(next_of_kind(reader, TALLY_ENTRY_END).outcome, TALLY_FINISHED);
    tally_log_reader_free(reader);
}

static double bytes_a_point(const char *dir, bool narrow) {
    enum { ROWS = 5000, WIDTH = 20 };
    char names[WIDTH][32];
    tally_point points[WIDTH];
    store_log_bytes(dir, "", 0);
    open_log log = open_sample_log(dir);
    end_sample_log(&log, TALLY_FINISHED);
    log = open_sample_log(dir); /* Which has longer sequence numbers. */
    for (uint32_t k = 0; k < WIDTH; k++)
        snprintf(names[k], sizeof names[k], "train/metric_%u", k);
    long writes = disk_writes;
    for (int i = 0; i < ROWS; i++) {
        for (uint32_t k = 0; k < WIDTH; k++) {
            double value = 1 / (i + k + 0.3);
            points[k] = (tally_point){names[k], k, 0, tally_float(narrow ? (float)value : value)};
        }
        tally_row row = {sizeof row, log.sequence++, 5000000 + i, 30,   1e9,
                         WIDTH,      points,         0,           NULL, false};
        tally_writer_add_row(log.writer, &row);
        tally_writer_append(log.writer);
    }
    assert_in_range(disk_writes - writes, 1, ROWS);
    end_sample_log(&log, TALLY_FINISHED);
    tally_buffer bytes = load_log_bytes(dir);
    double size = (double)bytes.length;
    tally_buffer_free(&bytes);
    return size / ROWS / WIDTH;
}

static void a_point_takes_ten_bytes_or_six_and_a_row_one_write(void **state) {
    assert_true(bytes_a_point(*state, false) <= 10);
    assert_true(bytes_a_point(*state, true) <= 6);
}

static void assert_counters(const open_log *log, int64_t step, int64_t epoch, int64_t last_step) {
    assert_int_equal(log->start.counters.step, step);
    assert_int_equal(log->start.counters.epoch, epoch);
    assert_int_equal(log->start.counters.last_step, last_step);
}

static void reopening_continues_from_the_last_record(void **state) {
    open_log first = open_sample_log(*state);
    assert_false(first.start.resumed);
    append_sample_row(&first, 41);
    drop_sample_log(&first);

    open_log log = open_sample_log(*state);
    assert_true(log.start.resumed);
    assert_string_equal(log.start.run_id, first.start.run_id);
    assert_true(log.start.start_time == first.start.start_time);
    assert_true(log.start.sequence > first.sequence + 10000000000);
    assert_counters(&log, 42, 4, 41);
    tally_writer_add_counters(log.writer, &(tally_counters){42, 5, 41});
    tally_writer_append(log.writer);
    drop_sample_log(&log);

    int64_t unused = log.sequence;
    log = open_sample_log(*state);
    assert_true(log.start.sequence > unused + 10000000000);
    assert_counters(&log, 42, 5, 41);
    end_sample_log(&log, TALLY_FAILED);

    log = open_sample_log(*state);
    assert_counters(&log, 77, 8, 76);
    drop_sample_log(&log);
}

static void without_resume_an_existing_run_is_refused_untouched(void **state) {
    open_log log = open_sample_log(*state);
    end_sample_log(&log, TALLY_FINISHED);
    tally_buffer before = load_log_bytes(*state);
    tally_error error;
    tally_warnings *warnings = tally_warnings_new();
    assert_int_equal(
        tally_writer_open(*state, NULL, false, warnings, &log.writer, &log.start, &error),
        TALLY_IO);
    assert_contains(error.message, "already holds a run");
    tally_buffer after = load_log_bytes(*state);
    assert_int_equal(after.length, before.length);
    tally_buffer_free(&before);
    tally_buffer_free(&after);
    tally_warnings_release(warnings);
}

/* The model keeps the whole list of live rows, and a copy of it for each saved state. */
typedef struct model {
    size_t count;
    int64_t steps[600];
    int64_t sequences[600];
    int64_t place;
} model;

static void rewind_both(open_log *log, model *live, int64_t step) {
    tally_error error;
    int64_t epoch = -1, expected_epoch = -1;
    size_t kept = 0;
    for (size_t i = 0; i < live->count; i++) {
        if (live->steps[i] < step) {
            live->steps[kept] = live->steps[i];
            live->sequences[kept++] = live->sequences[i];
        } else if (expected_epoch < 0) {
            expected_epoch = live->steps[i] / 10;
        }
    }
    live->count = kept;
    assert_ok(tally_writer_rewind(log->writer, log->sequence++, step, &epoch, &error));
    assert_int_equal(epoch, expected_epoch);
}

static void assert_log_matches(const char *dir, open_log *log, const model *live) {
    tally_error error;
    const tally_point *totals;
    size_t count;
    int64_t last_step = live->count ? live->steps[live->count - 1] : 0;
    assert_ok(tally_writer_totals(log->writer, &totals, &count, &error));
    assert_int_equal(count, live->count ? 1 : 0);
    if (count) {
        assert_string_equal(totals[0].name, "tokens");
        assert_value_equal(totals[0].value, tally_int(last_step * 1000));
    }
    tally_writer_append(log->writer);
    tally_log_reader *reader = open_reader(dir, 0);
    assert_int_equal(summarise(reader).rows, live->count);
    assert_int_equal(summarise(reader).last_step, last_step);
    assert_int_equal(tally_log_reader_last_cut(reader), tally_writer_feed(log->writer)->last_cut);
    read_sample_entries(reader, &content);
    tally_log_reader_free(reader);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], live->count);
    assert_memory_equal(content.sequences, live->sequences, live->count * sizeof(int64_t));
}

static void run_against_model(const char *dir, uint64_t seed) {
    static model live, saved[8];
    tally_error error;
    memset(saved, 0, sizeof saved);
    live.count = 0;
    store_log_bytes(dir, "", 0);
    open_log log = open_sample_log(dir);
    for (int move = 0; move < 60; move++) {
        model *slot = &saved[next_random(&seed) % 8];
        int64_t step = (int64_t)(next_random(&seed) % 60);
        uint64_t choice = next_random(&seed) % 10;
        if (choice < 4) {
            for (int64_t end = step + 1 + step % 9; step < end; step++) {
                live.steps[live.count] = step;
                live.sequences[live.count++] = append_sample_row(&log, step);
            }
        } else if (choice < 6) {
            *slot = live;
            slot->place = log.sequence;
        } else if (choice == 6) {
            rewind_both(&log, &live, step);
        } else if (choice < 9) {
            assert_ok(tally_writer_restore(log.writer, log.sequence++, slot->place, &error));
            live = *slot;
        } else {
            drop_sample_log(&log);
            log = open_sample_log(dir);
        }
        assert_log_matches(dir, &log, &live);
    }
    drop_sample_log(&log);
}

static void rewinds_and_restores_leave_the_rows_that_a_model_does(void **state) {
    for (uint64_t seed = 0; seed < 40; seed++)
        run_against_model(*state, seed);
}

static void a_follower_sees_new_rows_and_cuts_that_change_something(void **state) {
    tally_error error;
    store_log_bytes(*state, "", 0);
    tally_log_reader *reader = open_reader(*state, TALLY_READ_FOLLOW);
    next_of_kind(reader, TALLY_ENTRY_NONE);
    open_log log = open_sample_log(*state);
    for (int step = 0; step < 10; step++) {
        append_sample_row(&log, step);
        assert_int_equal(next_of_kind(reader, TALLY_ENTRY_ROW).row.step, step);
        next_of_kind(reader, TALLY_ENTRY_NONE);
    }
    assert_string_equal(tally_log_reader_run_id(reader), log.start.run_id);
    int64_t place = log.sequence, epoch;
    assert_ok(tally_writer_restore(log.writer, log.sequence++, place, &error));
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 10, &epoch, &error));
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 6, &epoch, &error));
    assert_ok(tally_writer_restore(log.writer, log.sequence++, place - 2, &error));
    tally_writer_append(log.writer);

    tally_cut cut = next_of_kind(reader, TALLY_ENTRY_CUT).cut;
    assert_true(cut.sequence == place + 2 && cut.least_step == 6 && !cut.revives);
    cut = next_of_kind(reader, TALLY_ENTRY_CUT).cut;
    assert_true(cut.least_step == 6 && cut.revives);
    tally_log_reader_free(reader);

    reader = open_reader(*state, TALLY_READ_SUPERSEDED);
    for (int step = 0; step < 10; step++)
        assert_int_equal(next_of_kind(reader, TALLY_ENTRY_ROW).superseded, step >= 8);
    assert_int_equal(next_of_kind(reader, TALLY_ENTRY_CUT).cut.sequence, place + 2);
    tally_log_reader_free(reader);
    drop_sample_log(&log);
}

static void a_reader_starts_from_a_position(void **state) {
    open_log log = open_sample_log(*state);
    for (int step = 0; step < 30; step++)
        append_sample_row(&log, step);
    drop_sample_log(&log);
    read_sample_log(*state, &content);
    tally_log_reader *reader = open_reader(*state, 0);
    uint64_t size = tally_log_reader_size(reader);
    assert_false(tally_log_reader_seek(reader, size + 1));
    assert_true(tally_log_reader_seek(reader, content.row_ends[19]));
    assert_int_equal(next_of_kind(reader, TALLY_ENTRY_ROW).row.step, 20);
    assert_true(tally_log_reader_seek(reader, size));
    next_of_kind(reader, TALLY_ENTRY_NONE);
    tally_log_reader_free(reader);
}

static void config_changes_become_events_and_survive_reopening(void **state) {
    tally_setting first[] = {{"lr", TALLY_SETTING_NUMBER, tally_float(0.1), NULL},
                             {"model/depth", TALLY_SETTING_NUMBER, tally_int(4), NULL},
                             {"amp", TALLY_SETTING_BOOL, tally_int(1), NULL}};
    tally_setting second[] = {{"lr", TALLY_SETTING_NUMBER, tally_float(0.01), NULL},
                              {"model", TALLY_SETTING_TEXT, tally_int(0), "gpt"},
                              {"amp", TALLY_SETTING_BOOL, tally_int(1), NULL}};
    open_log log = open_sample_log(*state);
    tally_writer_add_config(log.writer, first, 3, 0);
    for (int step = 0; step < 1000; step++)
        append_sample_row(&log, step);
    drop_sample_log(&log);
    log = open_sample_log(*state);
    tally_writer_add_config(log.writer, second, 3, 7);
    tally_writer_add_config(log.writer, second, 3, 8);
    tally_writer_flush(log.writer);
    tally_writer_add_event(log.writer, &(tally_event){sizeof(tally_event), "note", 9, 1, "a\xFF",
                                                      NULL, TALLY_NO_RANK});
    end_sample_log(&log, TALLY_FINISHED);

    tally_log_reader *reader = open_reader(*state, 0);
    const tally_config *config = tally_log_reader_config(reader);
    assert_int_equal(config->count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_true(tally_setting_equal(tally_config_find(config, second[i].key), &second[i]));
    tally_event event = next_of_kind(reader, TALLY_ENTRY_EVENT).event;
    assert_string_equal(event.kind, "config");
    assert_string_equal(event.message, "lr changed from 0.1 to 0.01");
    assert_int_equal(event.step, 7);
    assert_string_equal(next_of_kind(reader, TALLY_ENTRY_EVENT).event.message,
                        "model/depth was replaced; it was 4");
    assert_string_equal(next_of_kind(reader, TALLY_ENTRY_EVENT).event.message, "a?");
    tally_log_reader_free(reader);
}

static tally_run_state state_of(const char *dir) {
    tally_log_reader *reader = open_reader(dir, 0);
    tally_log_summary summary = summarise(reader);
    assert_int_equal(summary.rows, 3000);
    assert_int_equal(summary.last_step, 2999);
    assert_int_equal(summary.last_epoch, 299);
    assert_sample_row(&(tally_row){sizeof(tally_row), 0, 2999, 299, 1e9 + 2999, summary.count,
                                   summary.points, 0, NULL, false});
    tally_log_reader_free(reader);
    return summary.state;
}

static void the_summary_tells_the_state_from_the_tail_alone(void **state) {
    open_log log = open_sample_log(*state);
    for (int step = 0; step < 3000; step++)
        append_sample_row(&log, step);
    assert_int_equal(state_of(*state), TALLY_STATE_RUNNING);
    assert_int_equal(state_of(*state), TALLY_STATE_RUNNING);
    drop_sample_log(&log);

    tally_buffer bytes = load_log_bytes(*state);
    memset(bytes.data, 0, bytes.length - 40000);
    store_log_bytes(*state, bytes.data, bytes.length);
    tally_buffer_free(&bytes);
    assert_int_equal(state_of(*state), TALLY_STATE_KILLED);

    const tally_run_state expected[] = {TALLY_STATE_FINISHED, TALLY_STATE_FAILED,
                                        TALLY_STATE_EXITED};
    for (int outcome = TALLY_FINISHED; outcome <= TALLY_EXITED; outcome++) {
        log = open_sample_log(*state);
        assert_int_equal(state_of(*state), TALLY_STATE_RUNNING);
        end_sample_log(&log, (tally_outcome)outcome);
        assert_int_equal(state_of(*state), expected[outcome]);
    }
}

static void an_import_has_only_the_times_that_it_was_given(void **state) {
    tally_error error;
    open_log log = {.warnings = tally_warnings_new()};
    assert_ok(tally_writer_open_import(*state, 5e8, log.warnings, &log.writer, &error));
    append_sample_row(&log, 3);
    assert_ok(tally_writer_check(log.writer, &error));
    end_sample_log(&log, TALLY_FINISHED);
    tally_log_reader *reader = open_reader(*state, 0);
    assert_true(tally_log_reader_start_time(reader) == 5e8);
    assert_true(next_of_kind(reader, TALLY_ENTRY_END).wall_time == 1e9 + 3);
    assert_true(summarise(reader).last_time == 1e9 + 3);
    tally_log_reader_free(reader);
}

static void a_hundred_thousand_names_survive_reopening(void **state) {
    enum { COUNT = 100000 };
    static char names[COUNT][8];
    static tally_point points[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "m%u", i);
        points[i] = (tally_point){names[i], i, 0, tally_int(i)};
    }
    for (int opening = 0; opening < 2; opening++) {
        open_log log = open_sample_log(*state);
        tally_writer_add_row(log.writer, &(tally_row){sizeof(tally_row), log.sequence, 0, 0, 0,
                                                      COUNT, points, 0, NULL, false});
        end_sample_log(&log, TALLY_FINISHED);
    }
    tally_log_reader *reader = open_reader(*state, 0);
    assert_int_equal(summarise(reader).count, COUNT);
    next_of_kind(reader, TALLY_ENTRY_ROW);
    tally_row row = next_of_kind(reader, TALLY_ENTRY_ROW).row;
    assert_int_equal(row.count, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_string_equal(row.points[i].name, names[row.points[i].value.as_int]);
    tally_log_reader_free(reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(any_row_reads_back_bit_for_bit),
        scratch_test(a_point_takes_ten_bytes_or_six_and_a_row_one_write),
        scratch_test(reopening_continues_from_the_last_record),
        scratch_test(without_resume_an_existing_run_is_refused_untouched),
        scratch_test(rewinds_and_restores_leave_the_rows_that_a_model_does),
        scratch_test(a_follower_sees_new_rows_and_cuts_that_change_something),
        scratch_test(a_reader_starts_from_a_position),
        scratch_test(config_changes_become_events_and_survive_reopening),
        scratch_test(the_summary_tells_the_state_from_the_tail_alone),
        scratch_test(an_import_has_only_the_times_that_it_was_given),
        scratch_test(a_hundred_thousand_names_survive_reopening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
