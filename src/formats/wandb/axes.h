/* Which metric gives the steps of which, as the run's calls of define_metric declare.
 *
 * A metric's own declaration counts first, and then the longest pattern that fits it. An axis that
 * has a fraction cannot give steps, so that of "*" stands in for it, and failing that "_step". */
#ifndef TALLY_FORMATS_WANDB_AXES_H
#define TALLY_FORMATS_WANDB_AXES_H

#include "formats/source.h"

enum { TALLY_MAX_WANDB_PATTERNS = 4096 };
enum { TALLY_WANDB_STEP = 0 }; /* The number of the metric "_step". */

typedef struct tally_wandb_metric {
    /* What is known of the whole file. */
    uint32_t axis;
    size_t fit; /* Of the declaration that gave it: 0 for none, or more than a pattern's length. */
    bool has_fraction;

    /* What this pass has met. */
    bool has_value, has_points;
    int64_t value;      /* The last that was whole. */
    uint32_t used_axis; /* That of its first point. */
} tally_wandb_metric;

/* Reset it before any other use. */
typedef struct tally_wandb_axes {
    tally_names names; /* As W&B spells them, with dots between levels. They keep their numbers. */
    tally_wandb_metric *metrics;
    size_t capacity;
    tally_names patterns; /* Without the "*" at their ends. */
    tally_numbers pattern_axes;
    uint32_t common_axis; /* That of "*". */
} tally_wandb_axes;

void tally_wandb_axes_free(tally_wandb_axes *axes);
/* Forgets the last pass, and unless it `keeps_declarations` all else. False if memory is short. */
bool tally_wandb_reset_axes(tally_wandb_axes *axes, bool keeps_declarations);

/* TALLY_NO_NAME if memory is short. */
uint32_t tally_wandb_find_metric(tally_wandb_axes *axes, const tally_buffer *name);
tally_status tally_wandb_declare(tally_wandb_axes *axes, tally_cursor declaration,
                                 tally_error *error);
void tally_wandb_take_value(tally_wandb_metric *metric, tally_value value);

/* The axis that serves in place of a declared one. */
static inline uint32_t tally_wandb_usable_axis(const tally_wandb_axes *axes, uint32_t declared) {
    if (!axes->metrics[declared].has_fraction)
        return declared;
    return axes->metrics[axes->common_axis].has_fraction ? TALLY_WANDB_STEP : axes->common_axis;
}

/* Whether points of this pass lie on an axis that has turned out not to be theirs. */
bool tally_wandb_has_moved_points(const tally_wandb_axes *axes);
void tally_wandb_report_axes(const tally_wandb_axes *axes, const tally_source *source);

#endif
