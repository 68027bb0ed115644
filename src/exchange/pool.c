/* Merges bare windows over ranks, by key.
 *
 * A frame is a position and then offers. An offer is the number of its key plus 1, or 0 and then
 * the key and its reducer; then a byte that says whether an encoded window follows. All ranks read
 * the same frames in the same order, so they number the keys alike. */
#include "steptally/private/pool.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "base/names.h"
#include "exchange/gather.h"
#include "reduce/window.h"

typedef struct slot {
    tally_reducer reducer;
    bool is_offered; /* In the latest exchange. */
    tally_window window;
} slot;

struct tally_pool {
    tally_gather gather;
    tally_buffer frame;
    tally_names keys;
    slot *slots; /* By the number of the key. */
    size_t slot_capacity;
    uint32_t *offered; /* Numbers of keys. */
    size_t offered_count, offered_capacity;
};

tally_status tally_pool_open(const tally_transport *transport, tally_pool **pool,
                             tally_error *error) {
    tally_pool *made = *pool = calloc(1, sizeof *made);
    if (!made) {
        if (transport && transport->release)
            transport->release(transport->self);
        return tally_fail_memory(error);
    }
    tally_status status = tally_gather_init(&made->gather, transport, error);
    if (status != TALLY_OK) {
        tally_pool_free(made);
        *pool = NULL;
    }
    return status;
}

void tally_pool_free(tally_pool *pool) {
    if (!pool)
        return;
    tally_gather_disconnect(&pool->gather);
    tally_gather_free(&pool->gather);
    tally_buffer_free(&pool->frame);
    for (size_t i = 0; i < pool->keys.count; i++)
        tally_window_free(&pool->slots[i].window);
    tally_names_free(&pool->keys);
    free(pool->slots);
    free(pool->offered);
    free(pool);
}

/* ---- Offering ---- */

void tally_pool_begin(tally_pool *pool, const tally_position *position) {
    tally_buffer_clear(&pool->frame);
    for (size_t i = 0; i < TALLY_POSITION_PARTS; i++)
        tally_put_signed(&pool->frame, position->parts[i]);
}

void tally_pool_offer(tally_pool *pool, const char *key, tally_reducer reducer,
                      const tally_window *window) {
    size_t length = strlen(key);
    uint32_t number = tally_names_find(&pool->keys, key, length);
    tally_put_varint(&pool->frame, number == TALLY_NO_NAME ? 0 : (uint64_t)number + 1);
    if (number == TALLY_NO_NAME) {
        tally_put_sized(&pool->frame, key, length);
        tally_put_varint(&pool->frame, reducer);
    }
    bool has_window = window && !tally_window_is_empty(window);
    tally_put_u8(&pool->frame, has_window);
    if (has_window)
        tally_window_encode(window, &pool->frame);
}

void tally_pool_offer_value(tally_pool *pool, const char *key, tally_reducer reducer,
                            tally_value value) {
    tally_window window; /* It needs no memory for one value. */
    tally_window_init(&window, reducer);
    pool->frame.failed |= !tally_window_add(&window, value, tally_int(1));
    tally_pool_offer(pool, key, reducer, &window);
}

/* ---- Merging ---- */

static tally_position get_position(tally_cursor *in) {
    tally_position position;
    for (size_t i = 0; i < TALLY_POSITION_PARTS; i++)
        position.parts[i] = tally_get_signed(in);
    return position;
}

static bool is_before(const tally_position *a, const tally_position *b) {
    for (size_t i = 0; i < TALLY_POSITION_PARTS; i++)
        if (a->parts[i] != b->parts[i])
            return a->parts[i] < b->parts[i];
    return false;
}

static bool is_plain_reducer(uint64_t reducer) {
    return reducer && reducer <= TALLY_LAST && !(reducer & (reducer - 1));
}

static tally_status take_new_key(tally_pool *pool, tally_cursor *in, uint64_t *number) {
    tally_cursor key = tally_get_sized(in);
    size_t length = tally_cursor_left(&key), known = pool->keys.count;
    uint64_t reducer = tally_get_varint(in);
    if (in->failed || !length || memchr(key.at, 0, length) || !is_plain_reducer(reducer))
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(pool->slots, pool->slot_capacity, known + 1) ||
        !TALLY_RESERVE(pool->offered, pool->offered_capacity, known + 1) ||
        (*number = tally_names_add(&pool->keys, (const char *)key.at, length)) == TALLY_NO_NAME)
        return TALLY_NO_MEMORY;
    slot *found = &pool->slots[*number];
    if (*number == known) {
        *found = (slot){.reducer = (tally_reducer)reducer};
        tally_window_init(&found->window, found->reducer);
    }
    return found->reducer == reducer ? TALLY_OK : TALLY_FORMAT;
}

static tally_status take_offer(tally_pool *pool, tally_cursor *in) {
    uint64_t number = tally_get_varint(in);
    if (number > pool->keys.count)
        return TALLY_FORMAT;
    if (number)
        number--;
    else
        TALLY_TRY(take_new_key(pool, in, &number));

    slot *target = &pool->slots[number];
    if (!target->is_offered) {
        target->is_offered = true;
        tally_window_clear(&target->window);
        pool->offered[pool->offered_count++] = (uint32_t)number;
    }
    if (tally_get_u8(in))
        return tally_window_merge(&target->window, in);
    return in->failed ? TALLY_FORMAT : TALLY_OK;
}

static tally_status find_lowest(const tally_gather *gather, tally_position *lowest,
                                tally_error *error) {
    for (int rank = 0; rank < gather->transport.world_size; rank++) {
        tally_cursor in = gather->frames[rank].body;
        tally_position position = get_position(&in);
        if (in.failed || gather->frames[rank].call != TALLY_CALL_COLLECTIVE)
            return tally_fail_frame(error, rank);
        if (rank == 0 || is_before(&position, lowest))
            *lowest = position;
    }
    return TALLY_OK;
}

tally_status tally_pool_exchange(tally_pool *pool, tally_position *lowest, tally_error *error) {
    while (pool->offered_count)
        pool->slots[pool->offered[--pool->offered_count]].is_offered = false;
    tally_frame mine = {TALLY_CALL_COLLECTIVE, tally_cursor_of(&pool->frame),
                        tally_cursor_over(NULL, 0)};
    TALLY_TRY(tally_gather_frames(&pool->gather, &mine, error));
    TALLY_TRY(find_lowest(&pool->gather, lowest, error));

    for (int rank = 0; rank < pool->gather.transport.world_size; rank++) {
        tally_cursor in = pool->gather.frames[rank].body;
        tally_position position = get_position(&in);
        while (!is_before(lowest, &position) && tally_cursor_left(&in)) {
            tally_status status = take_offer(pool, &in);
            if (status == TALLY_NO_MEMORY)
                return tally_fail_memory(error);
            if (status != TALLY_OK)
                return tally_fail_frame(error, rank);
        }
    }
    return TALLY_OK;
}

bool tally_pool_result(tally_pool *pool, size_t index, tally_pooled *result) {
    if (index >= pool->offered_count)
        return false;
    slot *found = &pool->slots[pool->offered[index]];
    result->key = pool->keys.texts[pool->offered[index]];
    result->has_value = tally_window_read(&found->window, found->reducer, &result->value);
    return true;
}
