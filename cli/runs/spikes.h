/* Finding spikes in a series, in one pass and constant memory.
 *
 * A spike leaves the range of the recent points by far, and soon comes back. A jump that stays,
 * such as a learning rate's, is a new level and no spike. */
#ifndef CLI_RUNS_SPIKES_H
#define CLI_RUNS_SPIKES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct spike {
    int64_t step;
    double value;
    double usual_low, usual_high;
    double size; /* How far it left the usual range, in tolerances. */
} spike;

/* All zeros is a finder that has seen nothing. */
typedef struct spike_finder {
    int64_t count;
    spike first, largest;

    /* The recent points are the block that is filling and the one before it. */
    int64_t usual_count;
    double low, high, block_low, block_high;
    int points_away; /* Since `pending` began; 0 if the series is in its usual range. */
    spike pending;
} spike_finder;

/* `value` is finite. */
void spikes_add(spike_finder *finder, int64_t step, double value);
void spikes_finish(spike_finder *finder);

#endif
