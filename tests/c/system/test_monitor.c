/* Readings of machines that are folders, with the files that the kernel's manuals describe. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "faults/memory.h"
#include "support/logging.h"
#include "support/testing.h"
#include "system/monitor.h"

static const char *root;
static tally_caller caller;
static tally_monitor *monitor;
static const tally_reading *readings;
static size_t count;

/* Takes pairs of a path and its text, and then NULL. */
static void put(const char *path, ...) {
    va_list rest;
    va_start(rest, path);
    for (; path; path = va_arg(rest, const char *)) {
        const char *text = va_arg(rest, const char *);
        TALLY_FREED char *whole = tally_path_join(root, path);
        *strrchr(whole, '/') = '\0';
        assert_false(tally_make_folders(whole, NULL));
        whole[strlen(whole)] = '/';
        assert_false(tally_replace_file(whole, text, strlen(text), false, NULL));
    }
    va_end(rest);
}

/* Four CPUs, 16 GiB, a disk with a partition, and a bond over one interface. */
static void put_machine(const char *dir) {
    root = dir;
    put("proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 1 kB\nMemAvailable:   12582912 kB\n",
        "proc/self/status", "Name:\tpython\nVmHWM:\t    9999 kB\nVmRSS:\t    2048 kB\n",
        "proc/stat",
        "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0 0 0\n"
        "cpu2 0 0 0 0 0 0 0 0 0 0\ncpu3 0 0 0 0 0 0 0 0 0 0\nintr 5\n",
        "proc/diskstats", "   8 0 sda 1 1 0 1 1 1 0 1\n   8 1 sda1 1 1 0 1 1 1 0 1\n",
        "proc/self/net/dev",
        "Inter-| Receive\n face |bytes\n    lo: 0 0 0 0 0 0 0 0 0\n"
        "  eth0: 0 0 0 0 0 0 0 0 0\n bond0: 0 0 0 0 0 0 0 0 0\n",
        "sys/dev/block/8:0/device", "", "sys/class/net/eth0/device", "", NULL);
}

/* Two seconds on, the CPUs have been busy for 100, 50, 0 and 0 percent of them. */
static void put_later(void) {
    put("proc/stat",
        "cpu  250 0 50 450 50 0 0 0 70 0\ncpu0 150 0 50 0 0 0 0 0 70 0\n"
        "cpu1 100 0 0 50 50 0 0 0 0 0\ncpu2 0 0 0 200 0 0 0 0 0 0\ncpu3 0 0 0 200 0 0 0 0 0 0\n",
        "proc/diskstats",
        "   8 0 sda 1 1 40960 1 1 1 81920 1\n   8 1 sda1 1 1 40960 1 1 1 81920 1\n",
        "proc/self/net/dev",
        "    lo: 9 0 0 0 0 0 0 0 9\n  eth0:6291456 7 0 0 0 0 0 0 2097152\n"
        " bond0:6291456 7 0 0 0 0 0 0 2097152\n",
        NULL);
}

static void look_at(double now) {
    tally_error error;
    if (!monitor)
        monitor = tally_monitor_new(root);
    assert_ok(tally_monitor_read(&monitor, &caller, NULL, now, &readings, &count, &error));
}

static const tally_reading *reading_of(const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(readings[i].name + strlen("system/"), name))
            return &readings[i];
    return NULL;
}

#define assert_reads(name, expected)                                                               \
    do {                                                                                           \
        assert_non_null(reading_of(name));                                                         \
        assert_value_equal(tally_float(reading_of(name)->value), tally_float(expected));           \
    } while (0)

static int clean_up(void **state) {
    tally_monitor_free(monitor);
    monitor = NULL;
    return remove_scratch_dir(state);
}

static void without_limits_the_whole_machine_counts(void **state) {
    put_machine(*state);
    put("proc/self/cgroup", "0::/user\n", "proc/self/mountinfo",
        "30 1 0:2 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n", "cg/user/memory.max",
        "max\n", "cg/user/memory.current", "5\n", "cg/user/cpu.max", "max 100000\n", NULL);
    look_at(10);
    assert_reads("memory_mib", 4096);
    assert_reads("memory_percent", 25);
    assert_reads("process_memory_mib", 2);
    assert_null(reading_of("cpu_percent"));
    put_later();
    look_at(10.05);
    assert_reads("memory_mib", 4096);
    assert_null(reading_of("cpu_percent"));
    look_at(12);
    assert_reads("cpu_percent", 37.5);
    assert_null(reading_of("cpu_throttled_percent"));
    assert_reads("disk_read_mib_per_s", 10);
    assert_reads("disk_write_mib_per_s", 20);
    assert_reads("network_in_mib_per_s", 3);
    assert_reads("network_out_mib_per_s", 1);

    put("proc/self/net/dev", "  veth0: 0 0 0 0 0 0 0 0 4194304\n", NULL);
    look_at(14);
    assert_null(reading_of("network_in_mib_per_s")); /* Its counter fell. */
    assert_reads("network_out_mib_per_s", 1);
}

