/* Runs whose configs differ only in one setting, such as the seed, and their mean with a band. */
#ifndef TALLY_VIEW_CHART_GROUPS_H
#define TALLY_VIEW_CHART_GROUPS_H

#include "view/chart/curves.h"
#include "view/runs/settings.h"

/* Sets, for each run of the table, the first run of its group. A run that lacks `key` is alone. */
void tally_group_runs(const tally_config_table *configs, const char *key, size_t *firsts);

/* Adds the settings that set the group of `run` apart, as in "lr=0.1, depth=4": perhaps none. */
void tally_put_group_label(tally_buffer *out, const tally_config_table *configs, const char *key,
                           size_t run);

typedef struct tally_band_point {
    double x;
    double mean;      /* Of the runs that reach this x. Not finite if one of theirs is not. */
    double low, high; /* The least and greatest finite value of any, since the point before. */
    size_t count;     /* Of those runs. */
} tally_band_point;

typedef struct tally_band {
    tally_band_point *points; /* By rising x. The caller frees them. */
    size_t count;
    double last; /* The mean at the last x within the range, else NaN. */
} tally_band;

/* Of lines that were traced with these options, which for smoothing must have `smoothed_values`.
 * The band has a point at each x of theirs, or if those are too many, about two for each column.
 * Between its own points a run counts along the straight line, and where it is thinned, with the
 * mean of its column. False if memory is short. */
bool tally_make_band(const tally_line_list *lines, const tally_curve_options *options,
                     tally_band *band);

#endif
