/* The machine and this rank's GPUs, as named readings that are renewed only so often.
 *
 * The machine is read at most ten times a second and the GPUs once a second, and the latest
 * readings are logged in between. Shares of time and rates start with the second look.
 *
 * The readings, under "system/", are:
 *
 * - cpu_percent and cpu_throttled_percent; memory_mib and memory_percent;
 * - process_cpu_percent, where 100 is one CPU, and process_memory_mib;
 * - disk_read_mib_per_s and disk_write_mib_per_s, of local disks; disk_percent and disk_free_gib;
 * - network_in_mib_per_s and network_out_mib_per_s, without loopback and RDMA;
 * - under gpu<I>/, for the card that is the rank's cuda:I: utilization_percent, power_watts,
 *   temperature_celsius, and throttled, which is 1 while power or heat holds its clock down.
 *
 * Limits are those of control groups, version 1 or 2. The group with the tightest limit counts,
 * even if it is above the process's own, as a Slurm job is above its tasks.
 *
 * - cpu_percent is of the job's cpuset, or of its quota if that is less. A burst can pass 100% of a
 *   quota. cpu_throttled_percent is a share of the quota's periods.
 * - With a limit, memory is the job's use without inactive file cache. Otherwise it is the
 *   machine's memory that is not available. A process's memory is what is resident.
 * - Disk traffic is the job's if it has a limit and the kernel counts for it, or else the
 *   machine's. Network traffic is that of the interfaces that the process sees.
 *
 * The spread is over machines, cards or processes, whichever the reading is about. Ranks in a row
 * that share one count once, under the lowest of their numbers. If ranks are dealt to nodes in turn
 * instead, a node with more ranks weighs more in the mean. */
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
