/* The writer's index of its rows, so that going back reads only the rows that it changes.
 *
 * The log is divided into blocks, which no cut crosses. The rows that are live at some time are a
 * chain of parts of blocks, and the chains of all times share their older parts, as a tree. */
#ifndef TALLY_RUNLOG_BRANCHES_H
#define TALLY_RUNLOG_BRANCHES_H

#include "runlog/replay.h"
#include "runlog/written.h"

/* How far the log has come in one opening's sequence numbers. */
typedef struct tally_reach {
    int64_t opening; /* What those numbers have above TALLY_OPENING_BITS. */
    int64_t place;
    tally_counters counters;
} tally_reach;

/* All zeros has read nothing. */
typedef struct tally_branches {
    struct tally_block *blocks; /* In the order of the file. */
    struct tally_part *parts;   /* Part 0 has no rows, and ends every chain. */
    tally_reach *reaches;
    size_t block_count, part_count, reach_count;
    size_t block_capacity, part_capacity, reach_capacity;
    tally_buffer standings; /* One for each part. */
    size_t tip;             /* The newest part of the rows that are live at `end`. */
    size_t cut_count;       /* Of the digest's cuts, those that have been applied. */
    uint64_t end;           /* Of what has been read. */
    /* Of all rows read, superseded ones too: the highest step, how often it rose, and whether it
     * ever rose by more than one. The first row counts as a rise. */
    int64_t top_step, rise_count;
    bool skips_steps;
} tally_branches;

void tally_branches_free(tally_branches *branches);

/* These two leave the digest fresh. After a failure it is stale, and the branches are to be freed.
 */

/* Takes in the rows and the digest's cuts that are new since the last call. */
tally_status tally_branches_catch_up(tally_branches *branches, tally_replay *replay,
                                     tally_written *log, tally_error *error);

typedef struct tally_cut_effect {
    bool changed;
    bool revives;
    int64_t least_step; /* Among the rows changed, like `first_epoch`. */
    int64_t first_epoch;
} tally_cut_effect;

/* After catching up. If the cut changes a row, it is applied, and must be the digest's next. */
tally_status tally_branches_cut(tally_branches *branches, tally_replay *replay, tally_written *log,
                                const tally_cut *cut, tally_cut_effect *effect, tally_error *error);

/* The reach of the opening that `place` belongs to, or else of the last one before it. */
tally_reach tally_branches_reach(const tally_branches *branches, int64_t place);

#endif
