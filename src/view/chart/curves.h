/* A series as a line for a chart of some width, against any x axis and over any range of it.
 *
 * A line of more than two points a column is thinned. Each column then keeps its least value, its
 * greatest and its first that is not finite, so a spike or a NaN shows at any zoom. */
#ifndef TALLY_VIEW_CHART_CURVES_H
#define TALLY_VIEW_CHART_CURVES_H

#include "view/chart/series_cursor.h"

enum { TALLY_LATEST_STRETCHES = 20 };

/* It starts empty, from INFINITY to -INFINITY. */
typedef struct tally_range {
    double from, to;
} tally_range;

typedef struct tally_curve_options {
    const char *name;
    tally_x_axis axis;
    tally_range range;    /* Finite, for tracing. */
    size_t width;         /* At least 1. */
    double smoothing;     /* The weight that the moving average keeps at each point; 0 for none. */
    bool smoothed_values; /* The average takes the values' place, in thinning too. */
    bool superseded;
    bool only_positive; /* For a log scale: other finite values are left out, and counted. */
    bool has_start;     /* Then only the points from `start_step` on count. */
    bool has_end;       /* Then only the points before `end_step` count. */
    int64_t start_step, end_step;
} tally_curve_options;

/* A point that was logged. */
typedef struct tally_line_point {
    double x, y, step;
    double smoothed;
    double mean;   /* Of its column's finite values. Unless the line is thinned, `y`. */
    int64_t count; /* Of those values, for a column's last point; else 0. */
    int64_t order; /* Among the points of the series. */
} tally_line_point;

/* All zeros is empty. Besides the range's points, it has the nearest one beyond either end. */
typedef struct tally_line {
    tally_line_point *points; /* By rising x. Its owner frees them. */
    size_t count, capacity;
    int64_t count_in_range; /* Before thinning. */
    bool thinned;
    /* Of the points in the range, in the order written. */
    double last_value, first_nonfinite_step;
    int64_t nonfinite_count, not_positive_count;
} tally_line;

/* All zeros is empty. */
typedef struct tally_line_list {
    tally_line *items;
    size_t count, capacity;
} tally_line_list;

void tally_line_list_free(tally_line_list *lines);

/* Widens `extent` to hold the x of each point. */
tally_status tally_curve_extent(const tally_loaded_run *run, const tally_curve_options *options,
                                tally_range *extent, tally_error *error);

/* Adds the run's line, if any point has an x; of superseded points, a line for each of the latest
 * stretches. */
tally_status tally_curve_trace(const tally_loaded_run *run, const tally_curve_options *options,
                               tally_line_list *lines, tally_error *error);

#endif
