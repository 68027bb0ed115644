#include <errno.h>
#include <stdio.h>

#include "base/attachments.h"
#include "base/buffer.h"
#include "base/limits.h"
#include "base/names.h"
#include "base/utf8.h"
#include "base/warnings.h"
#include "support/testing.h"

static void varints_are_leb128_and_a_cut_one_fails(void **state) {
    (void)state;
    tally_buffer buffer = {0};
    tally_put_varint(&buffer, 624485);
    tally_put_signed(&buffer, -2);
    tally_put_signed(&buffer, INT64_MIN);
    assert_memory_equal(buffer.data, "\xE5\x8E\x26\x03", 4);
    for (size_t length = 0; length <= buffer.length; length++) {
        tally_cursor cursor = tally_cursor_over(buffer.data, length);
        assert_int_equal(tally_get_varint(&cursor), length >= 3 ? 624485 : 0);
        assert_int_equal(tally_get_signed(&cursor), length >= 4 ? -2 : 0);
        assert_int_equal(tally_get_signed(&cursor), length == buffer.length ? INT64_MIN : 0);
        assert_int_equal(cursor.failed, length < buffer.length);
    }
    tally_buffer_free(&buffer);
}

static void formatted_text_is_whole_however_much_room_was_left(void **state) {
    (void)state;
    for (int width = 1; width < 40; width++) {
        tally_buffer buffer = {0};
        tally_put_text(&buffer, "a");
        tally_put_format(&buffer, "%*d", width, 7);
        assert_int_equal(buffer.length, 1 + width);
        assert_string_equal(tally_buffer_text(&buffer) + width, "7");
        tally_buffer_free(&buffer);
    }
}

static void names_keep_their_numbers_through_growth_and_truncation(void **state) {
    (void)state;
    tally_names names = {0};
    char text[32];
    for (int i = 0; i < 5000; i++)
        assert_int_equal(tally_names_add(&names, text, (size_t)sprintf(text, "layer%d", i)), i);
    tally_names_truncate(&names, 700);
    for (uint32_t i = 0; i < 5000; i++)
        assert_int_equal(tally_names_find(&names, text, (size_t)sprintf(text, "layer%u", i)),
                         i < 700 ? i : TALLY_NO_NAME);
    assert_int_equal(tally_names_add(&names, "layer12", 6), 1);
    tally_names_free(&names);
}

static void only_well_formed_utf8_is_valid(void **state) {
    (void)state;
    const char *valid = "a\xC3\xA9\xE6\x90\x8D\xF0\x9F\x98\x80";
    assert_true(tally_utf8_is_valid(valid, strlen(valid)));
    const char *invalid[] = {"\xC0\x80",         "\xE0\x80\x80", "\xED\xA0\x80",
                             "\xF4\x90\x80\x80", "\x80",         "\xE6\x90"};
    for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++)
        assert_false(tally_utf8_is_valid(invalid[i], strlen(invalid[i])));
    assert_false(tally_utf8_is_valid("a\0b", 3));
}

static void a_message_carries_no_terminal_escape(void **state) {
    (void)state;
    tally_error error;
    assert_int_equal(tally_fail_errno(&error, ENOENT, "cannot open %s", "\x1B[2J"), TALLY_IO);
    assert_string_equal(error.message, "cannot open ?[2J: No such file or directory");
}

static void collect(void *context, const char *message) { tally_put_text(context, message); }

static void warnings_arrive_once_and_in_order(void **state) {
    (void)state;
    tally_warnings *warnings = tally_warnings_new();
    tally_buffer seen = {0};
    for (int i = 0; i < 3; i++)
        tally_warn(warnings, "%d", i);
    tally_warnings_deliver(warnings, collect, &seen);
    tally_warnings_deliver(warnings, collect, &seen);
    assert_string_equal(tally_buffer_text(&seen), "012");
    tally_buffer_free(&seen);
    tally_warnings_release(warnings);
}

static void a_stored_table_past_the_limit_is_refused(void **state) {
    (void)state;
    enum { SIDE = 2049 };
    assert_true(SIDE * SIDE > TALLY_MAX_TABLE_CELLS);
    TALLY_SCOPED(tally_buffer_free) tally_buffer table = {0};
    tally_put_varint(&table, SIDE);
    tally_put_varint(&table, SIDE);
    for (int i = 0; i < SIDE + SIDE * SIDE; i++) /* Empty names, and empty cells. */
        tally_put_u8(&table, 0);
    TALLY_SCOPED(tally_attachments_free) tally_attachments list = {0};
    tally_attachment head = {.name = "t", .kind = TALLY_ATTACHMENT_TABLE};
    assert_int_equal(tally_attachments_decode(&list, &head, tally_cursor_of(&table)), TALLY_FORMAT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_are_leb128_and_a_cut_one_fails),
        cmocka_unit_test(formatted_text_is_whole_however_much_room_was_left),
        cmocka_unit_test(names_keep_their_numbers_through_growth_and_truncation),
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        cmocka_unit_test(a_message_carries_no_terminal_escape),
        cmocka_unit_test(warnings_arrive_once_and_in_order),
        cmocka_unit_test(a_stored_table_past_the_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
