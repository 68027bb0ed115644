/* On the tree a body starts with a byte of the flags below. The rest is as in frame.h, with the
 * place and the seconds of the rank that would time the rates. With ONLY_NAMES, the place is
 * followed by each distinct declaration in order of rank:
 *
 *     varint  the lowest rank that made it, counted from the first of the span
 *     sized   a varint for the scope, and the declaration
 *
 * The tail is empty unless it holds the open windows of every rank whose windows count. */
#include "exchange/merging.h"

#include "base/base64.h"

enum { WRITERS_CLOCK = 1, ONLY_NAMES = 2 };

void tally_merging_free(tally_merging *merging) {
    tally_inbox_free(&merging->inbox);
    tally_section_free(&merging->section);
    tally_buffer_free(&merging->part);
}

/* ---- New metrics ---- */

/* Adds the declarations of this rank's own body, which is read on from the place. */
static void list_names(tally_merging *merging, tally_cursor body, tally_buffer *out) {
    for (unsigned scope = 0; scope < merging->scope_count; scope++) {
        tally_cursor in = tally_get_scope_head(&body).declarations;
        tally_declaration unused;
        for (const uint8_t *at = in.at; at < in.end && tally_get_declaration(&in, &unused);
             at = in.at) {
            tally_buffer_clear(&merging->part);
            tally_put_varint(&merging->part, scope);
            tally_put_bytes(&merging->part, at, (size_t)(in.at - at));
            tally_put_varint(out, 0);
            tally_put_buffer(out, &merging->part);
        }
        out->failed |= in.failed;
        for (tally_part part = TALLY_PART_COMMITS; part <= TALLY_PART_RATES; part++)
            tally_get_sized(&body);
    }
}

/* Only equal bytes are left out, so a conflict is found later, by all ranks, as it would be in the
 * ranks' own frames. */
static tally_status join_names(tally_merging *merging, tally_pair *pair, const unsigned flags[2],
                               tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names seen = {0};
    tally_buffer *key = &merging->part;
    for (int side = 0; side < 2; side++) {
        tally_cursor *in = &pair->frames[side].body;
        while (flags[side] & ONLY_NAMES && tally_cursor_left(in)) {
            int rank = tally_get_rank(in, pair->spans[side].first);
            tally_cursor name = tally_get_sized(in);
            if (in->failed || !tally_cursor_left(&name) || !tally_span_has(pair->spans[side], rank))
                return tally_fail_frame(error, pair->spans[side].first);
            tally_buffer_clear(key);
            tally_put_base64(key, name.at, tally_cursor_left(&name)); /* A key holds no NUL. */
            size_t count = seen.count;
            if (key->failed ||
                tally_names_add(&seen, (const char *)key->data, key->length) == TALLY_NO_NAME)
                return tally_fail_memory(error);
            if (seen.count == count)
                continue;
            tally_put_varint(pair->body, (uint64_t)(rank - pair->spans[0].first));
            tally_put_sized(pair->body, name.at, tally_cursor_left(&name));
        }
    }
    return TALLY_OK;
}

static tally_status enter_names(tally_merging *merging, tally_cursor in, tally_error *error) {
    while (tally_cursor_left(&in)) {
        int rank = tally_get_rank(&in, 0);
        tally_cursor name = tally_get_sized(&in);
        uint64_t scope = tally_get_varint(&name);
        tally_declaration declaration;
        uint32_t number;
        if (scope >= merging->scope_count || !tally_get_declaration(&name, &declaration))
            return tally_fail_frame(error, rank);
        TALLY_TRY(tally_catalog_enter(&merging->scopes[scope].catalog, &declaration, rank, &number,
                                      error));
    }
    return TALLY_OK;
}

/* ---- Sections ---- */

static tally_status merge_part(tally_merging *merging, tally_part part, tally_catalog *catalog,
                               const tally_pair *pair, tally_buffer *out, tally_error *error) {
    tally_buffer_clear(&merging->part);
    while (tally_inbox_has(&merging->inbox, part)) {
        tally_status status =
            tally_inbox_combine(&merging->inbox, part, catalog, &merging->section, error);
        if (status == TALLY_OK)
            tally_section_encode(&merging->section, catalog, pair->spans[0].first, &merging->part);
        tally_section_clear(&merging->section, catalog, false); /* Kept rows need the windows. */
        TALLY_TRY(status);
    }
    tally_put_buffer(out, &merging->part);
    return TALLY_OK;
}

