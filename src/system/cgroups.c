#include "system/cgroups.h"

#include <math.h>
#include <stdio.h>

static const char *const controller_names[TALLY_CONTROLLER_COUNT] = {"cpu", "cpuacct", "cpuset",
                                                                     "memory", "blkio"};

static bool lists(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ','))
        if ((length = strcspn(list, ",")) == strlen(name) && !memcmp(list, name, length))
            return true;
    return false;
}

/* Lines are "<number>:<controllers>:<path>". Version 2 lists none, and has what version 1 lacks. */
static void find_paths(tally_kernel *kernel, tally_cgroup *groups) {
    char *text = tally_kernel_read(kernel, "/proc/self", "cgroup");
    for (char *path; (path = tally_next_line(&text));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        for (int i = 0; path && strlen(path) < PATH_MAX && i < TALLY_CONTROLLER_COUNT; i++) {
            if (*controllers ? lists(controllers, controller_names[i]) : !groups[i].version) {
                groups[i].version = *controllers ? 1 : 2;
                stpcpy(groups[i].dir, strcmp(path, "/") ? path : "");
            }
        }
    }
}

/* A container mounts its own group, `top`, and not the root of all. */
static void place_under(tally_cgroup *group, const char *top, const char *mount) {
    size_t hidden = strcmp(top, "/") ? strlen(top) : 0;
    if (strncmp(group->dir, top, hidden) != 0 ||
        (group->dir[hidden] && group->dir[hidden] != '/') || !strncmp(group->dir, "/..", 3))
        return;
    char dir[PATH_MAX];
    if (snprintf(dir, sizeof dir, "%s%s", mount, group->dir + hidden) < PATH_MAX) {
        stpcpy(group->dir, dir);
        group->mount_length = strlen(mount);
    }
}

void tally_find_cgroups(tally_kernel *kernel, tally_cgroup *groups) {
    memset(groups, 0, TALLY_CONTROLLER_COUNT * sizeof *groups);
    find_paths(kernel, groups);
    /* Lines are "<id> <parent> <device> <top> <mount> ... - <type> <source> <options>". */
    char *text = tally_kernel_read(kernel, "/proc/self", "mountinfo");
    for (char *line; (line = tally_next_line(&text));) {
        const char *type = strstr(line, " - "), *options = strrchr(line, ' '), *top = NULL;
        int version = !type                               ? 0
                      : !strncmp(type, " - cgroup ", 10)  ? 1
                      : !strncmp(type, " - cgroup2 ", 11) ? 2
                                                          : 0;
        for (int word = 0; word < 4; word++)
            top = strsep(&line, " ");
        const char *mount = strsep(&line, " ");
        for (int i = 0; version && mount && i < TALLY_CONTROLLER_COUNT; i++)
            if (groups[i].version == version && !groups[i].mount_length &&
                (version == 2 || lists(options + 1, controller_names[i])))
                place_under(&groups[i], top, mount);
    }
    for (int i = 0; i < TALLY_CONTROLLER_COUNT; i++)
        if (!groups[i].mount_length)
            groups[i].version = 0;
}

bool tally_cgroup_go_up(tally_cgroup *group) {
    char *last = strrchr(group->dir + group->mount_length, '/');
    if (last)
        *last = '\0';
    return last;
}

bool tally_cgroup_go_up_to(tally_cgroup *group, const tally_cgroup *like) {
    while (strcmp(group->dir + group->mount_length, like->dir + like->mount_length) != 0)
        if (!tally_cgroup_go_up(group))
            return false;
    return group->version && like->version;
}

char *tally_cgroup_read(tally_kernel *kernel, const tally_cgroup *group, const char *in_version_1,
                        const char *in_version_2) {
    if (!group->version)
        return "";
    return tally_kernel_read(kernel, group->dir, group->version == 1 ? in_version_1 : in_version_2);
}

/* With no limit, these files have "max", -1 or a huge number. */
static double own_memory_limit(tally_kernel *kernel, const tally_cgroup *group) {
    return tally_number_in_line(
        tally_cgroup_read(kernel, group, "memory.limit_in_bytes", "memory.max"), 0);
}

static double own_cpu_limit(tally_kernel *kernel, const tally_cgroup *group) {
    const char *text = tally_cgroup_read(kernel, group, "cpu.cfs_quota_us", "cpu.max");
    double quota = tally_number_in_line(text, 0);
    if (group->version == 2 || isnan(quota))
        return quota / tally_number_in_line(text, 1);
    return quota /
           tally_number_in_line(tally_kernel_read(kernel, group->dir, "cpu.cfs_period_us"), 0);
}

static double tightest(tally_kernel *kernel, tally_cgroup *group, double whole,
                       double (*limit_of)(tally_kernel *, const tally_cgroup *)) {
    tally_cgroup above = *group;
    double least = whole;
    group->version = 0;
    do {
        double limit = limit_of(kernel, &above);
        if (limit > 0 && limit <= least && limit < whole) {
            least = limit;
            *group = above;
        }
    } while (tally_cgroup_go_up(&above));
    return least;
}

double tally_cgroup_memory_limit(tally_kernel *kernel, tally_cgroup *group, double whole) {
    return tightest(kernel, group, whole, own_memory_limit);
}

double tally_cgroup_cpu_limit(tally_kernel *kernel, tally_cgroup *group, double whole) {
    return tightest(kernel, group, whole, own_cpu_limit);
}
