/* The followers of one run: what a live run and tally_sync share. */
#ifndef TALLY_SINKS_SET_H
#define TALLY_SINKS_SET_H

#include "sinks/follower.h"
#include "sinks/sinks.h"

enum { TALLY_MAX_SINKS = 256 };

struct tally_sinks {
    tally_warnings *warnings; /* Borrowed. */
    size_t count;
    tally_follower *followers[];
};

/* Takes over the custom sinks, also on failure. */
tally_status tally_sinks_follow(const tally_sink_list *list, const tally_followed *run,
                                tally_sinks **made, tally_error *error);
void tally_sinks_free(tally_sinks *sinks);

#endif
