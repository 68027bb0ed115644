/* A step of logging that uses every kind of window, for the targets that need a live run. */
#ifndef TESTS_FUZZ_WORKLOAD_H
#define TESTS_FUZZ_WORKLOAD_H

#include <math.h>

#include "steptally/steptally.h"

static inline void ignore_warning(void *context, const char *message) {
    (void)context, (void)message;
}

/* Failures are ignored: what was fuzzed may have taken a name, or failed the run. */
static inline void log_every_kind(tally_run *run, int step) {
    static const struct {
        const char *name;
        unsigned reduce, across;
        bool local;
    } kinds[] = {
        {"mean", TALLY_MEAN, 0, false},
        {"all", 0xFF, 0, false},
        {"across", TALLY_STD | TALLY_RATE, TALLY_MAX, false},
        {"local", TALLY_TOTAL, 0, true},
        {"norm", TALLY_NORM, 0, false},
        {"sorted", TALLY_QUANTILES | TALLY_HISTOGRAM, 0, false},
        {"spread", TALLY_MIN | TALLY_RATE, TALLY_ACROSS_MEAN_AND_SPREAD, false},
        {"each", TALLY_SUM, TALLY_ACROSS_EACH, false},
        {"late", TALLY_LAST, 0, false},
    };
    tally_log_text(run, "text", "words", 5, NULL);
    const double values[] = {0.1 * step, 1e200, step == 3 ? NAN : -3};
    const int64_t ids[] = {step, 7, 1};
    static const float mostly_zeros[4100] = {1, -2, 3};
    const tally_samples many = {sizeof many,         4100, mostly_zeros, NULL, NULL,
                                TALLY_DTYPE_FLOAT32, 0};
    for (int i = 0; i < (int)(sizeof kinds / sizeof *kinds) - (step < 2); i++) {
        tally_metric_options options = tally_metric_defaults();
        options.reduce = kinds[i].reduce;
        options.across = kinds[i].across;
        options.sync_dist = !kinds[i].local;
        options.on_epoch = true;
        options.norm_order = 3;
        options.quantiles = kinds[i].reduce & TALLY_QUANTILES ? "p50,p99.9" : NULL;
        tally_samples samples = {sizeof samples,      3, values, NULL, i % 3 == 1 ? ids : NULL,
                                 TALLY_DTYPE_FLOAT64, 0};
        tally_metric *metric;
        if (tally_define(run, kinds[i].name, &options, &metric, NULL) != TALLY_OK)
            continue;
        tally_log_samples(metric, &samples, tally_int(2), NULL);
        if (options.quantiles && step == 1) /* From here on, its epoch counts its values. */
            tally_log_samples(metric, &many, tally_int(1), NULL);
    }
}

#endif
