/* From operands to the paths of runs, and from those to short names. */
#ifndef CLI_RUNS_PATHS_H
#define CLI_RUNS_PATHS_H

#include "text/text.h"

/* Adds the runs under `root`, in no order. */
void find_runs(const char *root, strings *paths);
/* The operands, where a folder that is no run stands for the readable runs under it. */
strings runs_in(const strings *operands);
/* Short names for runs: their paths, without the folders that all of them share. */
strings label_runs(char *const *paths, size_t count);

#endif
