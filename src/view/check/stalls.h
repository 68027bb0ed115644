/* Finding the long pauses between a run's rows, in one pass and constant memory. */
#ifndef TALLY_VIEW_CHECK_STALLS_H
#define TALLY_VIEW_CHECK_STALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TALLY_LONGEST_PAUSES = 10, TALLY_PAUSE_CLASSES = 64 };

typedef struct tally_stall {
    int64_t step; /* Of the row before it. */
    double seconds;
} tally_stall;

/* All zeros is a finder that has seen nothing. */
typedef struct tally_stall_finder {
    bool has_row, resumed;
    int64_t step;
    double time;
    tally_stall longest[TALLY_LONGEST_PAUSES]; /* The longest first. */
    /* How many pauses came before a new step, by the binary exponent of their length. */
    int64_t classes[TALLY_PAUSE_CLASSES];
} tally_stall_finder;

void tally_stalls_add_row(tally_stall_finder *finder, int64_t step, double wall_time);
/* The time between two jobs is no stall. */
static inline void tally_stalls_add_resume(tally_stall_finder *finder) { finder->resumed = true; }
/* Five minutes, or more for a run whose rows are usually far apart. */
double tally_stalls_threshold(const tally_stall_finder *finder);

#endif
