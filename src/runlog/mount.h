/* Mounts of object stores, which look like folders but cannot hold a file that grows.
 *
 * A FUSE mount is refused if its type is fuse.gcsfuse, or if a scratch file shows that it refuses a
 * write after a sync, a write to an existing file, or a rename. Any other, such as sshfs, counts as
 * a network file system. */
#ifndef TALLY_RUNLOG_MOUNT_H
#define TALLY_RUNLOG_MOUNT_H

#include "base/error.h"

/* TALLY_IO, saying what to do, if the folder `dir` is on one. Only a FUSE mount is tried out. A
 * failure that proves nothing, such as that of a full disk, passes. */
tally_status tally_check_mount(const char *dir, tally_error *error);

#endif
