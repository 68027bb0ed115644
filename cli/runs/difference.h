/* The first point at which two runs differ.
 *
 * Steps and values count; config, epochs and times do not. A NaN equals a NaN, and 3 equals 3.0. */
#ifndef CLI_RUNS_DIFFERENCE_H
#define CLI_RUNS_DIFFERENCE_H

#include "runs/source.h"

typedef struct difference {
    const char *name; /* Of the series; NULL if the runs are the same. */
    int64_t step;
    bool has_value[2]; /* False for a run with no such point at that step. */
    tally_value values[2];
} difference;

/* Reads both runs again, and compares the n-th point of each series in their overviews with the
 * other's n-th, by step and value. So it does not matter how the points are grouped into rows. */
difference first_difference(source *const runs[2], const tally_overview *const seen[2]);

#endif
