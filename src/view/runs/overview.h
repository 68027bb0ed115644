/* What one pass over a run finds out about it and about each of its series. */
#ifndef TALLY_VIEW_RUNS_OVERVIEW_H
#define TALLY_VIEW_RUNS_OVERVIEW_H

#include "base/names.h"
#include "steptally/read.h"
#include "view/runs/choice.h"
#include "view/runs/extent.h"
#include "view/runs/latest_events.h"
#include "view/runs/summary.h"
#include "view/runs/thinning.h"

typedef struct tally_series_overview {
    const char *name; /* The reader's. */
    uint32_t number;
    bool chosen;
    int64_t first_step;
    tally_series_summary summary;
    tally_thinning shape;
} tally_series_overview;

/* The attachments of one name and kind. */
typedef struct tally_attachment_overview {
    tally_attachment last; /* As the reader listed it. */
    int64_t count, last_step;
} tally_attachment_overview;

typedef struct tally_overview_options {
    tally_choice choice;
    /* The buckets of each series' shape: 0 for no shapes. With many series each gets fewer, to stay
     * within `total_buckets`. */
    size_t buckets, total_buckets;
} tally_overview_options;

typedef struct tally_overview {
    tally_series_overview *series; /* The chosen ones that have a point, sorted by name. */
    size_t series_count, series_capacity, chosen_count;
    tally_overview_options options;
    /* If the reader lists them: the chosen ones, sorted by name; and the names of all. */
    tally_attachment_overview *attachments;
    size_t attachment_count, attachment_capacity;
    tally_names attachment_names;
    tally_extent extent;
    tally_latest_events events;
} tally_overview;

/* Reads to the end. The names in the result last as long as the reader. */
tally_status tally_overview_read(tally_reader *reader, tally_overview_options options,
                                 tally_overview **overview, tally_error *error);
/* Takes NULL. */
void tally_overview_free(tally_overview *seen);
const tally_series_overview *tally_overview_find(const tally_overview *seen, const char *name);

/* Add members to an open object: the run's path, status, steps, events and notes; a series' name
 * and summary. */
void tally_json_add_run(tally_json *document, const char *path, const tally_run_info *info,
                        const tally_overview *seen);
void tally_json_add_series(tally_json *document, const tally_series_overview *series);

#endif
