/* Gathering and broadcasting numbers, text and bytes. */
#include <stdio.h>

#include "base/limits.h"
#include "collective/group.h"

/* The rest of a frame is left for the purpose and the headers. */
enum { MAX_ITEM_BYTES = TALLY_MAX_FRAME_BYTES - (1 << 20) };

static bool is_number(tally_parcel_kind kind) {
    return kind == TALLY_PARCEL_NUMBER || kind == TALLY_PARCEL_BOOL;
}

static tally_status check_parcel(tally_group *group, const tally_parcel *parcel,
                                 tally_error *error) {
    if ((unsigned)parcel->kind > TALLY_PARCEL_BYTES ||
        (is_number(parcel->kind) ? (unsigned)parcel->number.kind > TALLY_FLOAT
                                 : parcel->length && !parcel->bytes))
        return tally_round_refuse(group, error, "the parcel is of no known kind, or has no bytes");
    if (!is_number(parcel->kind) && parcel->length > MAX_ITEM_BYTES)
        return tally_round_refuse(group, error,
                                  "%zu bytes are over the limit of %d for one value; send parts",
                                  parcel->length, MAX_ITEM_BYTES);
    return TALLY_OK;
}

static void put_parcel(tally_buffer *frame, const tally_parcel *parcel) {
    tally_put_u8(frame, (uint8_t)parcel->kind);
    if (is_number(parcel->kind)) {
        tally_put_number(frame, parcel->number);
    } else {
        tally_put_sized(frame, parcel->bytes, parcel->length);
        tally_put_u8(frame, 0);
    }
}

static tally_status get_parcel(tally_group *group, int rank, tally_parcel *parcel,
                               tally_error *error) {
    tally_cursor *payload = &group->payloads[rank];
    const uint8_t *kind = tally_get_bytes(payload, 1);
    if (!kind || *kind > TALLY_PARCEL_BYTES)
        return tally_round_damaged(group, rank, error);
    *parcel = (tally_parcel){.kind = (tally_parcel_kind)*kind};
    if (is_number(parcel->kind)) {
        parcel->number = tally_get_number(payload);
    } else {
        tally_cursor bytes = tally_get_sized(payload);
        parcel->bytes = bytes.at;
        parcel->length = tally_cursor_left(&bytes);
        if (tally_get_u8(payload) != 0)
            tally_cursor_fail(payload);
    }
    return payload->failed ? tally_round_damaged(group, rank, error) : TALLY_OK;
}

tally_status tally_all_gather(tally_group *group, const char *purpose, const tally_parcel *parcel,
                              const tally_parcel **parcels, tally_error *error) {
    TALLY_TRY(check_parcel(group, parcel, error));
    put_parcel(tally_round_begin(group, purpose ? purpose : "all_gather of a value"), parcel);
    TALLY_TRY(tally_round_finish(group, error));
    for (int rank = 0; rank < group->gather.transport.world_size; rank++)
        TALLY_TRY(get_parcel(group, rank, &group->parcels[rank], error));
    *parcels = group->parcels;
    return TALLY_OK;
}

tally_status tally_broadcast(tally_group *group, int source, tally_parcel *parcel,
                             tally_error *error) {
    const tally_transport *transport = &group->gather.transport;
    if (source < 0 || source >= transport->world_size)
        return tally_round_refuse(group, error, "src must be a rank from 0 to %d, not %d",
                                  transport->world_size - 1, source);
    bool sending = source == transport->rank;
    if (sending)
        TALLY_TRY(check_parcel(group, parcel, error));
    char purpose[40];
    snprintf(purpose, sizeof purpose, "broadcast from rank %d", source);
    tally_buffer *frame = tally_round_begin(group, purpose);
    if (sending)
        put_parcel(frame, parcel);
    TALLY_TRY(tally_round_finish(group, error));
    return get_parcel(group, source, parcel, error);
}
