#include <stdio.h>

#include "base/crc32c.h"
#include "runlog/format.h"
#include "support/runlog.h"

static log_content whole, content;

static const tally_setting settings[] = {
    {"lr", TALLY_SETTING_NUMBER, {.kind = TALLY_FLOAT, .as_float = 0.25}, NULL},
    {"model/depth", TALLY_SETTING_NUMBER, {.kind = TALLY_INT, .as_int = -12}, NULL},
    {"model/name", TALLY_SETTING_TEXT, {0}, "größe"},
    {"amp", TALLY_SETTING_BOOL, {.kind = TALLY_INT, .as_int = 1}, NULL},
    {"betas", TALLY_SETTING_JSON, {0}, "[0.9, 0.95]"},
    {"a\\/b", TALLY_SETTING_NULL, {0}, NULL},
    {"lr", TALLY_SETTING_NUMBER, {.kind = TALLY_FLOAT, .as_float = 0.125}, NULL}};
static const int64_t live_steps[] = {0, 1, 2, 3, 4, 5, 9, 7};
enum { LIVE_ROWS = 8 };

/* Every type of record. tests/golden/v1.tally is what version 1 made of this. */
static void write_varied_log(const char *dir) {
    tally_error error;
    int64_t epoch;
    open_log log = open_sample_log(dir);
    tally_writer_add_config(log.writer, settings, 6, 0);
    for (int step = 0; step < 6; step++)
        append_sample_row(&log, step);
    int64_t place = log.sequence;
    append_sample_row(&log, 6);
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 4, &epoch, &error));
    tally_writer_add_counters(log.writer, &(tally_counters){4, 0, 3});
    append_sample_row(&log, 4);
    end_sample_log(&log, TALLY_FAILED);

    log = open_sample_log(dir);
    tally_writer_add_config(log.writer, settings + 6, 1, 5);
    assert_ok(tally_writer_restore(log.writer, log.sequence++, place, &error));
    append_sample_row(&log, 9);
    append_sample_row(&log, 10);
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 10, &epoch, &error));
    append_sample_row(&log, 7);
    end_sample_log(&log, TALLY_FINISHED);
}

/* All but the rows, which are left in `content`. */
static void assert_varied_log(const char *dir, const char *run_id) {
    tally_error error;
    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(dir, 0, &reader, &error));
    read_sample_entries(reader, &content);
    if (run_id)
        assert_memory_equal(tally_log_reader_run_id(reader), run_id, TALLY_RUN_ID_SIZE - 1);
    assert_int_equal(content.entries[TALLY_ENTRY_OPENING], 2);
    assert_int_equal(content.entries[TALLY_ENTRY_CONFIG], 2);
    assert_int_equal(content.entries[TALLY_ENTRY_CUT], 3);
    assert_int_equal(content.entries[TALLY_ENTRY_END], 2);
    const tally_config *config = tally_log_reader_config(reader);
    assert_int_equal(config->count, 6);
    for (size_t i = 1; i < 7; i++)
        assert_true(tally_setting_equal(tally_config_find(config, settings[i].key), &settings[i]));
    tally_log_summary summary;
    assert_ok(tally_log_reader_summary(reader, &summary, &error));
    assert_int_equal(summary.state, TALLY_STATE_FINISHED);
    assert_int_equal(summary.last_step, content.steps[content.entries[TALLY_ENTRY_ROW] - 1]);
    assert_value_equal(summary.points[2].value, tally_int(summary.last_step * 1000));
    tally_log_reader_free(reader);
}

static void assert_whole_varied_log(const char *path) {
    assert_varied_log(path, NULL);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], LIVE_ROWS);
    assert_memory_equal(content.steps, live_steps, sizeof live_steps);
}

static void the_golden_file_of_version_1_reads_as_a_new_one_does(void **state) {
    write_varied_log(*state);
    assert_whole_varied_log(*state);
    assert_whole_varied_log(TESTS_DIR "/golden/v1.tally");
}

