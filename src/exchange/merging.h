/* How the reducer's frames become one on the tree.
 *
 * One walk is enough while no rank has a new metric, and the ranks that close windows are all at
 * the same place. Otherwise the first walk only tells all ranks the new metrics and the lowest
 * request, and a second combines the sections. */
#ifndef TALLY_EXCHANGE_MERGING_H
#define TALLY_EXCHANGE_MERGING_H

#include "exchange/inbox.h"
#include "exchange/scope.h"

/* The context of tally_frame_merger. The caller fills the first three, and zeros the rest. */
typedef struct tally_merging {
    tally_scope *scopes; /* Their catalogs lend their combined windows, and take new metrics. */
    unsigned scope_count;
    bool is_writer;

    bool is_second_walk;
    tally_call call; /* This rank's request. */
    uint64_t place;
    bool is_waiting; /* The latest exchange was another rank's, as the next is likely to be. */

    tally_inbox inbox;
    tally_section section;
    tally_buffer part;
} tally_merging;

extern const tally_merger tally_frame_merger;

void tally_merging_free(tally_merging *merging);

#endif
