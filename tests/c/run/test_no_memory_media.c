/* Media through the C interface: to a sink and to a reader, while each allocation fails in turn. */
#include <inttypes.h>

#include "faults/memory.h"
#include "steptally/sink.h"
#include "steptally/steptally.h"
#include "support/testing.h"

static const uint8_t jpeg[] = {0xFF, 0xD8, 0xFF, 0xE0, 0, 2, 0xFF, 0xC2, 0, 8, 8, 1, 2, 0, 3};

/* Each call that fails has changed nothing, and is made again. */
#define CALL(call)                                                                                 \
    do {                                                                                           \
        if ((call) != TALLY_OK && !went_well(found, call, &error))                                 \
            return false;                                                                          \
    } while (0)

static bool log_media(tally_run *run, outcome *found) {
    static const float planes[2 * 3 * 4 * 5] = {1, 0.5F};
    tally_pixels pixels = {sizeof pixels, planes, TALLY_PIXELS_FLOAT32, 2, 4, 5, 3, true};
    tally_media_cell cell = {.kind = TALLY_SETTING_TEXT, .text = {"cell", 4}};
    tally_media_table first = {1, &(const char *){"a"}, 1, &cell};
    tally_media_table second = {1, &(const char *){"b"}, 1, &cell};
    tally_error error;
    CALL(tally_log_text(run, "text", "cut \xC3", 5, &error));
    CALL(tally_log_table(run, "table", &first, &error));
    CALL(tally_log_table(run, "table", &second, &error));
    CALL(tally_log_image(run, "file", jpeg, sizeof jpeg, "caption", &error));
    CALL(tally_log_pixels(run, "pixels", &pixels, NULL, &error));
    return true;
}

static void note_attachment(outcome *found, const tally_attachment *each) {
    if (each->kind == TALLY_ATTACHMENT_TEXT)
        note_text(found, "%s: %s\n", each->name, each->text->bytes);
    else if (each->kind == TALLY_ATTACHMENT_TABLE)
        note_text(found, "%s: %zu by %zu, %s\n", each->name, each->table->row_count,
                  each->table->column_count, each->table->cells->text.bytes);
    else
        note_text(found, "%s: %s %" PRIu32 " by %" PRIu32 "\n", each->name, each->image->type,
                  each->image->width, each->image->height);
}

static tally_status write_row(void *found, const tally_row *row, tally_error *error) {
    (void)error;
    for (size_t i = 0; i < row->attachment_count; i++)
        note_attachment(found, &row->attachments[i]);
    return TALLY_OK;
}

static void read_back(const char *dir, outcome *found) {
    tally_error error;
    tally_reader *reader;
    tally_item item;
    if (!went_well(found, tally_reader_open(dir, &reader, &error), &error))
        return;
    tally_reader_list_attachments(reader, TALLY_ALL_ATTACHMENTS);
    while (went_well(found, tally_reader_next(reader, &item, &error), &error) &&
           (item.row || item.event)) {
        for (size_t i = 0; item.row && i < item.row->attachment_count; i++) {
            tally_attachment each = item.row->attachments[i];
            if (went_well(found, tally_reader_fetch(reader, &each, &error), &error))
                note_attachment(found, &each);
        }
    }
    tally_reader_free(reader);
}

/* Without a folder, a sink gets the row. */
static void try_job(const char *dir, const void *has_folder, outcome *found) {
    tally_sink sink = {.size = sizeof sink, .name = "notes", .self = found, .write_row = write_row};
    sink.attachment_kinds = TALLY_ALL_ATTACHMENTS;
    tally_run_options options = tally_run_defaults();
    options.dir = has_folder ? dir : NULL;
    options.custom_sinks = &(const tally_sink *){&sink};
    options.custom_sink_count = !has_folder;
    options.context = found;
    options.on_warning = count_warning;
    tally_error error;
    tally_run *run;
    const char *state;
    act_as(0);
    if (!went_well(found, tally_run_open(&options, &run, &error), &error))
        return;
    bool is_logged = log_media(run, found) &&
                     went_well(found, tally_save_state(run, &state, &error), &error) &&
                     went_well(found, tally_load_state(run, state, &error), &error) &&
                     went_well(found, tally_close(run, &error), &error);
    tally_run_free(run);
    if (is_logged && has_folder)
        read_back(dir, found);
}

static void a_reader_and_a_sink_get_what_was_logged(void **dir) {
    static outcome found;
    for (int has_folder = 0; has_folder < 2; has_folder++) {
        found.length = 0;
        try_job(*dir, has_folder ? dir : NULL, &found);
        act_as(NO_THREAD);
        assert_int_equal(found.complaints, 0);
        assert_string_equal(found.text, "text: cut \xEF\xBF\xBD\ntable: 2 by 2, cell\n"
                                        "file: image/jpeg 3 by 258\npixels: image/png 10 by 4\n");
    }
}

static void media_are_right_or_missed_with_a_complaint(void **state) {
    fail_each_allocation(try_job, state, 0, JUST_ONCE);
    fail_each_allocation(try_job, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_job, NULL, LIBRARY_THREADS, JUST_ONCE);
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    tally_run *run;
    tally_run_options options = tally_run_defaults();
    assert_int_equal(tally_run_open(&options, &run, NULL), TALLY_OK);
    tally_pixels pixels = {sizeof pixels, jpeg, TALLY_PIXELS_UINT8, 0, 1, 1, 5, false};
    tally_media_table nameless = {.column_count = 1};
    assert_int_equal(tally_log_text(run, NULL, "", 0, NULL), TALLY_INVALID);
    assert_int_equal(tally_log_text(run, "a", NULL, 1, NULL), TALLY_INVALID);
    assert_int_equal(tally_log_table(run, "a", NULL, NULL), TALLY_INVALID);
    assert_int_equal(tally_log_table(run, "a", &nameless, NULL), TALLY_INVALID);
    assert_int_equal(tally_log_image(run, "a", jpeg, 2, NULL, NULL), TALLY_INVALID);
    assert_int_equal(tally_log_pixels(run, "a", &pixels, NULL, NULL), TALLY_INVALID);
    assert_int_equal(tally_close(run, NULL), TALLY_OK);
    assert_int_equal(tally_log_text(run, "a", "", 0, NULL), TALLY_CLOSED);
    tally_run_free(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_reader_and_a_sink_get_what_was_logged, make_scratch_dir,
                                        remove_scratch_dir),
        cmocka_unit_test(media_are_right_or_missed_with_a_complaint),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