static void a_flipped_byte_is_reported_and_costs_its_own_row_at_most(void **state) {
    write_varied_log(*state);
    read_sample_log(*state, &whole);
    tally_buffer bytes = load_log_bytes(*state);
    char run_id[TALLY_RUN_ID_SIZE];
    memcpy(run_id, bytes.data + 16, sizeof run_id);
    static const uint8_t flips[] = {0x01, 0x02, 0x80, 0xFF};
    for (size_t trial = 0; trial < bytes.length * sizeof flips; trial++) {
        size_t at = trial / sizeof flips;
        bytes.data[at] ^= flips[trial % sizeof flips];
        store_log_bytes(*state, bytes.data, bytes.length);
        assert_true(tally_is_run_log(bytes.data, bytes.length));
        bytes.data[at] ^= flips[trial % sizeof flips];
        assert_varied_log(*state, run_id);
        assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 1);
        size_t kept = 0;
        for (size_t row = 0; row < LIVE_ROWS; row++)
            if (at < whole.row_starts[row] || at >= whole.row_ends[row])
                assert_int_equal(content.sequences[kept++], whole.sequences[row]);
        assert_int_equal(content.entries[TALLY_ENTRY_ROW], kept);
    }
    tally_buffer_free(&bytes);
}

static tally_buffer write_plain_log(const char *dir, int rows) {
    open_log log = open_sample_log(dir);
    for (int step = 0; step < rows; step++)
        append_sample_row(&log, step);
    end_sample_log(&log, TALLY_FINISHED);
    read_sample_log(dir, &whole);
    return load_log_bytes(dir);
}

static void continue_with_row(const char *dir, int64_t step) {
    open_log log = open_sample_log(dir);
    append_sample_row(&log, step);
    drop_sample_log(&log);
    read_sample_log(dir, &content);
    assert_int_equal(content.steps[content.entries[TALLY_ENTRY_ROW] - 1], step);
}

static void a_log_cut_at_any_byte_gives_its_whole_rows_and_can_be_continued(void **state) {
    tally_buffer bytes = write_plain_log(*state, 6);
    size_t rows = 0;
    for (size_t size = 0; size <= bytes.length; size++) {
        rows += rows < 6 && whole.row_ends[rows] <= size;
        store_log_bytes(*state, bytes.data, size);
        read_sample_log(*state, &content);
        assert_int_equal(content.entries[TALLY_ENTRY_ROW], rows);
        assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
        continue_with_row(*state, 20);
        assert_int_equal(content.entries[TALLY_ENTRY_ROW], rows + 1);
        assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    }
    tally_buffer_free(&bytes);
}

static void a_follower_outlives_the_cutting_of_a_torn_tail(void **state) {
    tally_error error;
    tally_buffer bytes = write_plain_log(*state, 6);
    store_log_bytes(*state, bytes.data, whole.row_ends[5] - 3);
    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(*state, TALLY_READ_FOLLOW, &reader, &error));
    assert_int_equal(tally_log_reader_torn_bytes(reader),
                     whole.row_ends[5] - 3 - whole.row_starts[5]);
    read_sample_entries(reader, &content);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], 5);
    continue_with_row(*state, 20);
    read_sample_entries(reader, &content);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], 1);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    tally_log_reader_free(reader);
    tally_buffer_free(&bytes);
}

static void a_damaged_last_record_that_ends_like_a_marker_is_still_reported(void **state) {
    tally_buffer bytes = write_plain_log(*state, 2);
    bytes.data[bytes.length - 6] ^= 1;
    bytes.data[bytes.length - 1] = TALLY_MARKER_0;
    store_log_bytes(*state, bytes.data, bytes.length);
    read_sample_log(*state, &content);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 1);
    tally_buffer_free(&bytes);
}

static void zeros_that_a_power_cut_left_are_a_torn_tail(void **state) {
    tally_buffer bytes = write_plain_log(*state, 6);
    memset(bytes.data + whole.row_ends[3], 0, bytes.length - whole.row_ends[3]);
    store_log_bytes(*state, bytes.data, bytes.length);
    continue_with_row(*state, 20);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], 5);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    tally_buffer_free(&bytes);
}

static void a_lost_block_costs_only_its_rows_even_with_the_header_and_names(void **state) {
    enum { ROWS = 2500, BLOCK = 4096 };
    tally_buffer bytes = write_plain_log(*state, ROWS);
    for (size_t start = 0; start + 2 * BLOCK < bytes.length; start += BLOCK) {
        uint8_t saved[BLOCK];
        memcpy(saved, bytes.data + start, BLOCK);
        memset(bytes.data + start, 0, BLOCK);
        store_log_bytes(*state, bytes.data, bytes.length);
        memcpy(bytes.data + start, saved, BLOCK);
        continue_with_row(*state, ROWS);
        size_t outside = 1;
        for (size_t row = 0; row < ROWS; row++)
            outside += whole.row_ends[row] <= start || whole.row_starts[row] >= start + BLOCK;
        assert_in_range(content.entries[TALLY_ENTRY_ROW], outside, outside + 1);
        assert_in_range(content.entries[TALLY_ENTRY_DAMAGE], 1, 2);
    }
    tally_buffer_free(&bytes);
}

