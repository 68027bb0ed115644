/* Any text in the files of a machine. A NUL ends each file's part of the input. */
#include <math.h>

#include "base/file.h"
#include "fuzzing.h"
#include "system/monitor.h"

static const char *const paths[] = {"proc/self/cgroup",
                                    "proc/self/mountinfo",
                                    "proc/meminfo",
                                    "proc/stat",
                                    "proc/diskstats",
                                    "proc/self/net/dev",
                                    "cg/cpuset.cpus.effective",
                                    "cg/a/cpu.max",
                                    "cg/a/cpu.stat",
                                    "cg/a/memory.max",
                                    "cg/a/memory.stat",
                                    "cg/a/io.stat"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const folders[] = {"proc/self/net", "cg/a", "sys/dev/block/8:0/device"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        TALLY_FREED char *folder = tally_path_join(fuzz_dir(), folders[i]);
        require(folder && tally_make_folders(folder, NULL) == TALLY_OK);
    }
    for (size_t i = 0, at = 0; i < sizeof paths / sizeof *paths; i++) {
        size_t length = strnlen((const char *)data + at, size - at);
        fuzz_file(paths[i], data + at, length);
        at += length + (at + length < size);
    }
    tally_caller caller = {.warnings = tally_warnings_new()};
    tally_monitor *monitor = tally_monitor_new(fuzz_dir());
    for (int now = 0; now < 2; now++) {
        const tally_reading *readings;
        size_t count;
        require(!tally_monitor_read(&monitor, &caller, NULL, now, &readings, &count, NULL));
        for (size_t i = 0; i < count; i++)
            require(isfinite(readings[i].value) && readings[i].value >= 0);
    }
    tally_monitor_free(monitor);
    tally_warnings_release(caller.warnings);
    return 0;
}
