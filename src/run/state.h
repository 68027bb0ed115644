/* A saved state, taken apart. docs/format.md gives the layout. */
#ifndef TALLY_RUN_STATE_H
#define TALLY_RUN_STATE_H

#include "run/run.h"

typedef struct tally_state {
    char run_id[TALLY_RUN_ID_SIZE];
    int64_t place; /* The sequence number of the first row after it. */
    tally_counters counters;
    tally_cursor totals;
    int rank_count;
    tally_cursor snapshots; /* One a rank, each sized. */
    tally_buffer bytes;     /* Owned. The cursors point into it. */
} tally_state;

/* The caller frees `state->bytes`, also on failure. The snapshots' insides are not checked. */
tally_status tally_state_parse(const char *text, tally_state *state, tally_error *error);

#endif
