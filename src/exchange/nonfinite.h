/* Telling of a value that was not finite. */
#ifndef TALLY_EXCHANGE_NONFINITE_H
#define TALLY_EXCHANGE_NONFINITE_H

#include "exchange/reducer.h"

typedef struct tally_nonfinite_event {
    tally_event event;
    char message[TALLY_MAX_SERIES_BYTES + 96];
} tally_nonfinite_event;

/* The event borrows `name`. `rank` may be TALLY_NO_RANK. */
void tally_describe_nonfinite(const char *name, tally_met met, int64_t step, int rank,
                              tally_nonfinite_event *told);

/* Warns of a metric's first sighting, and then gives true and its event. A metric with a label gets
 * no warning, since only its adapter knows what users call it. One that raises sets the reducer's
 * `nonfinite`. */
bool tally_tell_sighting(tally_job_reducer *reducer, tally_scope *scope, tally_sighting sighting,
                         int64_t step, tally_nonfinite_event *told);

#endif
