/* A body that is swapped starts with this, and the merger's own bytes follow:
 *
 *     u8      a tally_walk_outcome; after TALLY_NOT_MERGED, only the error's message
 *     u8      a bit for each call that a rank of the span is in
 *     varint  for each bit, the lowest such rank, counted from the first of the span */
#include "exchange/tree.h"

#include <stdlib.h>

#include "base/limits.h"

/* Below this many ranks, one all-gather costs a gloo rank less processor time than the swaps. */
enum { FEWEST_RANKS = 32 };

bool tally_tree_pays(int world_size) {
    const char *forced = getenv("_STEPTALLY_TREE_FROM"); /* For tests and benchmarks. */
    return world_size > 1 && world_size >= (forced ? strtol(forced, NULL, 10) : FEWEST_RANKS);
}

/* ---- Who swaps with whom ---- */

typedef struct swap {
    int peer;
    enum { MERGE, GIVE, TAKE } kind; /* What comes of the peer's frame: GIVE ignores it. */
    tally_span theirs;
} swap;

static int level_count(int world_size) { return 31 - __builtin_clz((unsigned)world_size); }

/* The leaves of the tree are a power of two. The first so many stand for two ranks each. */
static int double_leaves(int world_size) { return world_size - (1 << level_count(world_size)); }

static int first_rank_of(int leaf, int world_size) {
    int doubles = double_leaves(world_size);
    return leaf + (leaf < doubles ? leaf : doubles);
}

static bool shares_leaf(int rank, int world_size) { return rank < 2 * double_leaves(world_size); }

static int count_swaps(int rank, int world_size) {
    if (!shares_leaf(rank, world_size))
        return level_count(world_size);
    return rank % 2 ? 2 : level_count(world_size) + 2;
}

static swap swap_at(int rank, int world_size, int index) {
    bool shares = shares_leaf(rank, world_size);
    if (shares && rank % 2)
        return (swap){rank - 1, index ? TAKE : GIVE, {0, world_size}};
    int level = index - shares;
    if (level < 0 || level == level_count(world_size))
        return (swap){rank + 1, level < 0 ? MERGE : GIVE, {rank + 1, 1}};
    int leaf = (shares ? rank / 2 : rank - double_leaves(world_size)) ^ 1 << level;
    int first_leaf = leaf >> level << level, first = first_rank_of(first_leaf, world_size);
    return (swap){first_rank_of(leaf, world_size),
                  MERGE,
                  {first, first_rank_of(first_leaf + (1 << level), world_size) - first}};
}

int tally_tree_peers(int rank, int world_size, int peers[TALLY_MOST_PEERS]) {
    int count = count_swaps(rank, world_size) - shares_leaf(rank, world_size);
    for (int i = 0; i < count; i++)
        peers[i] = swap_at(rank, world_size, i).peer;
    return count;
}

bool tally_tree_init(tally_tree *tree, const tally_transport *transport) {
    int count = count_swaps(transport->rank, transport->world_size);
    *tree = (tally_tree){.sizings = calloc((size_t)count, sizeof *tree->sizings),
                         .most_bytes = TALLY_MAX_FRAME_BYTES,
                         .swap = count,
                         .swap_count = count};
    return tree->sizings;
}

void tally_tree_free(tally_tree *tree) {
    free(tree->sizings);
    tree->sizings = NULL;
    for (int i = 0; i < 2; i++) {
        tally_buffer_free(&tree->bodies[i]);
        tally_buffer_free(&tree->tails[i]);
    }
}

/* ---- What is held ---- */

/* Starts the next frame to hold, in the buffers that the present one does not use. */
static tally_buffer *begin_frame(tally_tree *tree) {
    tree->turn ^= 1;
    tally_buffer *body = &tree->bodies[tree->turn], *tail = &tree->tails[tree->turn];
    tally_buffer_recycle(body, body->length);
    tally_buffer_recycle(tail, tail->length);
    tally_put_u8(body, (uint8_t)tree->outcome);
    if (tree->outcome == TALLY_NOT_MERGED)
        return body;
    tally_put_u8(body, (uint8_t)tree->callers.calls);
    for (unsigned left = tree->callers.calls; left; left &= left - 1)
        tally_put_varint(body,
                         (uint64_t)(tree->callers.ranks[__builtin_ctz(left)] - tree->span.first));
    return body;
}

void tally_tree_give_up(tally_tree *tree) {
    tree->outcome = TALLY_TOO_LONG;
    begin_frame(tree);
}

static void hold(tally_tree *tree, tally_cursor tail) {
    if (tree->outcome == TALLY_MERGED &&
        tree->bodies[tree->turn].length + tally_cursor_left(&tail) > tree->most_bytes) {
        tally_tree_give_up(tree);
        tail = tally_cursor_over(NULL, 0);
    }
    tally_call lowest = (tally_call)__builtin_ctz(tree->callers.calls);
    tree->held = (tally_frame){lowest, tally_cursor_of(&tree->bodies[tree->turn]), tail};
}

static void hold_failure(tally_tree *tree, int rank, const tally_error *failure) {
    if (tree->outcome == TALLY_NOT_MERGED)
        return;
    tree->outcome = TALLY_NOT_MERGED;
    tree->failure = *failure;
    if (failure->status == TALLY_NO_MEMORY)
        tally_put_format(begin_frame(tree), "rank %d is out of memory", rank);
    else
        tally_put_text(begin_frame(tree), failure->message);
    hold(tree, tally_cursor_over(NULL, 0));
}

