/* Short ways to log by name and to check a run's results. */
#ifndef TESTS_SUPPORT_LOGGING_H
#define TESTS_SUPPORT_LOGGING_H

#include "steptally/steptally.h"

static inline tally_metric_options reduced_by(unsigned reducers) {
    tally_metric_options options = tally_metric_defaults();
    options.reduce = reducers;
    return options;
}

static inline tally_metric_options on_both(unsigned reducers) {
    tally_metric_options options = reduced_by(reducers);
    options.on_epoch = true;
    return options;
}

static inline tally_status log_as(tally_run *run, const char *name, tally_metric_options options,
                                  tally_value value, tally_error *error) {
    tally_metric *metric;
    tally_status status = tally_define(run, name, &options, &metric, error);
    return status == TALLY_OK ? tally_log(metric, value, tally_int(1), error) : status;
}

static inline tally_status log_mean(tally_run *run, const char *name, double value,
                                    tally_error *error) {
    return log_as(run, name, tally_metric_defaults(), tally_float(value), error);
}

#define assert_latest(run, series, expected)                                                       \
    do {                                                                                           \
        tally_value latest_;                                                                       \
        assert_true(tally_latest(run, series, &latest_));                                          \
        assert_value_equal(latest_, expected);                                                     \
    } while (0)

/* For a call that fills a `tally_error error` of the enclosing function. */
#define assert_refused(call, part)                                                                 \
    do {                                                                                           \
        assert_int_equal(call, TALLY_INVALID);                                                     \
        assert_contains(error.message, part);                                                      \
    } while (0)

#endif
