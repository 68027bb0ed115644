#include "support/testing.h"

#include <math.h>

#include "formats/csv_writer.h"
#include "formats/events_writer.h"
#include "formats/json_writer.h"

static void assert_holds(tally_buffer *out, const char *expected) {
    assert_string_equal(tally_buffer_text(out), expected);
    tally_buffer_free(out);
}

static void the_version_record_is_the_one_that_tensorboard_writes(void **state) {
    (void)state;
    tally_buffer out = {0}, hex = {0};
    tally_events_put_version(&out, 1.0);
    for (size_t index = 0; index < out.length; index++)
        tally_put_format(&hex, "%02x", out.data[index]);
    tally_buffer_free(&out);
    assert_holds(&hex, "1800000000000000a37f4b2209000000000000f03f1a0d627261696e2e4576656e743a32"
                       "86bf577a");
}

static void a_csv_line_has_a_cell_for_every_column(void **state) {
    (void)state;
    tally_csv_writer table = {0};
    assert_true(tally_names_add(&table.columns, "early", 5) != TALLY_NO_NAME);
    const tally_point points[] = {{"a,b", 7, 0, tally_float(0.5)}, {"early", 2, 0, tally_int(-3)}};
    tally_buffer out = {0};
    tally_csv_put_row(&out, &table, &(tally_row){0, 0, 4, 1, 2.5, 2, points, 0, NULL, false});
    tally_csv_put_row(&out, &table, &(tally_row){0, 1, 5, 1, 3.0, 1, points, 0, NULL, false});
    tally_csv_put_header(&out, &table);
    assert_holds(&out, "4,1,2.5,-3,0.5\r\n5,1,3.0,,0.5\r\nstep,epoch,wall_time,early,\"a,b\"\r\n");
    tally_csv_writer_free(&table);
}

static void any_names_come_back_from_a_csv_header(void **state) {
    (void)state;
    const char letters[] = "=+-@'\", ;\t\r\na";
    uint64_t seed = 3;
    tally_csv_writer table = {0}, adopted = {0};
    for (int round = 0; round < 3000; round++) {
        char name[4];
        for (size_t at = 0; at < sizeof name; at++)
            name[at] = letters[next_random(&seed) % strlen(letters)];
        assert_true(tally_names_add(&table.columns, name, 1 + (size_t)round % sizeof name) !=
                    TALLY_NO_NAME);
    }
    tally_buffer out = {0};
    tally_csv_put_header(&out, &table);
    assert_int_equal(tally_csv_adopt_header(&adopted, (char *)out.data, out.length), TALLY_OK);
    assert_int_equal(adopted.columns.count, table.columns.count);
    for (size_t column = 0; column < table.columns.count; column++)
        assert_string_equal(adopted.columns.texts[column], table.columns.texts[column]);
    tally_buffer_free(&out);
    tally_csv_writer_free(&table);
    tally_csv_writer_free(&adopted);
}

static void a_header_from_elsewhere_is_not_adopted(void **state) {
    (void)state;
    const char *const headers[] = {"",
                                   "epoch,step,wall_time,a\r\n",
                                   "step,epoch,wall_time,a\n",
                                   "step,epoch,wall_time,\"a\r\n",
                                   "step,epoch,wall_time,a,a\r\n",
                                   "step,epoch,wall_time,=a\r\n"};
    for (size_t index = 0; index < sizeof headers / sizeof *headers; index++) {
        tally_csv_writer table = {0};
        assert_int_equal(tally_csv_adopt_header(&table, headers[index], strlen(headers[index])),
                         TALLY_FORMAT);
        tally_csv_writer_free(&table);
    }
}

static void json_text_holds_nothing_that_a_terminal_acts_on(void **state) {
    (void)state;
    tally_buffer out = {0};
    tally_json_put_string(&out, "\"\\\n\x1b\x7f\xc2\x9b\xe2\x80\xa8\xff\xc3\xa9");
    assert_holds(&out, "\"\\\"\\\\\\n\\u001b\\u007f\\u009b\\u2028\\ufffd\xc3\xa9\"");
}

static void a_config_nests_in_the_order_of_its_keys(void **state) {
    (void)state;
    const tally_setting settings[] = {
        {"z/b/c", TALLY_SETTING_BOOL, tally_int(1), NULL},
        {"a\\/b\\\\", TALLY_SETTING_TEXT, tally_int(0), "x"},
        {"z/a", TALLY_SETTING_NUMBER, tally_float(-INFINITY), NULL},
        {"z/b/d", TALLY_SETTING_JSON, tally_int(0), "[1]"},
        {"y/x/w", TALLY_SETTING_NULL, tally_int(0), NULL},
    };
    tally_buffer out = {0};
    tally_json_put_config(&out, settings, sizeof settings / sizeof *settings);
    assert_holds(&out, "{\"z\":{\"b\":{\"c\":true,\"d\":[1]},\"a\":\"-Infinity\"},"
                       "\"a/b\\\\\":\"x\",\"y\":{\"x\":{\"w\":null}}}");
    tally_json_put_config(&out, NULL, 0);
    assert_holds(&out, "{}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_record_is_the_one_that_tensorboard_writes),
        cmocka_unit_test(a_csv_line_has_a_cell_for_every_column),
        cmocka_unit_test(any_names_come_back_from_a_csv_header),
        cmocka_unit_test(a_header_from_elsewhere_is_not_adopted),
        cmocka_unit_test(json_text_holds_nothing_that_a_terminal_acts_on),
        cmocka_unit_test(a_config_nests_in_the_order_of_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
