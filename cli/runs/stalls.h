/* Finding the long pauses between a run's rows, in one pass and constant memory. */
#ifndef CLI_RUNS_STALLS_H
#define CLI_RUNS_STALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_PAUSES = 10, PAUSE_CLASSES = 64 };

typedef struct stall {
    int64_t step; /* Of the row before it. */
    double seconds;
} stall;

/* All zeros is a finder that has seen nothing. */
typedef struct stall_finder {
    bool has_row, resumed;
    int64_t step;
    double time;
    stall longest[LONGEST_PAUSES]; /* The longest first. */
    /* How many pauses came before a new step, by the binary exponent of their length. */
    int64_t classes[PAUSE_CLASSES];
} stall_finder;

void stalls_add_row(stall_finder *finder, int64_t step, double wall_time);
/* The time between two jobs is no stall. */
static inline void stalls_add_resume(stall_finder *finder) { finder->resumed = true; }
/* Five minutes, or more for a run whose rows are usually far apart. */
double stalls_threshold(const stall_finder *finder);

#endif
