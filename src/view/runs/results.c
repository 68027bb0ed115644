#include "view/runs/results.h"

#include <stdlib.h>

#include "base/array.h"
#include "history/reader.h"

bool tally_keeps_none(const void *context, const char *name) {
    (void)context, (void)name;
    return false;
}

static bool add_series(tally_run_results *results, size_t *capacity, const char *name,
                       const tally_series_summary *summary) {
    uint32_t number = tally_names_add(&results->names, name, strlen(name));
    if (number == TALLY_NO_NAME ||
        !TALLY_RESERVE(results->summaries, *capacity, results->names.count))
        return false;
    results->summaries[number] = *summary;
    return true;
}

tally_status tally_results_read(tally_reader *reader, tally_choice choice, bool with_best,
                                tally_run_results *results, tally_error *error) {
    size_t capacity = 0;
    bool fits = true;
    if (with_best) {
        tally_overview *seen;
        TALLY_TRY(
            tally_overview_read(reader, (tally_overview_options){.choice = choice}, &seen, error));
        results->has_rows = seen->extent.row_count > 0;
        results->step = seen->extent.last_step;
        for (size_t index = 0; fits && index < seen->series_count; index++)
            fits = add_series(results, &capacity, seen->series[index].name,
                              &seen->series[index].summary);
        tally_overview_free(seen);
    } else {
        const tally_row *latest;
        reader->findings.wants_no_points = choice.keeps == tally_keeps_none;
        TALLY_TRY(tally_reader_summarize(reader, &latest, error));
        results->has_rows = latest != NULL;
        results->step = latest ? latest->step : 0;
        for (size_t index = 0; fits && latest && index < latest->count; index++) {
            const tally_point *point = &latest->points[index];
            if (tally_is_kept(choice, point->name))
                fits = add_series(results, &capacity, point->name,
                                  &(tally_series_summary){.last.value = point->value});
        }
    }
    if (fits)
        return TALLY_OK;
    tally_results_free(results);
    return tally_fail_memory(error);
}

void tally_results_free(tally_run_results *results) {
    tally_names_free(&results->names);
    free(results->summaries);
    *results = (tally_run_results){0};
}
