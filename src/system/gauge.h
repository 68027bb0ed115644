/* The memory of this rank's GPUs, as named readings. */
#ifndef TALLY_SYSTEM_GAUGE_H
#define TALLY_SYSTEM_GAUGE_H

#include "base/caller.h"
#include "steptally/steptally.h"
#include "system/gpus.h"

typedef struct tally_gpu_gauge tally_gpu_gauge;

/* As tally_read_gpu_memory. `*kept` starts as NULL, and owns the readings. */
tally_status tally_gauge_read(tally_gpu_gauge **kept, const tally_caller *caller, int rank,
                              tally_gpu_memory mode, const tally_gpu_reading **readings,
                              size_t *count, tally_error *error);

/* Takes NULL. */
void tally_gauge_free(tally_gpu_gauge *gauge);

#endif
