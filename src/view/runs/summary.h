/* A series in a few numbers: its count, and its last and best points. */
#ifndef TALLY_VIEW_RUNS_SUMMARY_H
#define TALLY_VIEW_RUNS_SUMMARY_H

#include "view/text/json.h"

typedef struct tally_value_at {
    int64_t step;
    tally_value value;
} tally_value_at;

/* All zeros has no points. */
typedef struct tally_series_summary {
    int64_t count, nonfinite_count;
    tally_value_at last;
    tally_value_at least, greatest; /* The first of equals. NaN only if every value is. */
    double low, high;               /* Their values, which settle most comparisons at once. */
} tally_series_summary;

/* For a value that is not strictly between the extremes so far. */
void tally_summarize_unusual(tally_series_summary *summary, int64_t step, const tally_value *value);

static inline void tally_summarize(tally_series_summary *summary, int64_t step,
                                   const tally_value *value) {
    double number = tally_to_double(*value);
    summary->last = (tally_value_at){step, *value};
    if (!(number > summary->low && number < summary->high))
        tally_summarize_unusual(summary, step, value);
    summary->count++;
}

void tally_join_summaries(tally_series_summary *summary, const tally_series_summary *later);

void tally_json_add_value_at(tally_json *document, const char *key, tally_value_at point);
/* Adds the members count, last, min, max and nonfinite to an open object. */
void tally_json_add_summary(tally_json *document, const tally_series_summary *summary);

#endif
