/* The NVIDIA cards that this process uses, and their memory. */
#ifndef TALLY_SYSTEM_GPUS_H
#define TALLY_SYSTEM_GPUS_H

#include "base/error.h"
#include "system/nvidia_abi.h"

enum { TALLY_MAX_GPUS = 256 };

typedef struct tally_gpu {
    tally_nvml_device *device; /* NULL until the card is first read. */
    bool was_read;             /* By the latest tally_gpus_read. */
    unsigned long long used_bytes;
} tally_gpu;

/* Starts as all zeros. */
typedef struct tally_gpus {
    tally_cuda cuda;
    tally_nvml nvml;
    bool started;
    tally_error absence; /* Why the libraries cannot be used, unless its status is OK. */
    tally_gpu cards[TALLY_MAX_GPUS]; /* By CUDA's numbers. */
} tally_gpus;

/* Reads each card on which the process has a context now. TALLY_UNSUPPORTED if there is none, or
 * one cannot be read; the others are read all the same. */
tally_status tally_gpus_read(tally_gpus *gpus, tally_error *error);

void tally_gpus_stop(tally_gpus *gpus);

#endif
