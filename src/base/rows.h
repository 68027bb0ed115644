/* What every reader of rows must agree on. */
#ifndef TALLY_BASE_ROWS_H
#define TALLY_BASE_ROWS_H

#include "steptally/types.h"

/* A row without points may have NULL for them, to which C lets nothing be added, not even 0. */
static inline const tally_point *tally_points_end(const tally_row *row) {
    return row->count ? row->points + row->count : row->points;
}

/* Whether a run that stood at `step` after `count` rows stands at this one now. A late result does
 * not take it back. */
static inline bool tally_row_leads(const tally_row *row, int64_t count, int64_t step) {
    return !row->is_aside || !count || row->step >= step;
}

#endif
