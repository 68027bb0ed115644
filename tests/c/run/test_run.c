/* A run on one process, through the public interface. */
#include <math.h>

#include "support/logging.h"
#include "support/testing.h"

static int open_run(void **state) { return tally_run_open(NULL, (tally_run **)state, NULL); }

static int free_run(void **state) {
    tally_run_free(*state);
    return 0;
}

static void a_pair_gives_a_series_for_each_reducer_and_scope(void **state) {
    tally_run *run = *state;
    tally_error error;
    for (int value = 1; value <= 3; value += 2) {
        assert_ok(log_as(run, "a", on_both(TALLY_MEAN | TALLY_MAX), tally_int(value), &error));
        assert_ok(tally_commit(run, NULL, &error));
    }
    assert_latest(run, "a/mean", tally_float(3));
    assert_ok(tally_end_epoch(run, NULL, &error));
    assert_latest(run, "a/mean_step", tally_float(3));
    assert_latest(run, "a/mean_epoch", tally_float(2));
    assert_latest(run, "a/mean", tally_float(2));
    assert_latest(run, "a/max_epoch", tally_int(3));
    assert_int_equal(tally_run_step(run), 2);
    assert_int_equal(tally_run_epoch(run), 1);
}

static void each_change_is_given_once(void **state) {
    tally_run *run = *state;
    tally_error error;
    tally_result result = {.size = sizeof result};
    int times_given[3] = {0};
    for (int step = 0; step < 100; step++) {
        assert_ok(log_mean(run, "a", step, &error));
        assert_ok(log_mean(run, "b", step, &error));
        assert_ok(log_mean(run, "c", step, &error));
        assert_ok(tally_commit(run, NULL, &error));
        assert_true(tally_next_change(run, &result));
        assert_value_equal(result.value, tally_float(step));
        times_given[result.name[0] - 'a']++;
    }
    assert_memory_equal(times_given, ((int[]){34, 33, 33}), sizeof times_given);
    assert_true(tally_next_change(run, &result));
    assert_true(tally_next_change(run, &result));
    assert_false(tally_next_change(run, &result));
}

static void bad_names_and_options_are_refused(void **state) {
    tally_run *run = *state;
    tally_error error;
    char long_name[4098] = {0};
    memset(long_name, 'x', 4097);
    tally_value one = tally_int(1);
    assert_refused(log_mean(run, "", 1, &error), "empty");
    assert_refused(log_mean(run, "\xff", 1, &error), "UTF-8");
    assert_refused(log_mean(run, long_name, 1, &error), "over 4096 bytes");
    assert_refused(log_as(run, "a", reduced_by(0), one, &error), "\"a\": reduce must be");
    assert_refused(log_as(run, "a", reduced_by(TALLY_NORM), one, &error), "order");
    tally_metric_options options = reduced_by(TALLY_TOTAL);
    options.across = TALLY_MAX;
    assert_refused(log_as(run, "a", options, one, &error), "takes no across");
    options = tally_metric_defaults();
    options.on_step = false;
    assert_refused(log_as(run, "a", options, one, &error), "both off");

    assert_ok(log_as(run, long_name + 1, on_both(TALLY_TOTAL | TALLY_RATE), one, &error));
    assert_ok(log_mean(run, "a", 1, &error));
    assert_refused(log_as(run, "a", reduced_by(TALLY_SUM | TALLY_MAX), one, &error),
                   "with reduce=(\"sum\", \"max\"): it was logged with reduce=\"mean\"");
    assert_ok(tally_end_epoch(run, NULL, &error));
    assert_latest(run, "a", tally_float(1));
}

static void two_metrics_never_share_a_series(void **state) {
    tally_run *run = *state;
    tally_error error;
    tally_value one = tally_int(1);
    assert_ok(log_as(run, "a", on_both(TALLY_MEAN | TALLY_RATE), one, &error));
    const char *const taken[] = {"a/mean", "a/mean_step", "a/mean_epoch", "a/rate", "a/rate_step"};
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        assert_refused(log_mean(run, taken[i], 1, &error), "belongs to");
    assert_ok(log_mean(run, "a_step", 1, &error));
    assert_ok(log_mean(run, "b_epoch", 1, &error));
    assert_refused(log_as(run, "b", on_both(TALLY_MEAN), one, &error), "\"b_epoch\"");
    assert_ok(tally_commit(run, NULL, &error));
}

static void a_refused_first_value_leaves_no_trace(void **state) {
    tally_run *run = *state;
    tally_error error;
    tally_metric *first, *second;
    tally_metric_options options = reduced_by(TALLY_MAX | TALLY_RATE);
    assert_ok(tally_define(run, "a", &options, &first, &error));
    assert_ok(tally_define(run, "b", NULL, &second, &error));
    assert_refused(tally_log(first, tally_int(1), tally_float(NAN), &error), "\"a\": the weight");
    assert_refused(tally_log(first, tally_int(1), tally_int(-1), &error), "not negative");
    assert_ok(tally_log(second, tally_int(1), tally_int(1), &error));
    assert_true(tally_undefine(first));
    assert_false(tally_undefine(second));
    assert_ok(log_mean(run, "a", 2, &error));
    assert_ok(log_mean(run, "a/rate", 3, &error));
    assert_ok(tally_commit(run, NULL, &error));
    assert_latest(run, "a", tally_float(2));
}

