/* How far a run has come, by its rows that have points. */
#ifndef TALLY_VIEW_RUNS_EXTENT_H
#define TALLY_VIEW_RUNS_EXTENT_H

#include <math.h>

#include "base/rows.h"
#include "steptally/read.h"
#include "view/text/json.h"

typedef struct tally_extent {
    int64_t row_count;
    int64_t last_step, last_epoch;
    double first_time, last_time; /* NaN if unknown. */
} tally_extent;

#define TALLY_NO_EXTENT ((tally_extent){.first_time = NAN, .last_time = NAN})

/* A row from beside the main log is only counted. */
static inline void tally_extent_add(tally_extent *extent, const tally_row *row, bool is_beside) {
    int64_t before = extent->row_count++;
    if (is_beside)
        return;
    if (tally_row_leads(row, before, extent->last_step)) {
        extent->last_step = row->step;
        extent->last_epoch = row->epoch;
    }
    if (isnan(extent->first_time))
        extent->first_time = row->wall_time;
    if (!isnan(row->wall_time))
        extent->last_time = row->wall_time;
}

/* Adds the members format, run_id, status, rows, step, started and updated to an open object. */
void tally_json_add_status(tally_json *document, const tally_run_info *info,
                           const tally_extent *extent);

#endif
