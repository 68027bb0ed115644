/* For calls that must fail on all ranks if they fail on one: each rank's tail starts with the
 * outcome of its own part. */
#ifndef TALLY_RUN_AGREEMENT_H
#define TALLY_RUN_AGREEMENT_H

#include "exchange/gather.h"

/* Starts `out` afresh. `error` is read only on failure. Returns whether the status is TALLY_OK. */
bool tally_put_outcome(tally_buffer *out, tally_status status, const tally_error *error);

/* Takes the outcomes off the gathered tails. A rank that failed gets its own error back, and the
 * others get `status` and the lowest such rank's message. */
tally_status tally_take_outcomes(tally_gather *gather, const char *action, tally_status status,
                                 tally_error *error);

/* TALLY_SYNC, quoting two of them, unless what is left of the tails is the same text. */
tally_status tally_check_same_text(const tally_gather *gather, const char *verb,
                                   tally_error *error);

#endif
