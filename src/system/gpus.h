/* The NVIDIA cards that this process uses: their memory, and how hard they work. */
#ifndef TALLY_SYSTEM_GPUS_H
#define TALLY_SYSTEM_GPUS_H

#include "base/error.h"
#include "system/nvidia_abi.h"

enum { TALLY_MAX_GPUS = 256 };

typedef struct tally_gpu {
    tally_nvml_device *device; /* NULL until the card is first read. */
    bool was_read;             /* By the latest tally_gpus_read. */
    uint32_t machine;          /* From its UUID, and so the same on all ranks that use it. */
    unsigned long long used_bytes;
} tally_gpu;

/* Starts as all zeros. */
typedef struct tally_gpus {
    tally_cuda cuda;
    tally_nvml nvml;
    bool started;
    bool uses_any;       /* The process had a context at the latest tally_gpus_read. */
    tally_error absence; /* Why the libraries cannot be used, unless its status is OK. */
    tally_gpu cards[TALLY_MAX_GPUS]; /* By CUDA's numbers. */
} tally_gpus;

/* Reads each card on which the process has a context now. TALLY_UNSUPPORTED if there is none, or
 * one cannot be read; the others are read all the same. */
tally_status tally_gpus_read(tally_gpus *gpus, tally_error *error);

typedef enum tally_activity {
    TALLY_GPU_BUSY_PERCENT,
    TALLY_GPU_WATTS,
    TALLY_GPU_CELSIUS,
    TALLY_GPU_THROTTLED, /* 1 or 0. */
    TALLY_ACTIVITY_COUNT
} tally_activity;

/* Fills a number for each tally_activity of a card that was read: NaN if the card cannot tell. */
void tally_gpu_activity(const tally_gpus *gpus, int number, double *activity);

void tally_gpus_stop(tally_gpus *gpus);

#endif
