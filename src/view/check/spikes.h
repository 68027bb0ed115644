/* Finding spikes in a series, in one pass and constant memory.
 *
 * A spike leaves the range of the recent points by far, and soon comes back. A jump that stays,
 * such as a learning rate's, is a new level and no spike. */
#ifndef TALLY_VIEW_CHECK_SPIKES_H
#define TALLY_VIEW_CHECK_SPIKES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct tally_spike {
    int64_t step;
    double value;
    double usual_low, usual_high;
    double size; /* How far it left the usual range, in tolerances. */
} tally_spike;

/* All zeros is a finder that has seen nothing. */
typedef struct tally_spike_finder {
    int64_t count;
    tally_spike first, largest;

    /* The recent points are the block that is filling and the one before it. */
    int64_t usual_count;
    double low, high, block_low, block_high;
    int points_away; /* Since `pending` began; 0 if the series is in its usual range. */
    tally_spike pending;
} tally_spike_finder;

/* `value` is finite. */
void tally_spikes_add(tally_spike_finder *finder, int64_t step, double value);
/* Adds a spike that was found in another way. */
void tally_spikes_count(tally_spike_finder *finder, tally_spike spike);
void tally_spikes_finish(tally_spike_finder *finder);

#endif
