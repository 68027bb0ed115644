#include "exchange/gather.h"

#include <limits.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/structs.h"

static tally_status check_transport(const tally_transport *transport, tally_error *error) {
    if (!transport->name || !transport->all_gather || transport->rank < 0 ||
        transport->rank >= transport->world_size)
        return tally_fail(error, TALLY_INVALID,
                          "a transport needs a name, an all_gather, and a rank below its world "
                          "size; this one has rank %d of %d",
                          transport->rank, transport->world_size);
    if ((transport->start_all_gather || transport->start_swap) && !transport->finish)
        return tally_fail(error, TALLY_INVALID,
                          "a transport with start_all_gather or start_swap needs a finish too");
    return TALLY_OK;
}

tally_status tally_gather_init(tally_gather *gather, const tally_transport *transport,
                               tally_error *error) {
    *gather =
        (tally_gather){.transport = {.size = sizeof *transport, .name = "serial", .world_size = 1}};
    tally_transport *own = &gather->transport;
    tally_status status = TALLY_OK;
    if (transport) {
        if (!TALLY_IS_SIZED(transport))
            return tally_fail(error, TALLY_INVALID, "set the transport's size to its sizeof");
        TALLY_COPY_FIELDS(own, transport);
        status = check_transport(own, error);
    }
    if (status == TALLY_OK) {
        bool has_tree = own->start_swap && tally_tree_pays(own->world_size);
        size_t frame_count = has_tree ? 1 : (size_t)own->world_size;
        if (!TALLY_RESERVE(gather->frames, gather->frame_capacity, frame_count) ||
            (has_tree && !tally_tree_init(&gather->tree, own)))
            status = tally_fail_memory(error);
    }
    if (status != TALLY_OK)
        tally_gather_disconnect(gather);
    return status;
}

void tally_gather_disconnect(tally_gather *gather) {
    tally_transport *transport = &gather->transport;
    void (*release)(void *) = transport->release;
    transport->release = NULL;
    transport->all_gather = NULL;
    transport->name = "";
    if (release)
        release(transport->self);
}

void tally_gather_free(tally_gather *gather) {
    free(gather->frames);
    free(gather->first_ranks);
    gather->frames = NULL;
    gather->first_ranks = NULL;
    tally_blocks_free(&gather->blocks);
    tally_tree_free(&gather->tree);
}

tally_frame *tally_frame_of(const tally_gather *gather, int rank) {
    if (gather->frame_count == gather->transport.world_size)
        return &gather->frames[rank];
    int low = 0;
    for (int high = gather->frame_count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        *(gather->first_ranks[middle] <= rank ? &low : &high) = middle;
    }
    return &gather->frames[low];
}

/* ---- Frames that cannot be merged go along the tree as a list, in which equal neighbours share
 * an item: a varint for how many ranks it stands for, the sized body and the sized tail. ---- */

typedef struct item {
    uint64_t rank_count;
    tally_cursor body, tail;
} item;

static void put_item(tally_buffer *out, const item *one) {
    tally_put_varint(out, one->rank_count);
    tally_put_sized(out, one->body.at, tally_cursor_left(&one->body));
    tally_put_sized(out, one->tail.at, tally_cursor_left(&one->tail));
}

/* Takes its ranks off `*ranks_left`. False for nonsense. */
static bool get_item(tally_cursor *in, int *ranks_left, item *one) {
    one->rank_count = tally_get_varint(in);
    one->body = tally_get_sized(in);
    one->tail = tally_get_sized(in);
    if (in->failed || !one->rank_count || one->rank_count > (uint64_t)*ranks_left)
        return false;
    *ranks_left -= (int)one->rank_count;
    return true;
}

static bool are_equal(const tally_cursor *a, const tally_cursor *b) {
    size_t length = tally_cursor_left(a);
    return length == tally_cursor_left(b) && memcmp(a->at, b->at, length) == 0;
}

static tally_status join_lists(void *context, tally_pair *pair, tally_error *error) {
    (void)context;
    item last = {0}, next;
    for (int side = 0; side < 2; side++) {
        for (int left = pair->spans[side].count; left; last = next) {
            if (!get_item(&pair->frames[side].body, &left, &next))
                return tally_fail_frame(error, pair->spans[side].first);
            if (!last.rank_count)
                continue;
            if (are_equal(&last.body, &next.body) && are_equal(&last.tail, &next.tail))
                next.rank_count += last.rank_count;
            else
                put_item(pair->body, &last);
        }
    }
    put_item(pair->body, &last);
    return TALLY_OK;
}

