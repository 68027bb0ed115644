/* What only the C interface does: following, starting again, summaries, progress and safe output.
 */
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/events_writer.h"
#include "steptally/read.h"
#include "support/runlog.h"

typedef struct path {
    char text[512];
} path;

static path in(void **state, const char *name) {
    path made;
    snprintf(made.text, sizeof made.text, "%s/%s", (const char *)*state, name);
    return made;
}

static void append_bytes(path file, const void *bytes, size_t count) {
    FILE *stream = fopen(file.text, "ab");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, count, stream), count);
    fclose(stream);
}

static void append(path file, const char *text) { append_bytes(file, text, strlen(text)); }

static tally_reader *open_reader(const char *name) {
    tally_error error;
    tally_reader *reader = NULL;
    assert_ok(tally_reader_open(name, &reader, &error));
    return reader;
}

static tally_run_info info_of(tally_reader *reader) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    return info;
}

static void put_row(tally_buffer *text, const tally_row *row, bool with_points) {
    tally_put_format(text, "%d", (int)row->step);
    for (size_t i = 0; with_points && i < row->count; i++)
        tally_put_format(text, " %s=%g", row->points[i].name,
                         tally_to_double(row->points[i].value));
    tally_put_text(text, ";");
}

/* Reads up to the end. `expected` is like "0 a=1 b=2;1 a=3;", or "0;1;" for the steps alone. */
static void assert_reads(tally_reader *reader, const char *expected) {
    tally_error error;
    tally_item item;
    tally_buffer text = {0};
    do {
        assert_ok(tally_reader_next(reader, &item, &error));
        if (item.row)
            put_row(&text, item.row, strchr(expected, '='));
    } while (item.row || item.event);
    assert_string_equal(tally_buffer_text(&text), expected);
    tally_buffer_free(&text);
}

static int count_entries(const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return count - 2;
}

/* ---- Following ---- */

static void a_run_log_is_followed_through_a_rewind_a_crash_and_an_end(void **state) {
    tally_error error;
    open_log log = open_sample_log(*state);
    append_sample_row(&log, 0);
    tally_reader *reader = open_reader(*state);
    append_sample_row(&log, 1);
    assert_reads(reader, "0;");
    assert_reads(reader, "1;");
    assert_int_equal(info_of(reader).state, TALLY_STATE_RUNNING);

    int64_t epoch;
    assert_ok(tally_writer_rewind(log.writer, log.sequence++, 1, &epoch, &error));
    append_sample_row(&log, 5);
    drop_sample_log(&log);
    assert_reads(reader, "5;");
    assert_int_equal(info_of(reader).state, TALLY_STATE_KILLED);

    log = open_sample_log(*state);
    append_sample_row(&log, 6);
    end_sample_log(&log, TALLY_FAILED);
    assert_reads(reader, "6;");
    assert_int_equal(info_of(reader).state, TALLY_STATE_FAILED);
    assert_ok(tally_reader_restart(reader, &error));
    assert_reads(reader, "0;5;6;");
    tally_reader_free(reader);
}

static void a_table_is_followed_by_whole_lines_and_through_a_replacement(void **state) {
    path file = in(state, "metrics.csv");
    append(file, "step,a,b\n0,1,2\n1,3");
    tally_reader *reader = open_reader(*state);
    assert_reads(reader, "0 a=1 b=2;");
    assert_string_equal(info_of(reader).notes[0].kind, "cut");
    append(file, "0,4");
    assert_reads(reader, "");
    append(file, "0\n");
    assert_reads(reader, "1 a=30 b=40;");
    assert_int_equal(info_of(reader).note_count, 0);

    append(in(state, "new"), "step,c,a,b\n0,,1,2\n1,,30,40\n2,5,6,\n");
    assert_int_equal(rename(in(state, "new").text, file.text), 0);
    assert_reads(reader, "2 c=5 a=6;");
    assert_string_equal(info_of(reader).names[2], "c");
    tally_reader_free(reader);
}

