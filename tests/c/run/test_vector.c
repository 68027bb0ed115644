/* A metric for each element of a vector. */
#include "support/logging.h"
#include "support/testing.h"

static void elements_are_reduced_apart_and_a_refusal_leaves_no_trace(void **state) {
    (void)state;
    tally_run_options run_options = tally_run_defaults();
    tally_metric_options sums = reduced_by(TALLY_SUM);
    tally_run *run;
    tally_metric *load[3], *other[3];
    tally_error error;
    assert_ok(tally_run_open(&run_options, &run, &error));
    assert_ok(tally_define_vector(run, "load", &sums, 3, load, &error));
    tally_samples counts = {sizeof counts, 3, (int32_t[]){3, 0, 5},
                            .value_dtype = TALLY_DTYPE_INT32};
    assert_ok(tally_log_vector(load, &counts, tally_int(1), &error));
    counts.weight_dtype = TALLY_DTYPE_FLOAT64;
    counts.weights = (double[]){1, 1, 0};
    assert_ok(tally_log_vector(load, &counts, tally_int(1), &error));
    counts.weights = (double[]){1, 1, -1};
    assert_refused(tally_log_vector(load, &counts, tally_int(1), &error), "weight");

    assert_ok(log_mean(run, "other/2", 1, &error));
    assert_refused(tally_define_vector(run, "other", &sums, 3, other, &error), "other/2");
    assert_ok(log_mean(run, "other/0", 1, &error));
    assert_refused(tally_define_vector(run, "long", &sums, 65537, other, &error), "65536");
    assert_ok(tally_commit(run, NULL, &error));
    assert_latest(run, "load/0", tally_int(6));
    assert_latest(run, "load/1", tally_int(0));
    assert_latest(run, "load/2", tally_int(5));
    tally_run_free(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_are_reduced_apart_and_a_refusal_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
