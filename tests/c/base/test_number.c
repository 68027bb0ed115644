#include "support/testing.h"

#include <math.h>
#include <stdio.h>

static void assert_text(tally_value value, const char *expected) {
    char text[TALLY_VALUE_TEXT_SIZE];
    assert_int_equal(tally_value_text(value, text), strlen(expected));
    assert_string_equal(text, expected);
}

static void ints_of_every_length_are_written_as_printf_writes_them(void **state) {
    (void)state;
    assert_text(tally_int(INT64_MIN), "-9223372036854775808");
    assert_text(tally_int(INT64_MAX), "9223372036854775807");
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        int64_t number = (int64_t)next_random(&seed) >> round % 64;
        char expected[32];
        snprintf(expected, sizeof expected, "%lld", (long long)number);
        assert_text(tally_int(number), expected);
    }
}

static void doubles_are_spelled_as_python_spells_them(void **state) {
    (void)state;
    const char *const texts[] = {"0.0",     "-0.0",    "3.0",
                                 "0.1",     "0.0001",  "1e-05",
                                 "1e+16",   "1e+23",   "1000000000000000.0",
                                 "5e-324",  "1.5e-07", "1.7976931348623157e+308",
                                 "inf",     "-inf",    "-2.2250738585072014e-308",
                                 "123.456", "nan",     "-0.00012345678901234567"};
    for (size_t index = 0; index < sizeof texts / sizeof *texts; index++)
        assert_text(tally_float(strtod(texts[index], NULL)), texts[index]);
    assert_text(tally_float(-NAN), "nan");
}

static int count_digits(const char *text) {
    int count = 0, zeros = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        count += *text != '.';
        zeros = *text == '0' ? zeros + 1 : *text == '.' ? zeros : 0;
    }
    return count - zeros;
}

static void a_double_reads_back_and_no_shorter_text_does(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        tally_value value = {.kind = TALLY_FLOAT, .as_int = (int64_t)next_random(&seed)};
        if (round % 2)
            value.as_float = (double)(value.as_int % 100000) / pow(10, round % 23);
        if (!isfinite(value.as_float))
            continue;
        char text[TALLY_VALUE_TEXT_SIZE], shorter[40];
        tally_value_text(value, text);
        assert_value_equal(tally_float(strtod(text, NULL)), value);
        int digits = count_digits(text);
        if (digits > 1) {
            snprintf(shorter, sizeof shorter, "%.*e", digits - 2, value.as_float);
            assert_true(strtod(shorter, NULL) != value.as_float);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ints_of_every_length_are_written_as_printf_writes_them),
        cmocka_unit_test(doubles_are_spelled_as_python_spells_them),
        cmocka_unit_test(a_double_reads_back_and_no_shorter_text_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
