/* The part of a saved state that holds one rank's commits under way: those that a run with a lag
 * had made on several ranks, and that were no rows yet.
 *
 * Only a state with such commits has version 2. Its place and counters are then those after
 * these commits, and these fields come before the crc of state.h:
 *
 *   2 varint       the rank, and the number of its commits
 *   32, 4 signed   the run id, the place and the counters before them
 *   pieces         each starts with a u8. 0 and 1: a varint length and bytes, of the sections that
 *                  travel and of those that stay on the rank. 2: a metric, as in
 *                  exchange/snapshot.h. 3, 4 and 5: the start of an entry with a window, a NaN
 *                  or an infinity, and a varint that counts among those metrics from 0
 *
 * The pieces join into a section for each commit, as exchange/frame.h gives it.
 * tests/golden/state-2.json has a state for each of two ranks. */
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