static void put_version_2(const char *dir) {
    put_machine(dir);
    put("proc/self/cgroup", "0::/job/step/task\n", "proc/self/mountinfo",
        "29 1 0:1 / / rw - ext4 /dev/sda rw\n30 1 0:2 / /cg rw - cgroup2 none rw\n",
        "cg/job/memory.max", "4294967296\n", "cg/job/memory.current", "3221225472\n",
        "cg/job/memory.stat", "active_file 7\ninactive_file 1073741824\n", "cg/job/step/memory.max",
        "4294967296\n", "cg/job/step/memory.current", "1\n", "cg/job/step/task/memory.max", "max\n",
        "cg/job/cpu.max", "300000 100000\n", "cg/job/step/cpu.max", "50000 100000\n",
        "cg/job/step/cpu.stat", "usage_usec 1000000\nnr_periods 10\nnr_throttled 1\n",
        "cg/job/io.stat", "8:0 rbytes=0 wbytes=0 rios=1\n253:0 rbytes=0 wbytes=0\n", NULL);
}

static void the_tightest_limit_of_version_2_counts_wherever_it_is(void **state) {
    put_version_2(*state);
    look_at(10);
    put_later();
    put("cg/job/step/cpu.stat", "usage_usec 1750000\nnr_periods 30\nnr_throttled 6\n",
        "cg/job/io.stat", "8:0 rbytes=2097152 wbytes=4194304\n253:0 rbytes=2097152 wbytes=9\n",
        NULL);
    look_at(12);
    assert_reads("memory_mib", 2048);
    assert_reads("memory_percent", 50);
    assert_reads("cpu_percent", 75);
    assert_reads("cpu_throttled_percent", 25);
    assert_reads("disk_read_mib_per_s", 1);
    assert_reads("disk_write_mib_per_s", 2);

    put("cg/job/step/cpu.max", "100000 100000\n", NULL);
    look_at(14);
    assert_null(reading_of("cpu_percent")); /* The limit has changed. */
}

static void a_set_of_cpus_counts_when_no_quota_is_tighter(void **state) {
    put_version_2(*state);
    put("cg/job/step/cpu.max", "max 100000\n", "cg/job/cpuset.cpus.effective", "0-1,3\n", NULL);
    look_at(10);
    put_later();
    look_at(12);
    assert_reads("cpu_percent", 50);
}

static void a_container_of_version_1_has_its_own_group_mounted(void **state) {
    put_machine(*state);
    put("proc/self/cgroup",
        "5:blkio:/docker/a\n4:memory:/docker/a/inner\n3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/"
        "a\n0::/\n",
        "proc/self/mountinfo",
        "1 0 0:1 /docker/ab /other rw - cgroup cgroup rw,memory\n"
        "2 0 0:1 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n"
        "3 0 0:2 /docker/a /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "4 0 0:3 /docker/a /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "5 0 0:4 /docker/a /cg/blkio rw - cgroup cgroup rw,blkio\n"
        "6 0 0:5 / /cg/unified rw - cgroup2 cgroup2 rw\n",
        "cg/memory/inner/memory.limit_in_bytes", "9223372036854771712\n",
        "cg/memory/memory.limit_in_bytes", "1073741824\n", "cg/memory/memory.usage_in_bytes",
        "536870912\n", "cg/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 268435456\n",
        "cg/cpuset/cpuset.effective_cpus", "0-3\n", "cg/cpu/cpu.cfs_quota_us", "200000\n",
        "cg/cpu/cpu.cfs_period_us", "100000\n", "cg/cpu/cpuacct.usage", "0\n", "cg/cpu/cpu.stat",
        "nr_periods 0\nnr_throttled 0\n", "cg/blkio/blkio.throttle.io_service_bytes_recursive",
        "8:0 Read 0\n8:0 Write 0\nTotal 0\n", NULL);
    look_at(10);
    put("cg/cpu/cpuacct.usage", "1000000000\n", "cg/cpu/cpu.stat",
        "nr_periods 20\nnr_throttled 2\n", "cg/blkio/blkio.throttle.io_service_bytes_recursive",
        "8:0 Read 8388608\n8:0 Write 0\n8:0 Total 8388608\nTotal 8388608\n", NULL);
    look_at(12);
    assert_reads("memory_mib", 256);
    assert_reads("memory_percent", 25);
    assert_reads("cpu_percent", 25);
    assert_reads("cpu_throttled_percent", 10);
    assert_reads("disk_read_mib_per_s", 4);
    assert_reads("disk_write_mib_per_s", 0);
}

