#include "exchange/nonfinite.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"

void tally_describe_nonfinite(const char *name, tally_met met, int64_t step, int rank,
                              tally_nonfinite_event *told) {
    char where[sizeof " on rank 2147483647"] = "";
    if (rank >= 0)
        snprintf(where, sizeof where, " on rank %d", rank);
    snprintf(told->message, sizeof told->message, "\"%.*s\" was %s at step %" PRId64 "%s",
             TALLY_MAX_SERIES_BYTES, name, met == TALLY_MET_NAN ? "NaN" : "infinite", step, where);
    told->event = (tally_event){sizeof told->event, "nonfinite", step, tally_wall_time(),
                                told->message,      name,        rank};
}

bool tally_tell_sighting(tally_job_reducer *reducer, tally_scope *scope, tally_sighting sighting,
                         int64_t step, tally_nonfinite_event *told) {
    const tally_shared_metric *metric = &scope->catalog.metrics[sighting.metric];
    tally_nonfinite policy = metric->options.nonfinite;
    tally_describe_nonfinite(metric->name, sighting.met, step, sighting.rank, told);
    const char *after_name = told->message + 1 + strlen(metric->name);
    if (policy == TALLY_NONFINITE_RAISE && reducer->nonfinite.status == TALLY_OK)
        tally_set_error(&reducer->nonfinite, TALLY_NONFINITE, 0, "\"%.200s%s", metric->name,
                        after_name);
    bool is_first = tally_scope_tell_once(scope, metric->name);
    if (is_first && !metric->label)
        tally_warn(reducer->caller.warnings, "\"%.200s%s%s", metric->name, after_name,
                   policy == TALLY_NONFINITE_SKIP ? ", and was skipped" : "");
    return is_first;
}
