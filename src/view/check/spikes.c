#include "view/check/spikes.h"

#include <math.h>

enum { WARM_UP = 20, BLOCK = 100, LONGEST_SPIKE = 50 };
static const double RANGES_AWAY = 5;

static double larger(double left, double right) { return left > right ? left : right; }
static double smaller(double left, double right) { return left < right ? left : right; }

/* How far from the usual range a spike starts. The level counts too, so that a ripple on a smooth
 * series is none; and a constant, such as a batch size or a flag, must more than double. */
static double tolerance(const tally_spike_finder *finder) {
    double range = finder->high - finder->low;
    double level = larger(fabs(finder->low), fabs(finder->high));
    if (range > 0)
        return larger(RANGES_AWAY * range, level / 2);
    return level > 0 ? level : INFINITY;
}

static void add_usual(tally_spike_finder *finder, double value) {
    if (finder->usual_count % BLOCK == 0) {
        finder->low = finder->usual_count ? finder->block_low : value;
        finder->high = finder->usual_count ? finder->block_high : value;
        finder->block_low = finder->block_high = value;
    }
    finder->usual_count++;
    finder->block_low = smaller(finder->block_low, value);
    finder->block_high = larger(finder->block_high, value);
    finder->low = smaller(finder->low, value);
    finder->high = larger(finder->high, value);
}

void tally_spikes_count(tally_spike_finder *finder, tally_spike spike) {
    if (!finder->count++)
        finder->first = spike;
    if (spike.size > finder->largest.size)
        finder->largest = spike;
}

static void confirm(tally_spike_finder *finder) {
    tally_spikes_count(finder, finder->pending);
    finder->points_away = 0;
}

static void add_unusual(tally_spike_finder *finder, int64_t step, double value, double distance) {
    double size = distance / tolerance(finder);
    if (!finder->points_away || size > finder->pending.size)
        finder->pending = (tally_spike){step, value, finder->low, finder->high, size};
    if (++finder->points_away > LONGEST_SPIKE) {
        finder->points_away = 0;
        finder->usual_count = 0;
    }
}

void tally_spikes_add(tally_spike_finder *finder, int64_t step, double value) {
    double distance = larger(value - finder->high, finder->low - value);
    if (distance > 0 && finder->usual_count >= WARM_UP && distance > tolerance(finder)) {
        add_unusual(finder, step, value, distance);
        return;
    }
    if (finder->points_away)
        confirm(finder);
    add_usual(finder, value);
}

/* A series that ends away from its range may have been on a spike. One that fell towards zero and
 * stayed there is more likely a schedule. */
void tally_spikes_finish(tally_spike_finder *finder) {
    if (finder->points_away && fabs(finder->pending.value) > fabs(finder->pending.usual_high))
        confirm(finder);
}