static tally_status add_frame(tally_gather *gather, int first_rank, tally_frame frame,
                              tally_error *error) {
    size_t count = (size_t)gather->frame_count + 1;
    if (!TALLY_RESERVE(gather->frames, gather->frame_capacity, count) ||
        !TALLY_RESERVE(gather->first_ranks, gather->first_rank_capacity, count))
        return tally_fail_memory(error);
    gather->first_ranks[gather->frame_count] = first_rank;
    gather->frames[gather->frame_count++] = frame;
    return TALLY_OK;
}

static tally_status unpack_list(tally_gather *gather, tally_frame list, tally_error *error) {
    for (int left = gather->transport.world_size; left;) {
        int first_rank = gather->transport.world_size - left;
        item one;
        if (!get_item(&list.body, &left, &one))
            return tally_fail_frame(error, first_rank);
        TALLY_TRY(
            add_frame(gather, first_rank, (tally_frame){list.call, one.body, one.tail}, error));
    }
    return TALLY_OK;
}

/* ---- With an all-gather ---- */

static tally_status start_all_gather(tally_gather *gather, bool is_split, tally_error *error) {
    gather->stage = TALLY_GATHERING;
    gather->is_merged = false;
    gather->frame_count = gather->transport.world_size;
    if (!TALLY_RESERVE(gather->frames, gather->frame_capacity, (size_t)gather->frame_count))
        return tally_fail_memory(error);
    tally_move move = {&gather->transport, TALLY_ALL_RANKS, is_split,
                       &gather->sizing,    gather->mine,    gather->frames};
    return tally_blocks_start(&gather->blocks, &move, error);
}

static void end_all_gather(tally_gather *gather) {
    gather->stage = TALLY_GATHERED;
    gather->lowest = gather->blocks.lowest;
    gather->callers.calls = 0;
    for (int rank = 0; rank < gather->frame_count; rank++)
        tally_add_caller(&gather->callers, gather->frames[rank].call, rank);
}

/* ---- Along the tree ---- */

static tally_status start_walk(tally_gather *gather, tally_frame *first, tally_error *error) {
    tally_tree *tree = &gather->tree;
    const tally_frame *mine = &gather->mine;
    gather->stage = first ? TALLY_SECOND_WALK : TALLY_FIRST_WALK;
    tree->merge = gather->is_merged ? gather->merger->merge : join_lists;
    tree->context = gather->merger_context;
    /* It writes to other buffers than `first` lies in. */
    tally_buffer *body = tally_tree_begin(tree, gather->transport.rank, mine->call);
    tally_cursor tail = tally_cursor_over(NULL, 0);
    if (mine->body.failed || mine->tail.failed)
        body->failed = true;
    else if (tally_cursor_left(&mine->body) + tally_cursor_left(&mine->tail) > tree->most_bytes)
        tally_tree_give_up(tree);
    else if (gather->is_merged)
        TALLY_TRY(gather->merger->pack(gather->merger_context, mine, first, body, &tail, error));
    else
        put_item(body, &(item){1, mine->body, mine->tail});
    return tally_tree_start(tree, &gather->blocks, &gather->transport, tail, error);
}

/* What must follow a walk is left to the finish, where all ranks are at the same point. */
static tally_status end_walk(tally_gather *gather, bool may_wait, tally_error *error) {
    gather->callers = gather->tree.callers;
    TALLY_TRY(tally_check_calls(gather, TALLY_CALL_CLOSE, error));
    if (gather->tree.outcome == TALLY_TOO_LONG) /* The limit is on each rank's own frame. */
        return may_wait ? start_all_gather(gather, false, error) : TALLY_OK;
    tally_frame merged = tally_tree_result(&gather->tree);
    if (gather->is_merged && !gather->merger->unpack(gather->merger_context, &merged)) {
        if (gather->stage == TALLY_SECOND_WALK)
            return tally_fail_frame(error, gather->blocks.move.peer);
        return may_wait ? start_walk(gather, &merged, error) : TALLY_OK;
    }
    gather->stage = TALLY_GATHERED;
    gather->lowest = merged.call;
    gather->frame_count = 0;
    return gather->is_merged ? add_frame(gather, 0, merged, error)
                             : unpack_list(gather, merged, error);
}

/* ---- Either way ---- */

static tally_status check_connected(const tally_gather *gather, tally_error *error) {
    if (!gather->transport.all_gather)
        return tally_fail(error, TALLY_CLOSED, "the connection to the other ranks is closed");
    return TALLY_OK;
}