static void json_lines_are_followed_as_they_gain_keys(void **state) {
    path file = in(state, "metrics.jsonl");
    append(file, "{\"step\": 3, \"a\": 1}\n{\"step\": 4, ");
    tally_reader *reader = open_reader(*state);
    assert_reads(reader, "3 a=1;");
    append(file, "\"b\": 2}\n");
    assert_reads(reader, "4 b=2;");
    tally_reader_free(reader);
}

static tally_buffer event_of(int64_t step, const char *name, double wall_time) {
    tally_buffer out = {0};
    tally_labels labels = {0};
    tally_point point = {name, 0, 0, tally_int(step)};
    tally_row row = {sizeof row, 0, step, 0, wall_time, 1, &point, 0, NULL, false};
    tally_events_put_row(&out, &labels, &row, true);
    tally_labels_free(&labels);
    return out;
}

static void event_files_are_followed_as_they_grow_and_appear(void **state) {
    tally_buffer first = event_of(1, "a", 1), second = event_of(2, "a", 2);
    append_bytes(in(state, "tfevents.1"), first.data, first.length);
    append_bytes(in(state, "tfevents.1"), second.data, 20);
    tally_reader *reader = open_reader(*state);
    assert_reads(reader, "1 a=1;");
    append_bytes(in(state, "tfevents.1"), second.data + 20, second.length - 20);
    append_bytes(in(state, "tfevents.2"), first.data, first.length);
    assert_reads(reader, "2 a=2;1 a=1;");
    assert_int_equal(info_of(reader).note_count, 0);
    tally_reader_free(reader);
    tally_buffer_free(&first);
    tally_buffer_free(&second);
}

static void mlflow_points_of_one_step_and_moment_share_a_row(void **state) {
    assert_int_equal(mkdir(in(state, "metrics").text, 0777), 0);
    append(in(state, "meta.yaml"), "status: 1\n");
    append(in(state, "metrics/a"), "1000 1 0\n2000 2 1\n2000 3 1\n");
    append(in(state, "metrics/b"), "1003 4 0\n9000 5 1\n");
    tally_reader *reader = open_reader(*state);
    assert_reads(reader, "0 a=1 b=4;1 a=2;1 a=3;1 b=5;");
    append(in(state, "metrics/c"), "9500 6 2\n");
    assert_reads(reader, "2 c=6;");
    tally_reader_free(reader);
}

/* ---- Summaries and progress ---- */

static void a_summary_has_the_last_point_of_every_series(void **state) {
    tally_error error;
    const tally_row *latest = NULL;
    tally_buffer text = {0};
    assert_false(tally_is_run(*state));
    append(in(state, "metrics.csv"), "step,a,b,never\n0,1,2,\n7,3,,\n");
    assert_true(tally_is_run(*state));
    tally_reader *reader = open_reader(*state);
    assert_ok(tally_reader_summarize(reader, &latest, &error));
    put_row(&text, latest, true);
    assert_string_equal(tally_buffer_text(&text), "7 a=3 b=2;");
    tally_buffer_free(&text);
    tally_reader_free(reader);

    open_log log = open_sample_log(*state);
    reader = open_reader(*state);
    assert_ok(tally_reader_summarize(reader, &latest, &error));
    assert_null(latest);
    append_sample_row(&log, 8);
    end_sample_log(&log, TALLY_FINISHED);
    assert_ok(tally_reader_summarize(reader, &latest, &error));
    assert_int_equal(latest->step, 8);
    assert_int_equal(info_of(reader).state, TALLY_STATE_FINISHED);
    tally_reader_free(reader);
}

static bool stop_at_once(void *context, double fraction) {
    *(double *)context = fraction;
    return false;
}

static void the_progress_hook_stops_an_export_which_leaves_nothing(void **state) {
    tally_error error;
    double fraction = -1;
    append(in(state, "metrics.csv"), "step,a\n0,1\n");
    tally_reader *reader = open_reader(*state);
    tally_reader_on_progress(reader, stop_at_once, &fraction);
    assert_int_equal(tally_export(reader, "tensorboard", in(state, "out").text, false, &error),
                     TALLY_INTERRUPTED);
    assert_true(fraction >= 0 && fraction <= 1);
    assert_int_equal(count_entries(*state), 1);
    tally_reader_free(reader);
}

