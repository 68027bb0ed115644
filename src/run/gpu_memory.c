/* The memory of this rank's GPUs, as metrics. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "run/run.h"
#include "system/gpus.h"

typedef struct tally_gpu_gauge {
    tally_gpus gpus;
    bool warned;
    size_t count;
    tally_gpu_reading readings[TALLY_MAX_GPUS];
} tally_gpu_gauge;

static void list_cards(tally_gpu_gauge *gauge, int rank) {
    gauge->count = 0;
    for (int number = 0; number < TALLY_MAX_GPUS; number++) {
        const tally_gpu *card = &gauge->gpus.cards[number];
        if (!card->was_read)
            continue;
        tally_gpu_reading *reading = &gauge->readings[gauge->count++];
        *reading =
            (tally_gpu_reading){.reduce = TALLY_MAX, .mib = (double)card->used_bytes / 0x1p20};
        snprintf(reading->name, sizeof reading->name, "gpu_memory/rank%d/gpu%d", rank, number);
    }
}

static void keep_extremes(tally_gpu_gauge *gauge) {
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < gauge->count; i++) {
        least = fmin(least, gauge->readings[i].mib);
        most = fmax(most, gauge->readings[i].mib);
    }
    gauge->readings[0] = (tally_gpu_reading){"min_gpu_mem", TALLY_MIN, least};
    gauge->readings[1] = (tally_gpu_reading){"max_gpu_mem", TALLY_MAX, most};
    gauge->count = 2;
}

tally_status tally_read_gpu_memory(tally_run *run, tally_gpu_memory mode,
                                   const tally_gpu_reading **readings, size_t *count,
                                   tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "log GPU memory", error));
    if (mode != TALLY_GPU_MEMORY_ALL && mode != TALLY_GPU_MEMORY_MIN_MAX)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log GPU memory in mode %d: use TALLY_GPU_MEMORY_ALL or _MIN_MAX",
                          (int)mode);
    if (!run->gpu_gauge && !(run->gpu_gauge = calloc(1, sizeof *run->gpu_gauge)))
        return tally_fail(error, TALLY_NO_MEMORY, "cannot log GPU memory: out of memory");

    tally_gpu_gauge *gauge = run->gpu_gauge;
    tally_error cause;
    tally_run_before_wait(run); /* Starting NVML can take seconds. */
    tally_status status = tally_gpus_read(&gauge->gpus, &cause);
    tally_run_after_wait(run);
    if (status != TALLY_OK && !gauge->warned) {
        gauge->warned = true;
        tally_warn(run->warnings, "GPU memory is left out on rank %d: %s", tally_run_rank(run),
                   cause.message);
        tally_run_deliver_warnings(run);
    }
    list_cards(gauge, tally_run_rank(run));
    if (mode == TALLY_GPU_MEMORY_MIN_MAX && gauge->count)
        keep_extremes(gauge);
    *readings = gauge->readings;
    *count = gauge->count;
    return TALLY_OK;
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

void tally_run_free_gpu_gauge(tally_run *run) {
    if (run->gpu_gauge && !tally_run_is_forked(run))
        tally_gpus_stop(&run->gpu_gauge->gpus);
    free(run->gpu_gauge);
}
