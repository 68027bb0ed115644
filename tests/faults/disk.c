#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

atomic_long disk_capacity, disk_hangs, disk_delay_ms, disk_is_remote, disk_lacks_locks,
    disk_sync_hangs, disk_sync_fails, disk_cannot_cut, disk_is_fuse, disk_is_gcsfuse,
    disk_refuses_write_after_sync, disk_refuses_reopening, disk_refuses_rename, disk_writes,
    disk_syncs;

static atomic_long synced_size;
static atomic_int last_synced = -1;

static bool is_run_log(int fd) {
    static const char name[] = "/run.tally";
    char link[32], path[4096];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof path), tail = sizeof name - 1;
    return length >= tail && memcmp(path + length - tail, name, (size_t)tail) == 0;
}

static int fail_with(int cause) {
    errno = cause;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

INTERPOSED ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    if (disk_refuses_write_after_sync && fd == last_synced)
        return fail_with(EPERM);
    if (is_run_log(fd)) {
        disk_writes++;
        while (disk_hangs)
            usleep(1000);
        if (disk_delay_ms)
            usleep((useconds_t)disk_delay_ms * 1000);
        long capacity = disk_capacity;
        if (capacity && offset >= capacity)
            return fail_with(ENOSPC);
        if (capacity && count > (size_t)(capacity - offset))
            count = (size_t)(capacity - offset);
    }
    return syscall(SYS_pwrite64, fd, bytes, count, offset);
}

/* No test cuts the power, so none needs to wait for the real disk. */
INTERPOSED int fsync(int fd) {
    struct stat info;
    last_synced = fd;
    if (!is_run_log(fd) || fstat(fd, &info) != 0)
        return 0;
    while (disk_sync_hangs)
        usleep(1000);
    disk_syncs++;
    if (!disk_sync_fails) {
        synced_size = info.st_size;
        return 0;
    }
    static const char zero = 0;
    for (long at = synced_size; at < info.st_size; at++)
        syscall(SYS_pwrite64, fd, &zero, 1, at);
    return fail_with(EDQUOT);
}

INTERPOSED int fstatfs64(int fd, struct statfs64 *info) {
    int result = (int)syscall(SYS_fstatfs, fd, info);
    if (result == 0 && is_run_log(fd))
        info->f_type = disk_is_remote ? 0x6969 : 0xEF53;
    return result;
}

INTERPOSED int statfs64(const char *path, struct statfs64 *info) {
    int result = (int)syscall(SYS_statfs, path, info);
    if (result == 0 && disk_is_fuse)
        info->f_type = 0x65735546;
    return result;
}

INTERPOSED int ftruncate64(int fd, off64_t size) {
    return disk_cannot_cut && is_run_log(fd) ? fail_with(ENOSPC)
                                             : (int)syscall(SYS_ftruncate, fd, size);
}

INTERPOSED int rename(const char *from, const char *to) {
    return disk_refuses_rename ? fail_with(ENOSYS) : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

INTERPOSED int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): a fault of the analyser. */
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    struct stat here;
    if (disk_is_gcsfuse && strcmp(path, "/proc/self/mountinfo") == 0 && stat(".", &here) == 0) {
        int fd = memfd_create("mounts", MFD_CLOEXEC);
        dprintf(fd, "90 25 %u:%u / /mnt rw,nosuid shared:7 - fuse.gcsfuse bucket rw\n",
                major(here.st_dev), minor(here.st_dev));
        return fd;
    }
    if (disk_refuses_reopening && (flags & O_ACCMODE) != O_RDONLY && access(path, F_OK) == 0)
        return fail_with(EPERM);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

INTERPOSED int fcntl64(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (disk_lacks_locks && (command == F_OFD_SETLK || command == F_OFD_GETLK) && is_run_log(fd))
        return fail_with(ENOLCK);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
