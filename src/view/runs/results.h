/* A run as a line of a table of runs: how far it came, and its series' last and best values. */
#ifndef TALLY_VIEW_RUNS_RESULTS_H
#define TALLY_VIEW_RUNS_RESULTS_H

#include "base/names.h"
#include "view/runs/overview.h"

typedef enum tally_result_kind {
    TALLY_RESULT_LAST,
    TALLY_RESULT_MIN,
    TALLY_RESULT_MAX,
    TALLY_RESULT_KINDS
} tally_result_kind;

/* What stands before a series' name in a column's title. */
static inline const char *tally_result_prefix(tally_result_kind kind) {
    return kind == TALLY_RESULT_MIN ? "min:" : kind == TALLY_RESULT_MAX ? "max:" : "";
}

static inline const tally_value_at *tally_result(const tally_series_summary *summary,
                                                 tally_result_kind kind) {
    return kind == TALLY_RESULT_MIN   ? &summary->least
           : kind == TALLY_RESULT_MAX ? &summary->greatest
                                      : &summary->last;
}

/* All zeros is empty. */
typedef struct tally_run_results {
    bool has_rows;
    int64_t step;
    tally_names names; /* Of the chosen series, which number their summaries. */
    tally_series_summary *summaries;
} tally_run_results;

/* As a choice's `keeps`, it spares the reading of files that could add nothing but series. */
bool tally_keeps_none(const void *context, const char *name);

/* Without `with_best` a summary has only its last value, and a run log is read from its end.
 * `results` is empty before, and after a failure. */
tally_status tally_results_read(tally_reader *reader, tally_choice choice, bool with_best,
                                tally_run_results *results, tally_error *error);
/* Leaves it empty. */
void tally_results_free(tally_run_results *results);

#endif
