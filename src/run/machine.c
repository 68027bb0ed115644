/* Timers, and readings of the machine. */
#include "base/clock.h"
#include "run/run.h"
#include "system/gauge.h"
#include "system/monitor.h"

double tally_now(void) { return tally_steady_time(); }

tally_status tally_log_time(tally_metric *timer, double started, tally_error *error) {
    return tally_log(timer, tally_float(tally_steady_time() - started), tally_int(1), error);
}

tally_status tally_log_system(tally_run *run, const char *disk, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "log the system", error));
    const tally_reading *readings;
    size_t count;
    TALLY_TRY(tally_monitor_read(&run->monitor, &run->reducer.caller, disk, tally_steady_time(),
                                 &readings, &count, error));
    tally_metric_options options = tally_metric_defaults();
    options.across = TALLY_ACROSS_MEAN_AND_SPREAD;
    /* Only the second pass logs, so a name that is taken refuses them all. */
    tally_metric *metric;
    for (size_t i = 0; i < count; i++)
        TALLY_TRY(tally_define(run, readings[i].name, &options, &metric, error));
    for (size_t i = 0; i < count; i++) {
        TALLY_TRY(tally_define(run, readings[i].name, &options, &metric, error));
        metric->machine = readings[i].machine;
        TALLY_TRY(tally_log(metric, tally_float(readings[i].value), tally_int(1), error));
    }
    return TALLY_OK;
}

tally_status tally_read_gpu_memory(tally_run *run, tally_gpu_memory mode,
                                   const tally_gpu_reading **readings, size_t *count,
                                   tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "log GPU memory", error));
    return tally_gauge_read(&run->gpu_gauge, &run->reducer.caller, tally_run_rank(run), mode,
                            readings, count, error);
}

tally_status tally_log_gpu_memory(tally_run *run, tally_gpu_memory mode, tally_error *error) {
    const tally_gpu_reading *readings = NULL;
    size_t count = 0;
    TALLY_TRY(tally_read_gpu_memory(run, mode, &readings, &count, error));
    tally_metric *metrics[TALLY_MAX_GPUS];
    for (size_t i = 0; i < count; i++) {
        tally_metric_options options = tally_metric_defaults();
        options.reduce = readings[i].reduce;
        TALLY_TRY(tally_define(run, readings[i].name, &options, &metrics[i], error));
    }
    for (size_t i = 0; i < count; i++)
        TALLY_TRY(tally_log(metrics[i], tally_float(readings[i].mib), tally_int(1), error));
    return TALLY_OK;
}