static void machines_differ_by_their_boots_and_a_bare_one_tells_little(void **state) {
    root = *state;
    uint32_t machines[3];
    for (int i = 0; i < 3; i++) {
        put("proc/sys/kernel/random/boot_id", i < 2 ? "a\n" : "b\n", NULL);
        look_at(10);
        look_at(12);
        assert_int_equal(count, 3); /* The room on the disk, and the process's CPU time. */
        assert_int_equal(reading_of("process_cpu_percent")->machine, 0);
        machines[i] = reading_of("disk_percent")->machine;
        tally_monitor_free(monitor);
        monitor = NULL;
    }
    assert_true(machines[0] == machines[1] && machines[1] != machines[2]);
}

static void a_file_of_over_16_mib_tells_nothing(void **state) {
    put_machine(*state);
    TALLY_FREED char *path = tally_path_join(root, "proc/meminfo");
    assert_int_equal(truncate(path, (16 << 20) + 1), 0);
    look_at(10);
    assert_null(reading_of("memory_mib"));
    assert_reads("process_memory_mib", 2);
}

static void try_reading(const char *dir, const void *argument, outcome *found) {
    (void)dir;
    act_as(0);
    tally_monitor *own = tally_monitor_new(argument);
    tally_error error;
    found->complaints += !own;
    for (int call = 0; own && call < 2; call++) {
        if (!went_well(found,
                       tally_monitor_read(&own, &caller, NULL, 10, &readings, &count, &error),
                       &error))
            continue;
        for (size_t i = 0; i < count; i++)
            if (strstr(readings[i].name, "memory"))
                note_text(found, "%s=%g\n", readings[i].name, readings[i].value);
    }
    tally_monitor_free(own);
}

static void short_memory_never_hides_a_limit(void **state) {
    put_version_2(*state);
    fail_each_allocation(try_reading, *state, 0, JUST_ONCE);
    fail_each_allocation(try_reading, *state, 0, FOR_GOOD);
}

static void a_run_logs_the_machine_its_cards_and_a_time(void **state) {
    (void)state;
    assert_true(dlopen(GPUS_DIR "/libnvidia-ml.so.1", RTLD_NOW) &&
                dlopen(GPUS_DIR "/libcuda.so.1", RTLD_NOW));
    setenv("FAKE_VISIBLE", "3012", 1);
    setenv("FAKE_ACTIVE", "301", 1);
    tally_run_options run_options = tally_run_defaults();
    tally_metric_options options = tally_timer_defaults();
    tally_run *run;
    tally_metric *timer;
    tally_error error;
    tally_value value;
    assert_ok(tally_run_open(&run_options, &run, &error));
    assert_ok(tally_define(run, "time/data", &options, &timer, &error));
    double start = tally_now();
    assert_ok(tally_log_time(timer, start - 2, &error));
    assert_ok(tally_log_time(timer, start - 3, &error));
    assert_ok(tally_log_system(run, NULL, &error));
    assert_ok(tally_close(run, &error));

    assert_true(tally_latest(run, "time/data", &value));
    assert_true(value.as_float >= 5 && value.as_float <= 5 + 2 * (tally_now() - start));
    assert_true(tally_latest(run, "system/memory_percent", &value));
    assert_false(tally_latest(run, "system/gpu0/power_watts", &value)); /* A slice. */
    assert_latest(run, "system/gpu1/throttled", tally_float(0));
    assert_latest(run, "system/gpu2/utilization_percent", tally_float(20));
    assert_latest(run, "system/gpu2/power_watts", tally_float(200.5));
    assert_latest(run, "system/gpu2/temperature_celsius", tally_float(61));
    assert_latest(run, "system/gpu2/throttled", tally_float(1));
    assert_false(tally_latest(run, "system/gpu3/power_watts", &value)); /* Not in use. */
    assert_int_equal(tally_log_system(run, NULL, &error), TALLY_CLOSED);
    tally_run_free(run);
}

#define machine_test(test) cmocka_unit_test_setup_teardown(test, make_scratch_dir, clean_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(without_limits_the_whole_machine_counts),
        machine_test(the_tightest_limit_of_version_2_counts_wherever_it_is),
        machine_test(a_set_of_cpus_counts_when_no_quota_is_tighter),
        machine_test(a_container_of_version_1_has_its_own_group_mounted),
        machine_test(machines_differ_by_their_boots_and_a_bare_one_tells_little),
        machine_test(a_file_of_over_16_mib_tells_nothing),
        machine_test(short_memory_never_hides_a_limit),
        cmocka_unit_test(a_run_logs_the_machine_its_cards_and_a_time),
    };
    caller.warnings = tally_warnings_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tally_warnings_release(caller.warnings);
    return failures;
}
