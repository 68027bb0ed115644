#include "runlog/disk.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

/* Clusters have more kinds of network file system than any list would, so this lists the others. */
bool tally_is_local_file(int fd) {
    struct statfs info;
    if (fstatfs(fd, &info) != 0)
        return false;
    switch ((uint32_t)info.f_type) {
    case 0x0000EF53: /* ext2, ext3, ext4 */
    case 0x58465342: /* XFS */
    case 0x9123683E: /* Btrfs */
    case 0x2FC12FC1: /* ZFS */
    case 0xF2F52010: /* F2FS */
    case 0xCA451A4E: /* bcachefs */
    case 0x794C7630: /* overlayfs */
    case 0x01021994: /* tmpfs */
    case 0x858458F6: /* ramfs */
        return true;
    default:
        return false;
    }
}

bool tally_is_nameless(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_nlink == 0;
}

bool tally_has_file_size_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

void tally_sync_folder(const char *dir) {
    int fd = tally_open_file(dir, O_RDONLY | O_DIRECTORY);
    if (fd >= 0) {
        tally_sync_file(fd);
        close(fd);
    }
}