static void fields_take_only_what_they_can_hold(void **state) {
    tally_run *run = *state;
    tally_error error;
    assert_ok(log_mean(run, "step", 4294967297.0, &error));
    assert_refused(log_mean(run, "step", 3.5, &error), "whole number");
    assert_refused(log_mean(run, "step", 0x1p63, &error), "64 bits");
    assert_refused(log_mean(run, "epoch", NAN, &error), "\"epoch\"");
    assert_refused(log_mean(run, "wall_time", INFINITY, &error), "\"wall_time\"");
    assert_ok(tally_commit(run, NULL, &error));
    assert_int_equal(tally_run_step(run), 4294967298);
    assert_ok(tally_commit(run, &(int64_t){INT64_MAX}, &error));
    assert_int_equal(tally_run_step(run), INT64_MAX);
}

static tally_status twice(void *context, const tally_value *sources, size_t count,
                          tally_value *result, tally_error *error) {
    (void)context, (void)count, (void)error;
    *result = tally_float(2 * tally_to_double(sources[0]));
    return TALLY_OK;
}

static tally_status derive_twice(tally_run *run, const char *name, const char *source,
                                 tally_error *error) {
    return tally_derive(run, name, twice, NULL, &source, 1, error);
}

static void derived_series_chain_in_any_order_but_not_in_a_cycle(void **state) {
    tally_run *run = *state;
    tally_error error;
    assert_ok(derive_twice(run, "d", "c", &error));
    assert_ok(derive_twice(run, "c", "b", &error));
    assert_refused(derive_twice(run, "b", "d_step", &error), "cycle");
    assert_refused(derive_twice(run, "x", "x", &error), "cycle");
    assert_ok(derive_twice(run, "b", "a", &error));
    assert_ok(log_as(run, "a", on_both(TALLY_MEAN), tally_int(1), &error));
    assert_refused(derive_twice(run, "a", "z", &error), "already logged");
    assert_refused(derive_twice(run, "b", "z", &error), "already derived");
    assert_refused(derive_twice(run, "step", "z", &error), "already logged");
    assert_refused(log_mean(run, "c_epoch", 1, &error), "is derived");
    assert_ok(tally_commit(run, NULL, &error));
    assert_ok(log_as(run, "a", on_both(TALLY_MEAN), tally_int(3), &error));
    assert_ok(tally_end_epoch(run, NULL, &error));
    assert_latest(run, "d_step", tally_float(24));
    assert_latest(run, "d_epoch", tally_float(16));
    assert_latest(run, "d", tally_float(16));
}

static void a_closed_run_refuses_values_and_keeps_its_results(void **state) {
    tally_run *run = *state;
    tally_error error;
    tally_metric *metric;
    assert_ok(tally_define(run, "a", NULL, &metric, &error));
    assert_ok(tally_log(metric, tally_int(1), tally_int(1), &error));
    assert_ok(tally_close(run, &error));
    assert_ok(tally_close(run, &error));
    assert_int_equal(tally_log(metric, tally_int(1), tally_int(1), &error), TALLY_CLOSED);
    assert_int_equal(tally_commit(run, NULL, &error), TALLY_CLOSED);
    assert_latest(run, "a", tally_float(1));
    assert_int_equal(tally_run_epoch(run), 0);
}

static void a_state_with_any_character_changed_or_cut_off_changes_nothing(void **state) {
    tally_run *run = *state;
    tally_error error;
    const char *saved;
    assert_ok(log_as(run, "a", on_both(TALLY_TOTAL), tally_int(5), &error));
    assert_ok(tally_commit(run, NULL, &error));
    assert_ok(tally_save_state(run, &saved, &error));
    assert_ok(tally_commit(run, NULL, &error));
    char text[512];
    size_t length = strcspn(saved, "=") - 1; /* The last digit may have bits that mean nothing. */
    assert_in_range(strlen(saved), 40, sizeof text - 1);
    for (size_t at = 0; at < length; at++) {
        memcpy(text, saved, strlen(saved) + 1);
        text[at] = text[at] == 'A' ? 'B' : 'A';
        assert_refused(tally_load_state(run, text, &error), "cannot load the state");
        text[at] = '\0';
        assert_refused(tally_load_state(run, text, &error), "cannot load the state");
    }
    assert_refused(tally_load_state(run, "steptally-state-3:", &error), "has version 3");
    assert_int_equal(tally_run_step(run), 2);
    assert_ok(tally_load_state(run, saved, &error));
    assert_int_equal(tally_run_step(run), 1);
}

#define with_run(test) cmocka_unit_test_setup_teardown(test, open_run, free_run)

int main(void) {
    const struct CMUnitTest tests[] = {
        with_run(a_pair_gives_a_series_for_each_reducer_and_scope),
        with_run(each_change_is_given_once),
        with_run(bad_names_and_options_are_refused),
        with_run(two_metrics_never_share_a_series),
        with_run(a_refused_first_value_leaves_no_trace),
        with_run(fields_take_only_what_they_can_hold),
        with_run(derived_series_chain_in_any_order_but_not_in_a_cycle),
        with_run(a_closed_run_refuses_values_and_keeps_its_results),
        with_run(a_state_with_any_character_changed_or_cut_off_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
