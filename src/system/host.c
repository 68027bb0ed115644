/* Where a control group sets a limit, a quantity is that group's. Otherwise it is the machine's. */
#include "system/host.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/crc32c.h"

static const double MIB = 0x1p20;

static uint32_t named(uint32_t machine, const char *text) {
    return tally_crc32c(machine, text, strlen(text));
}

/* Containers on one machine share its boot, but not its name. */
void tally_host_init(tally_host *host, const char *root) {
    host->kernel = (tally_kernel){.root = root};
    tally_find_cgroups(&host->kernel, host->groups);
    host->machine = named(1, tally_kernel_read(&host->kernel, "/proc/sys/kernel", "hostname"));
    host->machine = named(host->machine,
                          tally_kernel_read(&host->kernel, "/proc/sys/kernel/random", "boot_id"));
}

static uint32_t machine_of(const tally_host *host, const tally_cgroup *group) {
    return group->version ? named(host->machine, group->dir) : host->machine;
}

/* ---- Memory ---- */

/* Cached files that the kernel would drop first do not count. It gives the group with the limit. */
static void measure_memory(tally_host *host, tally_cgroup *group, tally_figure *figures) {
    tally_kernel *kernel = &host->kernel;
    const char *text = tally_kernel_read(kernel, "/proc", "meminfo");
    double whole = tally_number_after(text, "MemTotal:") * 1024;
    double used = whole - tally_number_after(text, "MemAvailable:") * 1024;
    *group = host->groups[TALLY_CGROUP_MEMORY];
    double limit = tally_cgroup_memory_limit(kernel, group, whole);
    if (group->version) {
        text = tally_cgroup_read(kernel, group, "memory.usage_in_bytes", "memory.current");
        used = tally_number_in_line(text, 0);
        text = tally_kernel_read(kernel, group->dir, "memory.stat");
        double cached =
            tally_number_after(text, group->version == 1 ? "total_inactive_file" : "inactive_file");
        used -= cached < used ? cached : 0;
    }
    figures[TALLY_MEMORY_MIB] = (tally_figure){used / MIB, 0, machine_of(host, group)};
    figures[TALLY_MEMORY_PERCENT] = (tally_figure){100 * used / limit, 0, machine_of(host, group)};
    text = tally_kernel_read(kernel, "/proc/self", "status");
    figures[TALLY_PROCESS_MEMORY_MIB].amount = tally_number_after(text, "VmRSS:") / 1024;
}

/* ---- CPUs ---- */

/* `set` is like "0-3,8", or empty for all. */
static bool has_cpu(const char *set, double cpu) {
    if (!*set)
        return true;
    char *end;
    do {
        double first = (double)strtoul(set, &end, 10);
        double last = *end == '-' ? (double)strtoul(end + 1, &end, 10) : first;
        if (cpu >= first && cpu <= last)
            return true;
        set = end + 1;
    } while (*end == ',');
    return false;
}

/* The busy share of the CPUs that the job may run on. Returns how many they are. */
static double measure_cpu_set(tally_host *host, tally_figure *busy) {
    enum { IDLE = 4, WAITING = 5, LAST = 8 }; /* Columns. Those after the last repeat others. */
    tally_cgroup group = host->groups[TALLY_CGROUP_CPU_SET];
    char *text;
    do
        text = tally_cgroup_read(&host->kernel, &group, "cpuset.effective_cpus",
                                 "cpuset.cpus.effective");
    while (!*text && tally_cgroup_go_up(&group));
    char *set = strndup(text, strcspn(text, "\n"));
    host->kernel.failed |= !set;
    if (!set)
        return NAN;
    *busy = (tally_figure){0, 0, named(host->machine, set)};
    double count = 0;
    text = tally_kernel_read(&host->kernel, "/proc", "stat");
    for (const char *line; (line = tally_next_line(&text)) && !strncmp(line, "cpu", 3);) {
        if (line[3] == ' ' || !has_cpu(set, tally_number_in_line(line + 3, 0)))
            continue;
        count++;
        for (int column = 1; column <= LAST; column++) {
            double ticks = tally_number_in_line(line, column);
            busy->base += ticks;
            busy->amount += column == IDLE || column == WAITING ? 0 : 100 * ticks;
        }
    }
    free(set);
    return count;
}

/* It gives the group with the quota. */
static void measure_cpus(tally_host *host, double now, tally_cgroup *group, tally_figure *figures) {
    tally_kernel *kernel = &host->kernel;
    figures[TALLY_PROCESS_CPU_PERCENT] =
        (tally_figure){100 * tally_read_clock(CLOCK_PROCESS_CPUTIME_ID), now, 0};
    double count = measure_cpu_set(host, &figures[TALLY_CPU_PERCENT]);
    *group = host->groups[TALLY_CGROUP_CPU];
    double limit = tally_cgroup_cpu_limit(kernel, group, count);
    if (!group->version)
        return;

    /* Counters under another limit are not to be compared with these. */
    uint32_t machine = tally_crc32c(machine_of(host, group), &limit, sizeof limit);
    const char *text = tally_kernel_read(kernel, group->dir, "cpu.stat");
    figures[TALLY_CPU_THROTTLED_PERCENT] =
        (tally_figure){100 * tally_number_after(text, "nr_throttled"),
                       tally_number_after(text, "nr_periods"), machine};
    double seconds = tally_number_after(text, "usage_usec") / 1e6;
    tally_cgroup counted = host->groups[TALLY_CGROUP_CPU_TIME];
    if (group->version == 1 && tally_cgroup_go_up_to(&counted, group))
        seconds =
            tally_number_in_line(tally_kernel_read(kernel, counted.dir, "cpuacct.usage"), 0) / 1e9;
    figures[TALLY_CPU_PERCENT] = (tally_figure){100 * seconds / limit, now, machine};
}

