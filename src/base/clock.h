/* The two clocks, in seconds. */
#ifndef TALLY_BASE_CLOCK_H
#define TALLY_BASE_CLOCK_H

#include <time.h>

static inline double tally_read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Since 1970, UTC. It may jump. */
static inline double tally_wall_time(void) { return tally_read_clock(CLOCK_REALTIME); }

/* For durations. */
static inline double tally_steady_time(void) { return tally_read_clock(CLOCK_MONOTONIC); }

/* tally_steady_time to within a few milliseconds, for a fraction of the cost. */
static inline double tally_rough_time(void) { return tally_read_clock(CLOCK_MONOTONIC_COARSE); }

#endif
