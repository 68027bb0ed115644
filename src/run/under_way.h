/* The part of a saved state that holds one rank's commits under way: those that a run with a lag
 * had made on several ranks, and that were no rows yet. docs/format.md gives the layout. */
#ifndef TALLY_RUN_UNDER_WAY_H
#define TALLY_RUN_UNDER_WAY_H

#include "run/run.h"

typedef struct tally_under_way {
    int rank;
    int64_t commit_count;  /* 0 if the state has none. */
    tally_state_head head; /* Where the run stood before them. */
    tally_cursor pieces;
} tally_under_way;

/* Writes the run's state as tally_write_state does, with any commits under way. */
bool tally_run_write_state(tally_run *run, tally_buffer *text);

/* Checks that the run could take them. */
tally_status tally_read_under_way(tally_run *run, const tally_saved_state *state,
                                  tally_under_way *commits, tally_error *error);

/* Adds them to the outbox. */
tally_status tally_take_under_way(tally_run *run, const tally_under_way *commits,
                                  tally_error *error);

#endif
