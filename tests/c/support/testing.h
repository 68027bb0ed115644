/* cmocka, and the few things that most C tests need. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "steptally/types.h"

/* For a call that fills a `tally_error error` of the enclosing function. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != TALLY_OK)                                                                    \
            fail_msg("%s: %s", #call, error.message);                                              \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" is not in \"%s\"", part, text);                                       \
    } while (0)

/* The same kind and the same bits; any NaN equals any other. */
void assert_value_equal(tally_value actual, tally_value expected);

/* A set-up and tear-down pair: the test's state is the path of an empty folder. */
int make_scratch_dir(void **state);
int remove_scratch_dir(void **state);
#define scratch_test(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, make_scratch_dir, remove_scratch_dir)

/* SplitMix64: the next number of the sequence that `*seed` stands in. */
uint64_t next_random(uint64_t *seed);

#endif
