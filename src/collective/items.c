/* Gathering and broadcasting numbers, text and bytes. */
#include <stdio.h>

#include "base/limits.h"
#include "collective/group.h"

/* The rest of a frame is left for the purpose and the headers. */
enum { MAX_ITEM_BYTES = TALLY_MAX_FRAME_BYTES - (1 << 20) };

static bool is_number(tally_item_kind kind) {
    return kind == TALLY_ITEM_NUMBER || kind == TALLY_ITEM_BOOL;
}

static tally_status check_item(tally_group *group, const tally_item *item, tally_error *error) {
    if ((unsigned)item->kind > TALLY_ITEM_BYTES ||
        (is_number(item->kind) ? (unsigned)item->number.kind > TALLY_FLOAT
                               : item->length && !item->bytes))
        return tally_round_refuse(group, error, "the item is of no known kind, or has no bytes");
    if (!is_number(item->kind) && item->length > MAX_ITEM_BYTES)
        return tally_round_refuse(group, error,
                                  "%zu bytes are over the limit of %d for one value; send parts",
                                  item->length, MAX_ITEM_BYTES);
    return TALLY_OK;
}

static void put_item(tally_buffer *frame, const tally_item *item) {
    tally_put_u8(frame, (uint8_t)item->kind);
    if (is_number(item->kind)) {
        tally_put_number(frame, item->number);
    } else {
        tally_put_sized(frame, item->bytes, item->length);
        tally_put_u8(frame, 0);
    }
}

static tally_status get_item(tally_group *group, int rank, tally_item *item, tally_error *error) {
    tally_cursor *payload = &group->payloads[rank];
    uint8_t kind = tally_get_u8(payload);
    if (kind > TALLY_ITEM_BYTES)
        return tally_round_damaged(group, rank, error);
    *item = (tally_item){.kind = (tally_item_kind)kind};
    if (is_number(item->kind)) {
        item->number = tally_get_number(payload);
    } else {
        tally_cursor bytes = tally_get_sized(payload);
        item->bytes = bytes.at;
        item->length = tally_cursor_left(&bytes);
        if (tally_get_u8(payload) != 0)
            tally_cursor_fail(payload);
    }
    return payload->failed ? tally_round_damaged(group, rank, error) : TALLY_OK;
}

tally_status tally_all_gather(tally_group *group, const char *purpose, const tally_item *item,
                              const tally_item **items, tally_error *error) {
    TALLY_TRY(check_item(group, item, error));
    put_item(tally_round_begin(group, purpose ? purpose : "all_gather of a value"), item);
    TALLY_TRY(tally_round_finish(group, error));
    for (int rank = 0; rank < group->gather.transport.world_size; rank++)
        TALLY_TRY(get_item(group, rank, &group->items[rank], error));
    *items = group->items;
    return TALLY_OK;
}

tally_status tally_broadcast(tally_group *group, int source, tally_item *item, tally_error *error) {
    const tally_transport *transport = &group->gather.transport;
    if (source < 0 || source >= transport->world_size)
        return tally_round_refuse(group, error, "src must be a rank from 0 to %d, not %d",
                                  transport->world_size - 1, source);
    bool sending = source == transport->rank;
    if (sending)
        TALLY_TRY(check_item(group, item, error));
    char purpose[40];
    snprintf(purpose, sizeof purpose, "broadcast from rank %d", source);
    tally_buffer *frame = tally_round_begin(group, purpose);
    if (sending)
        put_item(frame, item);
    TALLY_TRY(tally_round_finish(group, error));
    return get_item(group, source, item, error);
}
