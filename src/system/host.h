/* What the kernel says of the CPUs, memory, disks and network that the job may use. */
#ifndef TALLY_SYSTEM_HOST_H
#define TALLY_SYSTEM_HOST_H

#include "system/cgroups.h"

typedef enum tally_quantity {
    /* Levels. */
    TALLY_MEMORY_MIB,
    TALLY_MEMORY_PERCENT,
    TALLY_PROCESS_MEMORY_MIB,
    TALLY_DISK_PERCENT,
    TALLY_DISK_FREE_GIB,
    /* Counters, whose reading is the rise of `amount` over the rise of `base`. */
    TALLY_CPU_PERCENT,
    TALLY_CPU_THROTTLED_PERCENT,
    TALLY_PROCESS_CPU_PERCENT,
    TALLY_DISK_READ,
    TALLY_DISK_WRITTEN,
    TALLY_NETWORK_RECEIVED,
    TALLY_NETWORK_SENT,
    TALLY_QUANTITY_COUNT
} tally_quantity;

typedef struct tally_figure {
    double amount; /* NaN if the machine cannot tell. */
    double base;
    uint32_t machine; /* Equal where ranks measure the same thing; 0 for the process itself. */
} tally_figure;

typedef struct tally_host {
    tally_kernel kernel;
    tally_cgroup groups[TALLY_CONTROLLER_COUNT];
    uint32_t machine;
} tally_host;

/* `root` is as in tally_kernel. Free `host->kernel` when done. */
void tally_host_init(tally_host *host, const char *root);

/* Fills a figure for each quantity. `disk` is any path on the disk whose room counts. */
void tally_host_measure(tally_host *host, const char *disk, double now, tally_figure *figures);

#endif