static tally_status go_on(tally_gather *gather, bool may_wait, tally_error *error) {
    TALLY_TRY(check_connected(gather, error));
    do {
        if (gather->stage == TALLY_GATHERING) {
            TALLY_TRY(tally_blocks_go_on(&gather->blocks, may_wait, error));
            if (gather->blocks.stage == TALLY_MOVED)
                end_all_gather(gather);
        } else {
            TALLY_TRY(tally_tree_go_on(&gather->tree, &gather->blocks, may_wait, error));
            if (!tally_tree_is_walking(&gather->tree))
                TALLY_TRY(end_walk(gather, may_wait, error));
        }
    } while (may_wait && gather->stage != TALLY_GATHERED);
    return TALLY_OK;
}

static tally_status gather_alone(tally_gather *gather, const tally_frame *mine,
                                 tally_error *error) {
    gather->frames[0] = *mine;
    gather->frame_count = 1;
    gather->lowest = mine->call;
    return mine->body.failed || mine->tail.failed ? tally_fail_memory(error) : TALLY_OK;
}

enum { MERGES = 1, RETURNS_EARLY = 2 };

static tally_status start(tally_gather *gather, const tally_frame *mine, unsigned how,
                          tally_error *error) {
    tally_error unused;
    error = error ? error : &unused;
    TALLY_TRY(check_connected(gather, error));
    gather->mine = *mine;
    bool has_tree = gather->tree.sizings;
    gather->is_merged = has_tree && how & MERGES && gather->merger;
    gather->blocks.waited = 0;
    bool returns_early = how & RETURNS_EARLY && (has_tree || gather->transport.start_all_gather);
    TALLY_TRY(has_tree ? start_walk(gather, NULL, error)
                       : start_all_gather(gather, returns_early, error));
    return returns_early ? TALLY_OK : go_on(gather, true, error);
}

tally_status tally_gather_frames(tally_gather *gather, const tally_frame *mine,
                                 tally_error *error) {
    return gather->transport.world_size == 1 ? gather_alone(gather, mine, error)
                                             : start(gather, mine, MERGES, error);
}

tally_status tally_gather_start(tally_gather *gather, const tally_frame *mine, tally_error *error) {
    return gather->transport.world_size == 1 ? gather_alone(gather, mine, error)
                                             : start(gather, mine, MERGES | RETURNS_EARLY, error);
}

bool tally_gather_overlaps(const tally_gather *gather) {
    const tally_transport *transport = &gather->transport;
    return transport->world_size > 1 && transport->is_done &&
           (gather->tree.sizings || transport->start_all_gather);
}

tally_status tally_gather_advance(tally_gather *gather, bool *is_ready, tally_error *error) {
    tally_error unused;
    if (gather->stage != TALLY_GATHERED)
        TALLY_TRY(go_on(gather, false, error ? error : &unused));
    *is_ready = gather->stage == TALLY_GATHERED;
    return TALLY_OK;
}

tally_status tally_gather_finish(tally_gather *gather, tally_error *error) {
    tally_error unused;
    return gather->stage == TALLY_GATHERED ? TALLY_OK
                                           : go_on(gather, true, error ? error : &unused);
}

tally_status tally_check_calls(const tally_gather *gather, tally_call highest_uneven,
                               tally_error *error) {
    static const char *const names[] = {"commit", "flush",           "end_epoch", "close",
                                        "Run",    "load_state_dict", "rewind",    "a collective"};
    const tally_callers *callers = &gather->callers;
    if (tally_calls_agree(callers, highest_uneven))
        return TALLY_OK;
    tally_call first = 0, other = 0;
    int other_rank = INT_MAX;
    for (tally_call call = 0; call <= TALLY_CALL_COLLECTIVE; call++)
        if (callers->calls >> call & 1 && !callers->ranks[call])
            first = call;
    for (tally_call call = 0; call <= TALLY_CALL_COLLECTIVE; call++)
        if (callers->calls >> call & 1 && call != first && callers->ranks[call] < other_rank &&
            (call > highest_uneven || first > highest_uneven))
            other_rank = callers->ranks[other = call];
    return tally_fail(error, TALLY_SYNC,
                      "rank 0 called %s while rank %d called %s; all ranks must call Run, "
                      "load_state_dict and rewind together",
                      names[first], other_rank, names[other]);
}

tally_status tally_gather_messages(tally_gather *gather, tally_call call,
                                   const tally_buffer *message, tally_error *error) {
    tally_frame frame = {call, tally_cursor_over(NULL, 0), tally_cursor_of(message)};
    TALLY_TRY(gather->transport.world_size == 1 ? gather_alone(gather, &frame, error)
                                                : start(gather, &frame, 0, error));
    return tally_check_calls(gather, TALLY_CALL_COMMIT, error);
}