/* Reads on from the outcome. False for nonsense. */
static bool get_callers(tally_frame *frame, tally_span span, tally_callers *callers) {
    *callers = (tally_callers){.calls = tally_get_u8(&frame->body)};
    bool has_first = false;
    for (unsigned left = callers->calls; left; left &= left - 1) {
        uint64_t further = tally_get_varint(&frame->body);
        if (further >= (uint64_t)span.count)
            return false;
        has_first |= !further;
        callers->ranks[__builtin_ctz(left)] = span.first + (int)further;
    }
    return has_first && !frame->body.failed && (int)frame->call == __builtin_ctz(callers->calls);
}

tally_frame tally_tree_result(const tally_tree *tree) {
    tally_frame frame = tree->held;
    tally_get_u8(&frame.body);
    get_callers(&frame, tree->span, &(tally_callers){0});
    return frame;
}

/* ---- Walking ---- */

static void join_callers(tally_callers *callers, const tally_callers *others) {
    for (unsigned left = others->calls; left; left &= left - 1) {
        int call = __builtin_ctz(left);
        if (!(callers->calls >> call & 1) || others->ranks[call] < callers->ranks[call])
            callers->ranks[call] = others->ranks[call];
    }
    callers->calls |= others->calls;
}

static tally_status absorb(tally_tree *tree, swap with, tally_error *error) {
    tally_frame *theirs = &tree->theirs;
    tally_callers callers;
    unsigned outcome = tally_get_u8(&theirs->body);
    if (outcome == TALLY_NOT_MERGED)
        return tally_fail(error, TALLY_SYNC, "%.*s", (int)tally_cursor_left(&theirs->body),
                          (const char *)theirs->body.at);
    if (outcome > TALLY_NOT_MERGED || !get_callers(theirs, with.theirs, &callers))
        return tally_fail_frame(error, with.peer);

    tally_pair pair;
    int own = with.theirs.first < tree->span.first;
    pair.frames[own] = tally_tree_result(tree), pair.frames[!own] = *theirs;
    pair.spans[own] = tree->span, pair.spans[!own] = with.theirs;
    tree->span = with.kind == TAKE
                     ? with.theirs
                     : (tally_span){pair.spans[0].first, pair.spans[0].count + pair.spans[1].count};
    join_callers(&tree->callers, &callers);
    if (outcome == TALLY_TOO_LONG)
        tree->outcome = TALLY_TOO_LONG;
    pair.body = begin_frame(tree);
    pair.tail = &tree->tails[tree->turn];
    if (with.kind == TAKE) {
        tally_put_bytes(pair.body, theirs->body.at, tally_cursor_left(&theirs->body));
        tally_put_bytes(pair.tail, theirs->tail.at, tally_cursor_left(&theirs->tail));
    } else if (tree->outcome == TALLY_MERGED &&
               tally_calls_agree(&tree->callers, TALLY_CALL_CLOSE)) {
        TALLY_TRY(tree->merge(tree->context, &pair, error));
    }
    if (pair.body->failed || pair.tail->failed)
        return tally_fail_memory(error);
    hold(tree, tally_cursor_of(pair.tail));
    return TALLY_OK;
}

static tally_status start_swap(tally_tree *tree, tally_blocks *blocks,
                               const tally_transport *transport, tally_error *error) {
    swap with = swap_at(transport->rank, transport->world_size, tree->swap);
    tally_move move = {transport,  with.peer,    true, &tree->sizings[tree->swap],
                       tree->held, &tree->theirs};
    if (with.kind == TAKE)
        move.mine.body = move.mine.tail = tally_cursor_over(NULL, 0);
    return tally_blocks_start(blocks, &move, error);
}

tally_buffer *tally_tree_begin(tally_tree *tree, int rank, tally_call call) {
    tree->span = (tally_span){rank, 1};
    tree->outcome = TALLY_MERGED;
    tree->callers.calls = 0;
    tally_add_caller(&tree->callers, call, rank);
    return begin_frame(tree);
}

tally_status tally_tree_start(tally_tree *tree, tally_blocks *blocks,
                              const tally_transport *transport, tally_cursor tail,
                              tally_error *error) {
    hold(tree, tail);
    tree->swap = 0;
    return start_swap(tree, blocks, transport, error);
}

tally_status tally_tree_go_on(tally_tree *tree, tally_blocks *blocks, bool may_wait,
                              tally_error *error) {
    const tally_transport *transport = blocks->move.transport;
    while (tally_tree_is_walking(tree)) {
        tally_status status = tally_blocks_go_on(blocks, may_wait, error);
        if (status == TALLY_OK ? blocks->stage != TALLY_MOVED : !blocks->is_refused)
            return status;
        swap with = swap_at(transport->rank, transport->world_size, tree->swap);
        /* Two ranks that share a leaf meet again last, unless they may now be out of step. */
        if (status != TALLY_OK && !tree->swap &&
            shares_leaf(transport->rank, transport->world_size))
            tree->swap_count--;
        if (status == TALLY_OK && with.kind != GIVE && tree->outcome != TALLY_NOT_MERGED)
            status = absorb(tree, with, error);
        if (status != TALLY_OK)
            hold_failure(tree, transport->rank, error);
        if (++tree->swap < tree->swap_count)
            TALLY_TRY(start_swap(tree, blocks, transport, error));
    }
    if (tree->outcome != TALLY_NOT_MERGED)
        return TALLY_OK;
    *error = tree->failure;
    return error->status;
}
