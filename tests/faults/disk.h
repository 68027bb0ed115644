/* A disk that misbehaves, for files named run.tally. C tests link it in; Python tests preload it
 * and set the same variables through ctypes. All start at 0, which is a healthy disk. */
#ifndef TESTS_FAULTS_DISK_H
#define TESTS_FAULTS_DISK_H

#include <stdatomic.h>

#define DISK_FAULT __attribute__((visibility("default"))) extern atomic_long

DISK_FAULT disk_capacity;  /* Writes past this size get ENOSPC, after filling what is left. */
DISK_FAULT disk_hangs;     /* Writes wait until this is 0 again. */
DISK_FAULT disk_delay_ms;  /* Of each write. */
DISK_FAULT disk_is_remote; /* It says that it is NFS. */
DISK_FAULT disk_lacks_locks;
DISK_FAULT disk_sync_hangs;
/* A sync fails, and what was written since the last good one turns to zeros. */
DISK_FAULT disk_sync_fails;

DISK_FAULT disk_cannot_cut; /* Cutting a file short gets ENOSPC, as where nothing is overwritten. */

/* These hold for every file. */
DISK_FAULT disk_is_fuse;
DISK_FAULT disk_is_gcsfuse; /* The list of mounts says so of the working directory's. */
DISK_FAULT disk_refuses_write_after_sync;
DISK_FAULT disk_refuses_reopening; /* For writing. */
DISK_FAULT disk_refuses_rename;

DISK_FAULT disk_writes; /* Counted, like `disk_syncs`. */
DISK_FAULT disk_syncs;

#endif
