/* The norm of a vector, from the norms of its shards. */
#ifndef TALLY_REDUCE_NORM_H
#define TALLY_REDUCE_NORM_H

#include "reduce/ids.h"
#include "reduce/summary.h"

/* Adds to a summary on the stack, with weight 1, the whole norm of each id. It sorts the samples.
 */
void tally_add_whole_norms(tally_summary *summary, tally_ids *shards, double order);

#endif
