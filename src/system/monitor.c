/* Between two looks at the machine the latest readings are given again. To give none would leave
 * rows that cover only the ranks that happened to look. */
#include "system/monitor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/forks.h"
#include "system/gpus.h"
#include "system/host.h"

/* Seconds between looks. The kernel counts CPU time in hundredths of a second, and NVML averages
 * over up to a second and is slow to ask. */
static const double HOST_PAUSE = 0.1, GPU_PAUSE = 1;

static const char *const host_names[TALLY_QUANTITY_COUNT] = {
    [TALLY_MEMORY_MIB] = "memory_mib",
    [TALLY_MEMORY_PERCENT] = "memory_percent",
    [TALLY_PROCESS_MEMORY_MIB] = "process_memory_mib",
    [TALLY_DISK_PERCENT] = "disk_percent",
    [TALLY_DISK_FREE_GIB] = "disk_free_gib",
    [TALLY_CPU_PERCENT] = "cpu_percent",
    [TALLY_CPU_THROTTLED_PERCENT] = "cpu_throttled_percent",
    [TALLY_PROCESS_CPU_PERCENT] = "process_cpu_percent",
    [TALLY_DISK_READ] = "disk_read_mib_per_s",
    [TALLY_DISK_WRITTEN] = "disk_write_mib_per_s",
    [TALLY_NETWORK_RECEIVED] = "network_in_mib_per_s",
    [TALLY_NETWORK_SENT] = "network_out_mib_per_s",
};

static const char *const gpu_names[TALLY_ACTIVITY_COUNT] = {
    [TALLY_GPU_BUSY_PERCENT] = "utilization_percent",
    [TALLY_GPU_WATTS] = "power_watts",
    [TALLY_GPU_CELSIUS] = "temperature_celsius",
    [TALLY_GPU_THROTTLED] = "throttled",
};

struct tally_monitor {
    tally_host host;
    tally_figure figures[TALLY_QUANTITY_COUNT]; /* From the latest look. */
    tally_gpus gpus;
    double host_time, gpu_time; /* Of the latest looks. */
    unsigned fork_depth;
    bool warned_of_gpu, warned_of_disk;
    tally_reading *readings;
    size_t count, capacity;
    bool failed;                                           /* Memory was short for one of them. */
    double activity[TALLY_MAX_GPUS][TALLY_ACTIVITY_COUNT]; /* Of the cards that were read. */
};

tally_monitor *tally_monitor_new(const char *root) {
    tally_monitor *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    tally_host_init(&self->host, root);
    for (int i = 0; i < TALLY_QUANTITY_COUNT; i++)
        self->figures[i].amount = NAN;
    self->host_time = self->gpu_time = -INFINITY;
    self->fork_depth = tally_fork_depth();
    if (!self->host.kernel.failed)
        return self;
    tally_monitor_free(self);
    return NULL;
}

void tally_monitor_free(tally_monitor *monitor) {
    if (!monitor)
        return;
    if (monitor->fork_depth == tally_fork_depth())
        tally_gpus_stop(&monitor->gpus);
    tally_kernel_free(&monitor->host.kernel);
    free(monitor->readings);
    free(monitor);
}

static void add(tally_monitor *self, const char *folder, const char *name, double value,
                uint32_t machine) {
    if (!isfinite(value) || value < 0) /* A counter falls when a device goes. */
        return;
    if (!TALLY_RESERVE(self->readings, self->capacity, self->count + 1)) {
        self->failed = true;
        return;
    }
    tally_reading *reading = &self->readings[self->count++];
    *reading = (tally_reading){.value = value, .machine = machine};
    snprintf(reading->name, sizeof reading->name, "system/%s%s", folder, name);
}

static void look_at_host(tally_monitor *self, const char *disk, double now) {
    tally_figure figures[TALLY_QUANTITY_COUNT];
    self->host.kernel.failed = false;
    tally_host_measure(&self->host, disk, now, figures);
    self->failed = self->host.kernel.failed;
    for (int i = 0; !self->failed && i < TALLY_QUANTITY_COUNT; i++) {
        tally_figure before = self->figures[i], after = self->figures[i] = figures[i];
        if (i < TALLY_CPU_PERCENT)
            add(self, "", host_names[i], after.amount, after.machine);
        else if (before.machine == after.machine && after.base > before.base)
            add(self, "", host_names[i],
                (after.amount - before.amount) / (after.base - before.base), after.machine);
    }
}

/* Having no GPU is nothing to warn of, but having one that cannot be read is. */
static void look_at_gpus(tally_monitor *self, const tally_caller *caller) {
    tally_error cause;
    if (tally_gpus_read(&self->gpus, &cause) != TALLY_OK && self->gpus.uses_any &&
        !self->warned_of_gpu) {
        self->warned_of_gpu = true;
        tally_warn(caller->warnings, "log_system leaves out a GPU: %s", cause.message);
    }
    for (int number = 0; number < TALLY_MAX_GPUS; number++)
        if (self->gpus.cards[number].was_read)
            tally_gpu_activity(&self->gpus, number, self->activity[number]);
}

static void look(tally_monitor *self, const tally_caller *caller, const char *disk, double now) {
    self->count = 0;
    self->host_time = now;
    look_at_host(self, disk ? disk : ".", now);
    if (disk && !self->failed && isnan(self->figures[TALLY_DISK_PERCENT].amount) &&
        !self->warned_of_disk) {
        self->warned_of_disk = true;
        tally_warn(
            caller->warnings,
            "log_system leaves out the room on \"%.200s\"; give a path that exists on a disk",
            disk);
    }
    if (now - self->gpu_time >= GPU_PAUSE) {
        self->gpu_time = now;
        look_at_gpus(self, caller);
    }
    for (int number = 0; number < TALLY_MAX_GPUS; number++) {
        const tally_gpu *card = &self->gpus.cards[number];
        if (!card->was_read)
            continue;
        char folder[16];
        snprintf(folder, sizeof folder, "gpu%d/", number);
        for (int i = 0; i < TALLY_ACTIVITY_COUNT; i++)
            add(self, folder, gpu_names[i], self->activity[number][i], card->machine);
    }
}

tally_status tally_monitor_read(tally_monitor **kept, const tally_caller *caller, const char *disk,
                                double now, const tally_reading **readings, size_t *count,
                                tally_error *error) {
    if (!*kept && !(*kept = tally_monitor_new("")))
        return tally_fail_memory(error);
    tally_monitor *self = *kept;
    if (now - self->host_time >= HOST_PAUSE || self->failed) {
        tally_before_wait(caller);
        look(self, caller, disk, now);
        tally_after_wait(caller);
        tally_deliver_warnings(caller);
    }
    if (self->failed)
        return tally_fail_memory(error);
    *readings = self->readings;
    *count = self->count;
    return TALLY_OK;
}