static tally_status merge_scope(tally_merging *merging, tally_catalog *catalog, tally_pair *pair,
                                bool has_tail, tally_error *error) {
    tally_inbox *inbox = &merging->inbox;
    TALLY_TRY(tally_inbox_read_scope(inbox, catalog, error));
    tally_put_varint(pair->body, catalog->names.count);
    tally_put_sized(pair->body, NULL, 0);
    tally_put_varint(pair->body, inbox->nanoseconds.step);
    tally_put_varint(pair->body, inbox->nanoseconds.epoch);
    TALLY_TRY(merge_part(merging, TALLY_PART_COMMITS, catalog, pair, pair->body, error));
    TALLY_TRY(merge_part(merging, TALLY_PART_RATES, catalog, pair, pair->body, error));
    if (!has_tail)
        return TALLY_OK;
    TALLY_TRY(tally_inbox_read_tails(inbox, error));
    tally_put_u8(pair->tail, inbox->open_step);
    for (tally_part part = TALLY_PART_RATES; part < TALLY_PART_COUNT; part++)
        TALLY_TRY(merge_part(merging, part, catalog, pair, pair->tail, error));
    return TALLY_OK;
}

/* ---- The merger ---- */

static tally_status pack(void *context, const tally_frame *mine, tally_frame *first,
                         tally_buffer *body, tally_cursor *tail, tally_error *error) {
    tally_merging *merging = context;
    tally_cursor scopes = mine->body;
    merging->call = mine->call;
    merging->place = tally_get_varint(&scopes);
    merging->is_second_walk = first;
    unsigned flags = merging->is_writer ? WRITERS_CLOCK : 0;
    size_t start = body->length;
    bool has_tail = tally_call_closes_windows(mine->call) && !merging->is_waiting;
    if (first) {
        unsigned first_flags = tally_get_u8(&first->body);
        has_tail = tally_get_varint(&first->body) == merging->place &&
                   tally_call_closes_windows(first->call);
        if (first_flags & ONLY_NAMES)
            TALLY_TRY(enter_names(merging, first->body, error));
    } else {
        tally_put_u8(body, (uint8_t)(flags | ONLY_NAMES));
        tally_put_varint(body, merging->place);
        size_t length = body->length;
        list_names(merging, scopes, body);
        if (body->length > length)
            return TALLY_OK;
    }
    body->length = start;
    tally_put_u8(body, (uint8_t)flags);
    tally_put_bytes(body, mine->body.at, tally_cursor_left(&mine->body));
    if (has_tail)
        *tail = mine->tail;
    return TALLY_OK;
}

static tally_status merge(void *context, tally_pair *pair, tally_error *error) {
    tally_merging *merging = context;
    tally_inbox *inbox = &merging->inbox;
    tally_frame *frames = pair->frames;
    unsigned flags[2] = {tally_get_u8(&frames[0].body), tally_get_u8(&frames[1].body)};
    int writers = flags[1] & WRITERS_CLOCK ? 1 : 0;
    TALLY_TRY(tally_inbox_open_pair(inbox, pair, writers, error));
    unsigned only_names = (flags[0] | flags[1]) & ONLY_NAMES;
    tally_put_u8(pair->body, (uint8_t)(only_names | (flags[inbox->clock] & WRITERS_CLOCK)));
    tally_put_varint(pair->body, inbox->place);
    if (only_names)
        return join_names(merging, pair, flags, error);

    /* In the second walk, only the ranks whose windows count have sent them. */
    bool lower = tally_cursor_left(&frames[0].tail), higher = tally_cursor_left(&frames[1].tail);
    bool has_tail =
        merging->is_second_walk ? lower || higher : lower && higher && inbox->is_one_place;
    for (unsigned i = 0; i < merging->scope_count; i++)
        TALLY_TRY(merge_scope(merging, &merging->scopes[i].catalog, pair, has_tail, error));
    return TALLY_OK;
}

static bool unpack(void *context, tally_frame *merged) {
    tally_merging *merging = context;
    tally_cursor body = merged->body;
    if (tally_get_u8(&body) & ONLY_NAMES ||
        (tally_call_closes_windows(merged->call) && !tally_cursor_left(&merged->tail)))
        return false;
    merged->body = body;
    merging->is_waiting =
        merged->call != merging->call || tally_get_varint(&body) != merging->place;
    return true;
}

const tally_merger tally_frame_merger = {pack, merge, unpack};
