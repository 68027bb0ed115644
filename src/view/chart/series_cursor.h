/* Going through the points of one series, a block at a time, each with its x. */
#ifndef TALLY_VIEW_CHART_SERIES_CURSOR_H
#define TALLY_VIEW_CHART_SERIES_CURSOR_H

#include "view/board/loaded_run.h"

typedef enum tally_x_kind {
    TALLY_X_STEP,
    TALLY_X_EPOCH,
    TALLY_X_TIME,
    TALLY_X_ELAPSED, /* Seconds since the run's first row. */
    TALLY_X_SERIES   /* That series' latest value at or before the point's step. */
} tally_x_kind;

/* All zeros is the step. */
typedef struct tally_x_axis {
    tally_x_kind kind;
    const char *series;
} tally_x_axis;

/* Takes step or NULL, epoch, time, elapsed or series:NAME. Any other text gives false, and the
 * series of that name. The axis borrows the text. */
bool tally_read_axis(const char *text, tally_x_axis *axis);

/* Of a series' points in one segment: their values, and the row columns that were asked for. */
typedef struct tally_point_block {
    size_t next_segment;
    tally_doubles values, of_rows[TALLY_ROW_COLUMNS];
    tally_doubles rows;
} tally_point_block;

/* Set the first four fields, and leave the rest zero. */
typedef struct tally_series_cursor {
    const char *name;
    tally_x_axis axis;
    bool superseded;
    unsigned row_columns; /* Bits, such as 1 << TALLY_STEPS, of those that the caller wants. */

    tally_point_block block;
    const double *x; /* For the block's points. NaN where it is unknown. */

    tally_doubles computed;
    tally_point_block other; /* Of the x axis' series, whose next point is at `other_at`. */
    size_t other_at;
    double other_value, last_step; /* For the last point that was given. */
} tally_series_cursor;

/* Gives the next block, which has no values at the end. The run may have grown since the last. */
tally_status tally_series_cursor_next(tally_series_cursor *cursor, const tally_loaded_run *run,
                                      tally_error *error);
void tally_series_cursor_free(tally_series_cursor *cursor);

#endif
