/* What the appender asks the operating system about where it writes. */
#ifndef TALLY_RUNLOG_DISK_H
#define TALLY_RUNLOG_DISK_H

#include <stdbool.h>

#include "base/clock.h"

/* Whether the file is on a file system that is known to need no network. */
bool tally_is_local_file(int fd);

/* Whether the file is known to have no name in any folder. */
bool tally_is_nameless(int fd);

bool tally_has_file_size_limit(void);

/* Puts the folder's list of names on the disk, if it can. */
void tally_sync_folder(const char *dir);

/* tally_steady_time to within a few milliseconds, for a fraction of the cost. */
static inline double tally_rough_time(void) { return tally_read_clock(CLOCK_MONOTONIC_COARSE); }

#endif
