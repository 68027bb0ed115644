/* Defining a metric for each element of a vector. */
#include <stdio.h>

#include "run/run.h"

tally_status tally_define_vector(tally_run *run, const char *name,
                                 const tally_metric_options *options, size_t count,
                                 tally_metric **metrics, tally_error *error) {
    if (!name || (count && !metrics))
        return tally_fail(error, TALLY_INVALID, "a vector needs a name, and room for its metrics");
    TALLY_TRY(tally_check_name("log", name, strnlen(name, TALLY_MAX_NAME_BYTES + 1), error));
    if (count > TALLY_MAX_VECTOR_LENGTH)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": it has %zu elements, and a vector has at most "
                          "%d; for their distribution, use tally_log_samples",
                          name, count, TALLY_MAX_VECTOR_LENGTH);
    size_t known_count = run->scope.table.all.count;
    for (size_t i = 0; i < count; i++) {
        tally_series_name element;
        snprintf(element.text, sizeof element.text, "%s/%zu", name, i);
        tally_status status = tally_define(run, element.text, options, &metrics[i], error);
        if (status == TALLY_OK)
            continue;
        while (i--)
            if (metrics[i]->number >= known_count)
                tally_undefine(metrics[i]);
        return status;
    }
    return TALLY_OK;
}