static void points_whose_name_is_lost_are_reported_and_never_take_another(void **state) {
    tally_error error;
    tally_buffer bytes = write_plain_log(*state, 9);
    memset(bytes.data + whole.row_ends[1], 0x55, whole.row_starts[2] - whole.row_ends[1]);
    store_log_bytes(*state, bytes.data, bytes.length);
    open_log log = open_sample_log(*state);
    tally_point point = {"new", 0, 0, tally_int(1)};
    tally_writer_add_row(log.writer, &(tally_row){sizeof(tally_row), log.sequence, 9, 0, 0, 1,
                                                  &point, 0, NULL, false});
    end_sample_log(&log, TALLY_FINISHED);

    tally_log_reader *reader;
    assert_ok(tally_log_reader_open(*state, 0, &reader, &error));
    int rows = 0, lost_names = 0;
    tally_entry entry;
    do {
        assert_ok(tally_log_reader_next(reader, &entry, &error));
        lost_names += entry.kind == TALLY_ENTRY_DAMAGE && !entry.damaged_bytes;
        if (entry.kind == TALLY_ENTRY_ROW)
            assert_int_equal(entry.row.count, rows++ < 9 ? 3 : 1);
    } while (entry.kind != TALLY_ENTRY_NONE);
    assert_int_equal(rows, 10);
    assert_int_equal(lost_names, 1);
    tally_log_reader_free(reader);
    tally_buffer_free(&bytes);
}

static void records_of_unknown_types_are_skipped_and_kept(void **state) {
    tally_buffer bytes = write_plain_log(*state, 2);
    size_t start = tally_record_begin(&bytes);
    tally_put_text(&bytes, "a histogram");
    assert_true(tally_record_end(&bytes, start, 0x7F));
    store_log_bytes(*state, bytes.data, bytes.length);
    continue_with_row(*state, 2);
    assert_int_equal(content.entries[TALLY_ENTRY_ROW], 3);
    assert_int_equal(content.entries[TALLY_ENTRY_DAMAGE], 0);
    assert_true(content.row_starts[2] > bytes.length);
    tally_buffer_free(&bytes);
}

static void assert_refused_untouched(const char *dir, const tally_buffer *bytes, const char *why) {
    tally_error error;
    store_log_bytes(dir, bytes->data, bytes->length);
    tally_log_reader *reader;
    assert_int_equal(tally_log_reader_open(dir, 0, &reader, &error), TALLY_FORMAT);
    assert_contains(error.message, why);
    open_log log = {.warnings = tally_warnings_new()};
    assert_int_equal(
        tally_writer_open(dir, NULL, true, log.warnings, &log.writer, &log.start, &error),
        TALLY_FORMAT);
    assert_contains(error.message, why);
    drop_sample_log(&log);
    tally_buffer after = load_log_bytes(dir);
    assert_int_equal(after.length, bytes->length);
    assert_memory_equal(after.data, bytes->data, after.length);
    tally_buffer_free(&after);
}

static void a_newer_version_or_another_kind_of_file_is_refused_untouched(void **state) {
    tally_buffer bytes = write_plain_log(*state, 2);
    bytes.data[8] = 2;
    memcpy(bytes.data + 12, &(uint32_t){tally_crc32c(0, bytes.data, 12)}, 4);
    assert_refused_untouched(*state, &bytes, "format version 2");
    bytes.length = 16;
    assert_refused_untouched(*state, &bytes, "format version 2");
    bytes.length = 0;
    for (int line = 0; line < 20; line++) {
        tally_put_text(&bytes, "step,loss\n");
        assert_refused_untouched(*state, &bytes, "not a steptally run log");
    }
    tally_buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_golden_file_of_version_1_reads_as_a_new_one_does),
        scratch_test(a_flipped_byte_is_reported_and_costs_its_own_row_at_most),
        scratch_test(a_log_cut_at_any_byte_gives_its_whole_rows_and_can_be_continued),
        scratch_test(a_follower_outlives_the_cutting_of_a_torn_tail),
        scratch_test(a_damaged_last_record_that_ends_like_a_marker_is_still_reported),
        scratch_test(zeros_that_a_power_cut_left_are_a_torn_tail),
        scratch_test(a_lost_block_costs_only_its_rows_even_with_the_header_and_names),
        scratch_test(points_whose_name_is_lost_are_reported_and_never_take_another),
        scratch_test(records_of_unknown_types_are_skipped_and_kept),
        scratch_test(a_newer_version_or_another_kind_of_file_is_refused_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