/* ---- Output ---- */

static void an_export_replaces_only_when_asked_and_never_its_input(void **state) {
    tally_error error;
    path input = in(state, "metrics.csv"), output = in(state, "out");
    append(input, "step,a\n0,1\n");
    append(output, "step,old\n9,9\n");
    tally_reader *reader = open_reader(*state);
    assert_int_equal(tally_export(reader, "csv", output.text, false, &error), TALLY_INVALID);
    assert_int_equal(tally_export(reader, "csv", input.text, true, &error), TALLY_INVALID);
    assert_int_equal(tally_export(reader, "xml", output.text, true, &error), TALLY_INVALID);
    assert_contains(error.message, "csv, jsonl and tensorboard");
    tally_reader *other = open_reader(output.text);
    assert_reads(other, "9 old=9;");
    tally_reader_free(other);

    assert_ok(tally_export(reader, "jsonl", output.text, true, &error));
    other = open_reader(output.text);
    assert_reads(other, "0 a=1;");
    tally_reader_free(other);

    append(in(state, "events.out.tfevents.1"), "");
    assert_int_not_equal(tally_export(reader, "tensorboard", *state, true, &error), TALLY_OK);
    assert_contains(error.message, "would mix");
    tally_reader_free(reader);
}

static void a_failed_write_to_a_stream_sets_errno(void **state) {
    append(in(state, "metrics.csv"), "step,a\n0,1\n");
    tally_reader *reader = open_reader(*state);
    FILE *read_only = fopen(in(state, "metrics.csv").text, "r");
    tally_status status = tally_export_stream(reader, "csv", read_only, NULL);
    assert_int_equal(errno, EBADF);
    assert_int_equal(status, TALLY_IO);
    fclose(read_only);
    tally_reader_free(reader);
}

static void a_table_that_fails_half_way_leaves_no_output(void **state) {
    tally_error error;
    append(in(state, "metrics.csv"), "step,a\n0,1\n1.5,2\n");
    for (int importing = 0; importing < 2; importing++) {
        tally_reader *reader = open_reader(*state);
        path output = in(state, "out");
        assert_int_equal(importing ? tally_import(reader, output.text, false, &error)
                                   : tally_export(reader, "jsonl", output.text, false, &error),
                         TALLY_FORMAT);
        assert_int_equal(count_entries(*state), 1);
        tally_reader_free(reader);
    }
}

static void an_import_replaces_only_when_asked_and_never_a_live_run(void **state) {
    tally_error error;
    path folder = in(state, "run");
    append(in(state, "metrics.csv"), "step,a\n4,1\n");
    tally_reader *reader = open_reader(*state);
    open_log log = open_sample_log(folder.text);
    assert_int_equal(tally_import(reader, folder.text, true, &error), TALLY_BUSY);
    end_sample_log(&log, TALLY_FINISHED);
    assert_int_equal(tally_import(reader, folder.text, false, &error), TALLY_INVALID);
    assert_ok(tally_import(reader, folder.text, true, &error));
    assert_int_equal(count_entries(folder.text), 1);
    tally_reader_free(reader);
    reader = open_reader(folder.text);
    assert_reads(reader, "4 a=1;");
    tally_reader_free(reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_run_log_is_followed_through_a_rewind_a_crash_and_an_end),
        scratch_test(a_table_is_followed_by_whole_lines_and_through_a_replacement),
        scratch_test(json_lines_are_followed_as_they_gain_keys),
        scratch_test(event_files_are_followed_as_they_grow_and_appear),
        scratch_test(mlflow_points_of_one_step_and_moment_share_a_row),
        scratch_test(a_summary_has_the_last_point_of_every_series),
        scratch_test(the_progress_hook_stops_an_export_which_leaves_nothing),
        scratch_test(an_export_replaces_only_when_asked_and_never_its_input),
        scratch_test(a_failed_write_to_a_stream_sets_errno),
        scratch_test(a_table_that_fails_half_way_leaves_no_output),
        scratch_test(an_import_replaces_only_when_asked_and_never_a_live_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
