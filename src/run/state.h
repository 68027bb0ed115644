/* A saved state: a place in a run, with a reducer's open windows and totals, as text.
 *
 * The text is "steptally-state-1:" and then base64 (RFC 4648, padded) of these bytes, in the
 * terms of docs/format.md:
 *
 *   32                       the run id, as hexadecimal digits
 *   signed                   the place: the sequence number that the next row would have had
 *   3 signed                 the counters: the next step, the epoch, the step of the last commit
 *   varint length, entries   the totals that all ranks share
 *   varint                   the number of ranks
 *   varint length, entries   for each rank: its open windows and its own totals
 *   crc                      of all of the above
 *
 * exchange/snapshot.h specifies the entries, and under_way.h what version 2 adds. A version
 * above 2 is refused by name. In a part's state, the last eight digits of the run id are
 * replaced by the crc of the part's name, continued from their value. tests/golden/state-1.json
 * is an example. */
#ifndef TALLY_RUN_STATE_H
#define TALLY_RUN_STATE_H

#include "exchange/reducer.h"
#include "runlog/writer.h"

/* Where a run stands. */
typedef struct tally_state_head {
    char run_id[TALLY_RUN_ID_SIZE];
    int64_t sequence; /* Of the next row. Every row that is formed takes one, empty or not. */
    tally_counters counters;
} tally_state_head;

void tally_put_state_head(tally_buffer *out, const tally_state_head *head);
tally_state_head tally_get_state_head(tally_cursor *in);

/* Replaces `text`, which is failed if memory is short. Returns false if it lacks what the other
 * ranks have logged since the last flush. `under_way` is as in under_way.h, or NULL. */
bool tally_write_state(tally_job_reducer *reducer, const tally_state_head *head,
                       const tally_buffer *under_way, tally_buffer *text);

typedef struct tally_saved_state {
    tally_state_head head;
    tally_cursor totals;
    int rank_count;
    tally_cursor snapshots; /* One a rank, each sized. */
    tally_cursor under_way; /* Empty if there are no such commits. */
    tally_buffer bytes;     /* Owned. The cursors point into it. */
} tally_saved_state;

/* Takes the text apart, and checks that the reducer could take it. Every rank comes to the same
 * answer. The caller frees `state->bytes`, also on failure. */
tally_status tally_read_state(tally_job_reducer *reducer, const char *text,
                              tally_saved_state *state, tally_error *error);

/* Adds this rank's share of the windows and totals to the reducer's, at any world size. After a
 * failure, half of them are in. */
tally_status tally_apply_state(tally_job_reducer *reducer, const tally_saved_state *state,
                               tally_error *error);

#endif