/* ---- Disks and the network ---- */

static void measure_room(const tally_host *host, const char *disk, tally_figure *figures) {
    struct statvfs room;
    if (statvfs(disk, &room) || !room.f_blocks)
        return;
    double used = (double)(room.f_blocks - room.f_bfree), left = (double)room.f_bavail;
    uint32_t machine = tally_crc32c(host->machine, &room.f_fsid, sizeof room.f_fsid);
    figures[TALLY_DISK_PERCENT] = (tally_figure){100 * used / (used + left), 0, machine};
    figures[TALLY_DISK_FREE_GIB] =
        (tally_figure){left * (double)room.f_frsize / 0x1p30, 0, machine};
}

/* A sum that is NaN until it has a term. */
static void add_bytes(tally_figure *sum, double bytes) {
    if (!isnan(bytes))
        sum->amount = (isnan(sum->amount) ? 0 : sum->amount) + bytes / MIB;
}

/* Partitions, and volumes that are made of disks, would count the same bytes again. */
static void count_disks_of_group(tally_kernel *kernel, const tally_cgroup *group,
                                 tally_figure *read, tally_figure *written) {
    char *text =
        tally_cgroup_read(kernel, group, "blkio.throttle.io_service_bytes_recursive", "io.stat");
    for (char *line; (line = tally_next_line(&text));) {
        const char *device = strsep(&line, " ");
        if (line && tally_kernel_is_device(kernel, "/sys/dev/block", device)) {
            add_bytes(read, tally_number_after(line, group->version == 1 ? "Read" : "rbytes="));
            add_bytes(written, tally_number_after(line, group->version == 1 ? "Write" : "wbytes="));
        }
    }
}

static void count_all_disks(tally_kernel *kernel, tally_figure *read, tally_figure *written) {
    enum { SECTORS_READ = 5, SECTORS_WRITTEN = 9, SECTOR_BYTES = 512 };
    char *text = tally_kernel_read(kernel, "/proc", "diskstats");
    for (const char *line; (line = tally_next_line(&text));) {
        char device[32];
        snprintf(device, sizeof device, "%.0f:%.0f", tally_number_in_line(line, 0),
                 tally_number_in_line(line, 1));
        if (tally_kernel_is_device(kernel, "/sys/dev/block", device)) {
            add_bytes(read, tally_number_in_line(line, SECTORS_READ) * SECTOR_BYTES);
            add_bytes(written, tally_number_in_line(line, SECTORS_WRITTEN) * SECTOR_BYTES);
        }
    }
}

/* `job` is the group that has the job's limits, if any has. */
static void measure_disks(tally_host *host, const tally_cgroup *job, double now,
                          tally_figure *figures) {
    tally_figure *read = &figures[TALLY_DISK_READ], *written = &figures[TALLY_DISK_WRITTEN];
    tally_cgroup group = host->groups[TALLY_CGROUP_DISK];
    *read = *written = (tally_figure){NAN, now, machine_of(host, job)};
    if (job->version && tally_cgroup_go_up_to(&group, job))
        count_disks_of_group(&host->kernel, &group, read, written);
    if (isnan(read->amount)) {
        read->machine = written->machine = host->machine;
        count_all_disks(&host->kernel, read, written);
    }
}

/* Bonds and bridges would count the bytes of the hardware again, but a container has no other. */
static void measure_network(tally_host *host, double now, tally_figure *figures) {
    enum { SENT = 8 };
    tally_figure sums[2][2]; /* Of the others and of hardware; received and sent. */
    sums[0][0] = sums[0][1] = sums[1][0] = sums[1][1] = (tally_figure){NAN, now, host->machine};
    char *text = tally_kernel_read(&host->kernel, "/proc/self/net", "dev");
    for (char *line; (line = tally_next_line(&text));) {
        const char *name = strsep(&line, ":");
        name += strspn(name, " ");
        if (!line || !strcmp(name, "lo"))
            continue;
        tally_figure *sum = sums[tally_kernel_is_device(&host->kernel, "/sys/class/net", name)];
        add_bytes(&sum[0], tally_number_in_line(line, 0));
        add_bytes(&sum[1], tally_number_in_line(line, SENT));
    }
    const tally_figure *sum = sums[!isnan(sums[1][0].amount)];
    figures[TALLY_NETWORK_RECEIVED] = sum[0];
    figures[TALLY_NETWORK_SENT] = sum[1];
}

void tally_host_measure(tally_host *host, const char *disk, double now, tally_figure *figures) {
    for (int i = 0; i < TALLY_QUANTITY_COUNT; i++)
        figures[i] = (tally_figure){.amount = NAN};
    tally_cgroup by_memory, by_cpu;
    measure_cpus(host, now, &by_cpu, figures);
    measure_memory(host, &by_memory, figures);
    measure_disks(host, by_memory.version ? &by_memory : &by_cpu, now, figures);
    measure_network(host, now, figures);
    measure_room(host, disk, figures);
}
