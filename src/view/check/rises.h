/* Finding where a loss rose far and took long to come back, or never did. One pass, constant
 * memory.
 *
 * It judges the level, which is the median of a block of points, so noise and short spikes are not
 * its concern. A rise that fades is one spike, and one that lasts to the end is a divergence. */
#ifndef TALLY_VIEW_CHECK_RISES_H
#define TALLY_VIEW_CHECK_RISES_H

#include "view/check/spikes.h"

enum { TALLY_LEVEL_POINTS = 21 };

typedef struct tally_level {
    double median;
    double noise; /* The range of the middle half of the points, averaged over recent blocks. */
} tally_level;

/* All zeros is a finder that has seen nothing. */
typedef struct tally_rise_finder {
    int64_t count;
    double block[TALLY_LEVEL_POINTS]; /* In order of size. */
    int block_count;

    /* From the blocks that were not part of a rise. */
    int64_t level_count;
    double first, highest;
    tally_level latest, before, best;
    bool has_fallen;
    bool has_settled; /* It has fallen or held, as a total never does. */

    /* The points from `onset` on may be a rise. They are one once `blocks_up` is above 0. */
    bool has_onset;
    int64_t onset;
    tally_spike peak;
    tally_spike_finder spikes_before;
    int64_t blocks_up;
    bool may_be_warm_up; /* It is a climb, before any fall. */
    double base, tolerance, level;
} tally_rise_finder;

/* Call it before the same point goes to `spikes`, in which a rise replaces what it spans. */
void tally_rises_add(tally_rise_finder *finder, tally_spike_finder *spikes, int64_t step,
                     double value);
/* True if the loss has diverged: from `base`, at the step `onset`, to `level` in the end. */
bool tally_rises_finish(tally_rise_finder *finder, tally_spike_finder *spikes);

#endif
