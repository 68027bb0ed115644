/* Finding the runs under a folder. */
#ifndef TALLY_VIEW_RUNS_SEARCH_H
#define TALLY_VIEW_RUNS_SEARCH_H

#include <sys/stat.h>

#include "base/error.h"
#include "base/names.h"

/* Is told of each folder, with 0 or the errno value of a failure to look in it. False stops the
 * search with TALLY_INTERRUPTED. */
typedef bool (*tally_search_hook)(void *context, const char *folder, int failure);

/* Adds the runs' paths, in no order. A `root` that is a file is the one run. Hidden folders are
 * passed over. A link counts if it leads to a run, and is not searched, so there are no loops.
 * `hook` may be NULL. */
tally_status tally_find_runs(const char *root, tally_names *paths, tally_search_hook hook,
                             void *context, tally_error *error);

/* Whether to write `file` would destroy the run at `path`. */
bool tally_is_run_file(const char *path, const struct stat *file);

#endif
