/* Merges the ranks' frames into one that all of them get, by swaps between two ranks at a time.
 *
 * At each level a rank swaps with its counterpart in the neighbouring span of as many ranks, and
 * both merge the two frames, lower ranks first (recursive doubling). Where the world size is no
 * power of two, some of the first ranks pair up: the even one walks the tree for both.
 *
 * A rank connects only to the ranks that it swaps with, also to open, flush, load and rewind, and
 * all levels share one timeout. A swap starts only inside a call of the run, so a lag hides about
 * one level for each commit in between, and the commit that needs the results makes the rest.
 *
 * The world size from which it is used is where it took less processor time than the all-gather on
 * gloo, on one host. A real network may move that. */
#ifndef TALLY_EXCHANGE_TREE_H
#define TALLY_EXCHANGE_TREE_H

#include "exchange/blocks.h"

/* Some ranks in a row. */
typedef struct tally_span {
    int first, count;
} tally_span;

static inline bool tally_span_has(tally_span span, int rank) {
    return rank >= span.first && rank - span.first < span.count;
}

/* Which calls some ranks are in, and the lowest rank in each of these. */
typedef struct tally_callers {
    unsigned calls; /* A bit for each. */
    int ranks[TALLY_CALL_COLLECTIVE + 1];
} tally_callers;

/* Ranks must be added from the lowest up. */
static inline void tally_add_caller(tally_callers *callers, tally_call call, int rank) {
    if (!(callers->calls >> call & 1))
        callers->ranks[call] = rank;
    callers->calls |= 1U << call;
}

/* Whether the calls are all the same, or all `highest_uneven` or lower. */
static inline bool tally_calls_agree(const tally_callers *callers, tally_call highest_uneven) {
    return !(callers->calls & (callers->calls - 1)) || callers->calls < 2U << highest_uneven;
}

/* The frames of two neighbouring spans, the lower first, and where their merger is added. */
typedef struct tally_pair {
    tally_frame frames[2];
    tally_span spans[2];
    tally_buffer *body, *tail;
} tally_pair;

/* Must not depend on how the ranks are grouped. It need not check its two buffers. */
typedef tally_status (*tally_merge)(void *context, tally_pair *pair, tally_error *error);

enum { TALLY_MOST_PEERS = 32 };

typedef struct tally_tree {
    tally_sizing *sizings; /* One for each swap of a walk. NULL where there is no tree. */
    size_t most_bytes;     /* Of a merged frame. */

    tally_merge merge;
    void *context;
    int swap, swap_count; /* The one under way, and how many a walk has. */

    /* What this rank has merged so far. `held` is sent as it is, so it starts with the outcome and
     * the callers, and lies in the buffers of the number `turn`. */
    tally_frame held;
    tally_span span;
    tally_callers callers;
    enum tally_walk_outcome { TALLY_MERGED, TALLY_TOO_LONG, TALLY_NOT_MERGED } outcome;
    tally_error failure; /* With TALLY_NOT_MERGED. The walk goes on, to tell the other ranks. */
    tally_buffer bodies[2], tails[2];
    unsigned turn;
    tally_frame theirs;
} tally_tree;

/* Whether a job of this size uses the tree, if its transport can swap. */
bool tally_tree_pays(int world_size);

/* The ranks that `rank` swaps with, in order. Returns how many there are. */
int tally_tree_peers(int rank, int world_size, int peers[TALLY_MOST_PEERS]);

/* False if memory is short. */
bool tally_tree_init(tally_tree *tree, const tally_transport *transport);
void tally_tree_free(tally_tree *tree);

/* Gives the buffer to which the caller adds the body of this rank's frame, before the start. */
tally_buffer *tally_tree_begin(tally_tree *tree, int rank, tally_call call);

/* Instead of a body that would be too long: the walk will end with TALLY_TOO_LONG. */
void tally_tree_give_up(tally_tree *tree);

/* Starts a walk. The bytes of `tail` must stay until it is over. */
tally_status tally_tree_start(tally_tree *tree, tally_blocks *blocks,
                              const tally_transport *transport, tally_cursor tail,
                              tally_error *error);

/* Goes on to the end of the walk, or as far as it can without waiting. */
tally_status tally_tree_go_on(tally_tree *tree, tally_blocks *blocks, bool may_wait,
                              tally_error *error);

static inline bool tally_tree_is_walking(const tally_tree *tree) {
    return tree->swap < tree->swap_count;
}

/* After a walk with TALLY_MERGED. It is empty unless the calls agree up to TALLY_CALL_CLOSE. */
tally_frame tally_tree_result(const tally_tree *tree);

#endif
