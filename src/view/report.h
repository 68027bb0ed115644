/* A report: the page with its answers embedded, within a budget. web/data/report.js reads them.
 *
 *   {"title", "version", "x", "mean_over",
 *    "runs": [{"run", "findings", "values", "curves": [for each series of "values"]}],
 *    "settings", "groups": [[name, curves]],
 *    "attachments": [{"run", "name", "kind", "count", "contents": [for each one that is kept]}]}
 *
 * A member that is named after an answer holds that answer.
 *
 * Curves get 10 MB, shared equally by the runs, and are thinned to between 4,096 and 16 columns of
 * about five digits. So more than about 7,000 long curves make a larger file. Attachments get 10 MB
 * more, and 129 of each name in a run: the last, then the first, then others spread evenly. The
 * means of groups cannot be smoothed in a report. */
#ifndef TALLY_VIEW_REPORT_H
#define TALLY_VIEW_REPORT_H

#include "view/board/board.h"
#include "view/text/json.h"

/* Set the members up to `run_count`, and leave the rest zero. */
typedef struct tally_report {
    const char *title;     /* May be NULL. */
    const char *axis;      /* As the parameter `x` of `curves`. */
    const char *mean_over; /* A setting's key, or NULL. */
    tally_choice choice;
    size_t run_count;

    tally_board *board;
    tally_json document;
    tally_names series; /* Of the runs so far. */
    size_t curve_count;
} tally_report;

void tally_report_free(tally_report *report);

/* Reads one of the runs. `*run` lasts as long as the report, but may have lost its points. If it is
 * NULL after a failure, the report can go on without that run. */
tally_status tally_report_add(tally_report *report, const char *path, const char *name,
                              const tally_loaded_run **run, tally_error *error);

/* Adds the page to `out`, after the last run. */
tally_status tally_report_finish(tally_report *report, tally_buffer *out, tally_error *error);

#endif
