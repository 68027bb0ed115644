/* The control groups that this process is in, of version 1 or 2, and the limits that they set. */
#ifndef TALLY_SYSTEM_CGROUPS_H
#define TALLY_SYSTEM_CGROUPS_H

#include <limits.h>

#include "system/kernel.h"

typedef enum tally_controller {
    TALLY_CGROUP_CPU,
    TALLY_CGROUP_CPU_TIME,
    TALLY_CGROUP_CPU_SET,
    TALLY_CGROUP_MEMORY,
    TALLY_CGROUP_DISK,
    TALLY_CONTROLLER_COUNT
} tally_controller;

/* A group under one controller. All zeros is none. */
typedef struct tally_cgroup {
    int version;
    size_t mount_length; /* `dir` starts with where the top group that can be seen is mounted. */
    char dir[PATH_MAX];
} tally_cgroup;

/* Fills one for each controller. */
void tally_find_cgroups(tally_kernel *kernel, tally_cgroup *groups);

/* Goes to the group above. False at the top. */
bool tally_cgroup_go_up(tally_cgroup *group);

/* Goes up to the group that has the path of `like`, which is under another controller. */
bool tally_cgroup_go_up_to(tally_cgroup *group, const tally_cgroup *like);

/* These go up to the group with the tightest limit, the highest of several, and return that limit:
 * in bytes, and in CPUs. Without one below `whole` they return `whole`, and leave no group. */
double tally_cgroup_memory_limit(tally_kernel *kernel, tally_cgroup *group, double whole);
double tally_cgroup_cpu_limit(tally_kernel *kernel, tally_cgroup *group, double whole);

/* The group's file of the name that its version has, as tally_kernel_read. */
char *tally_cgroup_read(tally_kernel *kernel, const tally_cgroup *group, const char *in_version_1,
                        const char *in_version_2);

#endif
