#include "system/gauge.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/forks.h"

typedef struct tally_gpu_gauge {
    tally_gpus gpus;
    unsigned fork_depth;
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

tally_status tally_gauge_read(tally_gpu_gauge **kept, const tally_caller *caller, int rank,
                              tally_gpu_memory mode, const tally_gpu_reading **readings,
                              size_t *count, tally_error *error) {
    if (mode != TALLY_GPU_MEMORY_ALL && mode != TALLY_GPU_MEMORY_MIN_MAX)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log GPU memory in mode %d: use TALLY_GPU_MEMORY_ALL or _MIN_MAX",
                          (int)mode);
    if (!*kept && !(*kept = calloc(1, sizeof **kept)))
        return tally_fail(error, TALLY_NO_MEMORY, "cannot log GPU memory: out of memory");

    tally_gpu_gauge *gauge = *kept;
    gauge->fork_depth = tally_fork_depth();
    tally_error cause;
    tally_before_wait(caller); /* Starting NVML can take seconds. */
    tally_status status = tally_gpus_read(&gauge->gpus, &cause);
    tally_after_wait(caller);
    if (status != TALLY_OK && !gauge->warned) {
        gauge->warned = true;
        tally_warn(caller->warnings, "GPU memory is left out on rank %d: %s", rank, cause.message);
        tally_deliver_warnings(caller);
    }
    list_cards(gauge, rank);
    if (mode == TALLY_GPU_MEMORY_MIN_MAX && gauge->count)
        keep_extremes(gauge);
    *readings = gauge->readings;
    *count = gauge->count;
    return TALLY_OK;
}

void tally_gauge_free(tally_gpu_gauge *gauge) {
    if (gauge && gauge->fork_depth == tally_fork_depth())
        tally_gpus_stop(&gauge->gpus);
    free(gauge);
}
