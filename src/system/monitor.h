/* The machine and this rank's GPUs, as named readings that are renewed only so often. */
#ifndef TALLY_SYSTEM_MONITOR_H
#define TALLY_SYSTEM_MONITOR_H

#include "base/caller.h"

typedef struct tally_monitor tally_monitor;

typedef struct tally_reading {
    char name[48];
    double value;
    uint32_t machine; /* As in a metric. */
} tally_reading;

/* `root` is "", or a folder that stands in for a machine's /. NULL if memory is short. */
tally_monitor *tally_monitor_new(const char *root);
/* Takes NULL. */
void tally_monitor_free(tally_monitor *monitor);

/* What tally_log_system logs at the steady time `now`. `*kept` starts as NULL, and owns the
 * readings until the next call. */
tally_status tally_monitor_read(tally_monitor **kept, const tally_caller *caller, const char *disk,
                                double now, const tally_reading **readings, size_t *count,
                                tally_error *error);

#endif
