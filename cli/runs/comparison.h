/* Several runs side by side: their settings, their results, and where their points differ. */
#ifndef CLI_RUNS_COMPARISON_H
#define CLI_RUNS_COMPARISON_H

#include "arguments/patterns.h"
#include "runs/columns.h"
#include "runs/difference.h"

typedef struct comparison {
    size_t count;
    source *runs;
    tally_overview **seen;
    difference *differences; /* Of each run from the first; NULL without --exact. */
    bool has_difference;
    strings labels, names;
    result_columns results;
    bool has_best;
    tally_config_table configs;
    bool all; /* Also show what is the same. */
} comparison;

/* Fills `runs` from those of `paths` that can be read. The caller gives it `differences`, with room
 * for each path, to have them found. */
void read_comparison(comparison *runs, const strings *paths, const strings *operands,
                     selection chosen);

#endif
