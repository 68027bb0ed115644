#include "exchange/media.h"

#include "base/array.h"
#include "base/limits.h"
#include "exchange/tables.h"

enum { ROW_BYTES = 256 << 20, EXCHANGE_BYTES = 512 << 20, KEPT_CAPACITY = 1 << 20 };

size_t tally_media_travel_limit(int world_size) {
    return EXCHANGE_BYTES / (size_t)(world_size > 2 ? world_size : 2);
}

tally_status tally_media_check_room(const tally_media *media, int world_size, const char *name,
                                    size_t bytes, tally_error *error) {
    size_t open = media->open.length + bytes, limit = tally_media_travel_limit(world_size);
    if (open > ROW_BYTES)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": a rank's media for one row take %d MiB at most; "
                          "commit more often, or log less",
                          name, ROW_BYTES >> 20);
    if (!media->stays && open + media->unsent > limit)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": on %d ranks, a rank other than the writer sends "
                          "%zu bytes of media at most in one exchange, and this makes %zu; log it "
                          "on the writer rank, log less, or lower sync_every",
                          name, world_size, limit, open + media->unsent);
    return TALLY_OK;
}

tally_status tally_media_add(tally_media *media, tally_cursor attachments, tally_error *error) {
    tally_put_bytes(&media->open, attachments.at, tally_cursor_left(&attachments));
    bool failed = media->open.failed;
    media->open.failed = false;
    return failed ? tally_fail_memory(error) : TALLY_OK;
}

static void put_entry(tally_buffer *out, uint64_t rank, tally_cursor attachments) {
    tally_put_varint(out, TALLY_MEDIA_TAG);
    tally_put_varint(out, rank);
    tally_put_sized(out, attachments.at, tally_cursor_left(&attachments));
}

void tally_media_put(const tally_media *media, tally_buffer *out) {
    put_entry(out, 0, tally_cursor_of(&media->open));
}

void tally_media_clear(tally_media *media) {
    if (media->open.capacity > KEPT_CAPACITY)
        tally_buffer_free(&media->open);
    media->open.length = 0;
}

tally_status tally_check_attachments(tally_cursor attachments) {
    TALLY_SCOPED(tally_attachments_free) tally_attachments decoded = {0};
    while (tally_cursor_left(&attachments)) {
        tally_attachment head;
        tally_cursor content = tally_get_attachment(&attachments, &head);
        tally_attachments_clear(&decoded);
        TALLY_TRY(tally_attachments_decode(&decoded, &head, content));
    }
    return attachments.failed ? TALLY_FORMAT : TALLY_OK;
}

tally_status tally_media_combine(tally_buffer *given, int first_rank, tally_cursor *in) {
    int rank = tally_get_rank(in, first_rank);
    tally_cursor attachments = tally_get_sized(in);
    tally_put_varint(given, (uint64_t)rank);
    tally_put_sized(given, attachments.at, tally_cursor_left(&attachments));
    return in->failed ? TALLY_FORMAT : given->failed ? TALLY_NO_MEMORY : TALLY_OK;
}

void tally_media_encode(const tally_buffer *given, int first_rank, tally_buffer *out) {
    for (tally_cursor in = tally_cursor_of(given); tally_cursor_left(&in);) {
        uint64_t rank = tally_get_varint(&in);
        put_entry(out, rank - (uint64_t)first_rank, tally_get_sized(&in));
    }
}

typedef struct entry {
    int rank;
    tally_cursor attachments;
} entry;

/* The frames' checksums vouch for the bytes, so nonsense is only left out. */
static bool decode_entry(entry from, tally_attachments *row) {
    while (tally_cursor_left(&from.attachments)) {
        tally_attachment head;
        tally_cursor content = tally_get_attachment(&from.attachments, &head);
        /* One that an adapter passes on has its rank already. */
        if (head.rank == TALLY_NO_RANK && head.kind != TALLY_ATTACHMENT_HISTOGRAM)
            head.rank = from.rank;
        if (tally_attachments_decode(row, &head, content) == TALLY_NO_MEMORY)
            return false;
    }
    return true;
}

bool tally_media_finalise(const tally_buffer *given, tally_attachments *row) {
    TALLY_FREED entry *entries = NULL;
    size_t count = 0, capacity = 0;
    /* Only the writer's own entry, which comes last, is out of order. */
    for (tally_cursor in = tally_cursor_of(given); tally_cursor_left(&in); count++) {
        if (!TALLY_RESERVE(entries, capacity, count + 1))
            return false;
        int rank = (int)tally_get_varint(&in);
        size_t at = count;
        for (; at && entries[at - 1].rank > rank; at--)
            entries[at] = entries[at - 1];
        entries[at] = (entry){rank, tally_get_sized(&in)};
    }
    for (size_t i = 0; i < count; i++)
        if (!decode_entry(entries[i], row))
            return false;
    return tally_join_tables(row);
}
