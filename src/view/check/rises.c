#include "view/check/rises.h"

#include <math.h>

enum { FEWEST_POINTS = 3, BLOCKS_TO_STAY = 2, WARM_UP = 20 };
static const double NOISES_AWAY = 3, SHARE_OF_FALL = 0.2;

/* A series with a point an epoch is short, so blocks start small. */
static bool is_block_full(const tally_rise_finder *finder) {
    return finder->block_count == TALLY_LEVEL_POINTS ||
           (finder->block_count >= FEWEST_POINTS && finder->block_count >= finder->count / 8);
}

/* How far above `base` is far: beyond its noise, that `share` of its size, and some of all that the
 * loss has fallen, so that ripples on a loss near 0 are nothing. */
static double tolerance_at(const tally_rise_finder *finder, tally_level base, double share) {
    if (base.median == 0)
        return INFINITY; /* A term that has yet to be switched on. */
    double fall = finder->first - base.median;
    return fmax(fmax(NOISES_AWAY * base.noise, share * fabs(base.median)), SHARE_OF_FALL * fall);
}

static bool starts_rise(tally_rise_finder *finder, tally_level base, double share) {
    finder->base = base.median;
    finder->tolerance = tolerance_at(finder, base, share);
    return finder->level > base.median + finder->tolerance;
}

/* Within two blocks it must have risen by half. Slowly, as in overfitting, it must have doubled. */
static bool has_risen(tally_rise_finder *finder) {
    if (!finder->has_onset || !(finder->has_settled || finder->count > WARM_UP))
        return false;
    bool has_jumped = starts_rise(finder, finder->before, finder->has_settled ? 0.5 : 1);
    finder->may_be_warm_up = !has_jumped && !finder->has_fallen;
    return has_jumped || (finder->has_settled && starts_rise(finder, finder->best, 1));
}

static void add_usual(tally_rise_finder *finder, double noise) {
    double level = finder->level;
    if (!finder->level_count++) {
        finder->first = finder->highest = level;
        finder->latest = finder->before = finder->best = (tally_level){level, noise};
        return;
    }
    finder->before = finder->latest;
    finder->latest = (tally_level){level, (finder->latest.noise + noise) / 2};
    if (!finder->has_settled || level <= finder->best.median)
        finder->best = finder->latest;
    finder->highest = fmax(finder->highest, level);
    finder->has_fallen |=
        finder->highest - level > fmax(2 * finder->latest.noise, fabs(finder->highest) / 3);
    bool has_held = fmax(level - finder->first, noise) < finder->first / 4;
    finder->has_settled |= finder->has_fallen || has_held;
}

/* What `spikes` has found since the onset was part of this rise. */
static void end_rise(tally_rise_finder *finder, tally_spike_finder *spikes, bool is_spike) {
    const tally_spike_finder *before = &finder->spikes_before;
    *spikes = (tally_spike_finder){
        .count = before->count, .first = before->first, .largest = before->largest};
    finder->peak.usual_low = finder->peak.usual_high = finder->base;
    finder->peak.size = (finder->peak.value - finder->base) / finder->tolerance;
    if (is_spike && !finder->may_be_warm_up)
        tally_spikes_count(spikes, finder->peak);
    finder->blocks_up = 0;
    finder->has_onset = false;
}

static void end_block(tally_rise_finder *finder, tally_spike_finder *spikes, bool ends_above) {
    int count = finder->block_count;
    double noise = finder->block[count - 1 - count / 4] - finder->block[count / 4];
    finder->level = finder->block[(count - 1) / 2];
    finder->block_count = 0;
    if (finder->blocks_up ? finder->level > finder->base + finder->tolerance / 2
                          : has_risen(finder)) {
        finder->blocks_up++;
        return;
    }
    /* The medians of the first, small blocks are too unsure to tell of a spike. */
    if (finder->blocks_up * count >= TALLY_LEVEL_POINTS)
        end_rise(finder, spikes, true);
    finder->blocks_up = 0;
    finder->has_onset &= ends_above;
    add_usual(finder, noise);
}

static bool is_far_above(const tally_rise_finder *finder, tally_level base, double value) {
    return value > base.median + tolerance_at(finder, base, 0.5);
}

void tally_rises_add(tally_rise_finder *finder, tally_spike_finder *spikes, int64_t step,
                     double value) {
    /* The best level may be an early one, whose noise is mostly the first steep fall. */
    bool is_above = finder->level_count && (is_far_above(finder, finder->best, value) ||
                                            is_far_above(finder, finder->before, value));
    if (is_above && !finder->has_onset) {
        finder->has_onset = true;
        finder->onset = step;
        finder->spikes_before = *spikes;
        finder->peak.value = -INFINITY;
    }
    if (value > finder->peak.value)
        finder->peak = (tally_spike){.step = step, .value = value};

    int place = finder->block_count++;
    for (; place > 0 && finder->block[place - 1] > value; place--)
        finder->block[place] = finder->block[place - 1];
    finder->block[place] = value;
    finder->count++;
    if (is_block_full(finder))
        end_block(finder, spikes, is_above);
}

/* The last block is seldom full. A third of one shows that a rise has stayed. */
static bool is_rest_up(const tally_rise_finder *finder) {
    int count = finder->block_count;
    bool is_enough = 3 * count >= TALLY_LEVEL_POINTS || 3 * count >= finder->count / 8;
    return count && is_enough && finder->block[(count - 1) / 2] > finder->base + finder->tolerance;
}

bool tally_rises_finish(tally_rise_finder *finder, tally_spike_finder *spikes) {
    if (!finder->blocks_up)
        return false;
    bool has_diverged = finder->blocks_up + is_rest_up(finder) >= BLOCKS_TO_STAY &&
                        finder->level > finder->base + finder->tolerance;
    end_rise(finder, spikes, !has_diverged);
    return has_diverged;
}
