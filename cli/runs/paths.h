/* From operands to the paths of runs, and from those to short names. */
#ifndef CLI_RUNS_PATHS_H
#define CLI_RUNS_PATHS_H

#include "text/text.h"

/* Adds the runs under `root`, in no order. */
void find_runs(const char *root, strings *paths);
/* The operands, where a folder that is no run stands for the runs under it. */
strings runs_in(const strings *operands);
/* After a run has failed. One that was found in a folder is left out with a warning, and one that
 * is itself among the operands ends the program. */
void leave_out_run(const char *path, const strings *operands, tally_status status,
                   const tally_error *error);
/* Ends the program if all were left out. */
void require_some_run(size_t count);
/* Short names for runs: their paths, without the folders that all of them share. */
strings label_runs(char *const *paths, size_t count);

#endif
