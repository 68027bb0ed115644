#include "runlog/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

enum { FUSE_TYPE = 0x65735546, MOUNT_LIST_BYTES = 64 << 20 };

static tally_status refuse(const char *dir, const char *fault, tally_error *error) {
    return tally_fail(error, TALLY_IO,
                      "\"%.600s\" is on a mount that %s, as those of object stores do, so rows "
                      "would be lost; keep the run on a local disk or a network file system, and "
                      "copy its folder to the bucket",
                      dir, fault);
}

/* gcsfuse takes every call, so only its name gives it away. */
static bool is_gcsfuse(const char *dir) {
    struct stat folder;
    TALLY_SCOPED(tally_buffer_free) tally_buffer mounts = {0};
    if (stat(dir, &folder) != 0 ||
        tally_read_file("/proc/self/mountinfo", MOUNT_LIST_BYTES, &mounts, NULL, NULL) !=
            TALLY_OK ||
        !tally_buffer_text(&mounts))
        return false;
    char device[32], *rest = (char *)mounts.data;
    snprintf(device, sizeof device, " %u:%u ", major(folder.st_dev), minor(folder.st_dev));
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, device) && strstr(line, " - fuse.gcsfuse "))
            return true;
    return false;
}

/* Whether errno says that the call can never work here. */
static bool was_refused(void) {
    return errno == EPERM || errno == EACCES || errno == ENOSYS || errno == ENOTSUP ||
           errno == EINVAL || errno == EBADF || errno == ESPIPE || errno == EXDEV;
}

/* Does to a scratch file what a run does to its own. Gives what the mount refused, or NULL. */
static const char *try_out(tally_temp_file *file) {
    if (tally_write_at(file->fd, "a", 1, 0) < 1 || !tally_sync_file(file->fd) ||
        tally_write_at(file->fd, "b", 1, 1) < 1)
        return was_refused() ? "takes no write after a sync" : NULL;
    close(file->fd);
    file->fd = tally_open_file(file->temp_path, O_RDWR);
    if (file->fd < 0 || tally_write_at(file->fd, "c", 1, 2) < 1)
        return was_refused() ? "adds nothing to an existing file" : NULL;
    if (rename(file->temp_path, file->path) != 0)
        return was_refused() ? "renames no file" : NULL;
    close(file->fd); /* First, or the mount would keep the file under a hidden name. */
    file->fd = -1;
    unlink(file->path);
    return NULL;
}

tally_status tally_check_mount(const char *dir, tally_error *error) {
    struct statfs mount;
    if (statfs(dir, &mount) != 0 || mount.f_type != FUSE_TYPE)
        return TALLY_OK;
    if (is_gcsfuse(dir))
        return refuse(dir, "stores a file only when it is closed", error);
    TALLY_FREED char *path = tally_path_join(dir, ".steptally-trial.tmp");
    if (!path)
        return tally_fail_memory(error);
    TALLY_SCOPED(tally_temp_discard) tally_temp_file file = {0};
    const char *fault = tally_temp_open(&file, path, NULL) == TALLY_OK ? try_out(&file) : NULL;
    return fault ? refuse(dir, fault, error) : TALLY_OK;
}
