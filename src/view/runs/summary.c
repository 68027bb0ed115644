#include "view/runs/summary.h"

#include <math.h>

#include "view/text/phrases.h"

static void widen(tally_series_summary *summary, const tally_value_at *point) {
    double number = tally_to_double(point->value);
    if (!summary->count || isnan(summary->low)) {
        summary->least = summary->greatest = *point;
        summary->low = summary->high = number;
    } else if (number <= summary->low &&
               tally_compare_values(point->value, summary->least.value) < 0) {
        summary->least = *point;
        summary->low = number;
    } else if (number >= summary->high &&
               tally_compare_values(point->value, summary->greatest.value) > 0) {
        summary->greatest = *point;
        summary->high = number;
    }
}

void tally_summarize_unusual(tally_series_summary *summary, int64_t step,
                             const tally_value *value) {
    summary->nonfinite_count += !isfinite(tally_to_double(*value));
    widen(summary, &(tally_value_at){step, *value});
}

void tally_join_summaries(tally_series_summary *summary, const tally_series_summary *later) {
    if (!later->count)
        return;
    widen(summary, &later->least);
    summary->count += later->count;
    widen(summary, &later->greatest);
    summary->nonfinite_count += later->nonfinite_count;
    summary->last = later->last;
}

void tally_json_add_value_at(tally_json *document, const char *key, tally_value_at point) {
    tally_json_open(document, key, '{');
    tally_json_int(document, "step", point.step);
    tally_json_value(document, "value", point.value);
    tally_json_close(document, '}');
}

void tally_json_add_summary(tally_json *document, const tally_series_summary *summary) {
    tally_json_int(document, "count", summary->count);
    tally_json_add_value_at(document, "last", summary->last);
    tally_json_add_value_at(document, "min", summary->least);
    tally_json_add_value_at(document, "max", summary->greatest);
    tally_json_int(document, "nonfinite", summary->nonfinite_count);
}
