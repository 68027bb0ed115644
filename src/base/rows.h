/* What every reader of rows must agree on. */
#ifndef TALLY_BASE_ROWS_H
#define TALLY_BASE_ROWS_H

#include "steptally/types.h"

/* Whether a run that stood at `step` after `count` rows stands at this one now. A late result does
 * not take it back. */
static inline bool tally_row_leads(const tally_row *row, int64_t count, int64_t step) {
    return !row->is_aside || !count || row->step >= step;
}

#endif
