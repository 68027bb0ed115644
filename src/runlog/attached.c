#include "runlog/attached.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "base/array.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/utf8.h"

/* The two numbers of an attachment's place. */
enum { OFFSET, CHECKSUM };

/* A 0 follows each first byte of a marker, so that nothing in a user's file can pass for a record
 * when a reader searches for one. */
static void put_stuffed(tally_buffer *out, tally_cursor in) {
    tally_buffer_reserve(out, tally_cursor_left(&in) + tally_cursor_left(&in) / 128);
    while (tally_cursor_left(&in)) {
        const uint8_t *marker = memchr(in.at, TALLY_MARKER_0, tally_cursor_left(&in));
        const uint8_t *end = marker ? marker + 1 : in.end;
        tally_put_bytes(out, in.at, (size_t)(end - in.at));
        if (marker)
            tally_put_u8(out, 0);
        in.at = end;
    }
    out->failed |= in.failed;
}

static tally_cursor unstuff(uint8_t *bytes, size_t count) {
    size_t kept = 0;
    for (size_t at = 0; at < count;) {
        const uint8_t *marker = memchr(bytes + at, TALLY_MARKER_0, count - at);
        size_t length = marker ? (size_t)(marker - bytes) + 1 - at : count - at;
        memmove(bytes + kept, bytes + at, length);
        kept += length;
        at += length + 1;
    }
    return tally_cursor_over(bytes, kept);
}

bool tally_put_attached(tally_buffer *buffer, const tally_row *row) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer list = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer content = {0};
    tally_put_varint(&list, (uint64_t)row->sequence);
    size_t start = tally_record_begin(buffer);
    for (size_t i = 0; i < row->attachment_count && !buffer->failed; i++) {
        const tally_attachment *attachment = &row->attachments[i];
        size_t first = buffer->length;
        tally_buffer_clear(&content);
        tally_put_content(&content, attachment);
        put_stuffed(buffer, tally_cursor_of(&content));
        tally_put_sized(&list, attachment->name, strlen(attachment->name));
        tally_put_u8(&list, (uint8_t)attachment->kind);
        tally_put_signed(&list, attachment->rank);
        tally_put_varint(&list, buffer->length - first);
        tally_put_u32(&list, tally_crc32c(0, buffer->data + first, buffer->length - first));
    }
    buffer->failed |= list.failed;
    if (!tally_record_end(buffer, start, TALLY_RECORD_CONTENTS))
        return false;
    size_t list_start = tally_record_begin(buffer);
    tally_put_bytes(buffer, list.data, list.length);
    if (tally_record_end_twice(buffer, list_start, TALLY_RECORD_LIST))
        return true;
    buffer->length = start;
    return false;
}

void tally_listing_free(tally_listing *listing) {
    tally_names_free(&listing->names);
    free(listing->items);
}

static tally_status read_items(tally_listing *listing, tally_cursor *in, unsigned kinds) {
    while (tally_cursor_left(in)) {
        tally_cursor name = tally_get_sized(in);
        size_t length = tally_cursor_left(&name);
        unsigned kind = tally_get_u8(in);
        int64_t rank = tally_get_signed(in);
        uint64_t bytes = tally_get_varint(in), checksum = tally_get_u32(in);
        if (in->failed || !length || length > TALLY_MAX_SERIES_BYTES || rank < TALLY_NO_RANK ||
            rank > INT_MAX || bytes > TALLY_MAX_PAYLOAD)
            return TALLY_FORMAT;
        uint64_t offset = listing->distance;
        listing->distance += bytes;
        if (!tally_attachment_word(kind) || !(kind & kinds))
            continue;
        if (!tally_utf8_is_valid((const char *)name.at, length))
            return TALLY_FORMAT;
        uint32_t number = tally_names_add(&listing->names, (const char *)name.at, length);
        if (number == TALLY_NO_NAME ||
            !TALLY_RESERVE(listing->items, listing->capacity, listing->count + 1))
            return TALLY_NO_MEMORY;
        listing->items[listing->count++] =
            (tally_attachment){.name = listing->names.texts[number],
                               .kind = (tally_attachment_kind)kind,
                               .rank = (int)rank,
                               .stored_bytes = bytes,
                               .place = {[OFFSET] = offset, [CHECKSUM] = checksum}};
    }
    return in->failed ? TALLY_FORMAT : TALLY_OK;
}

tally_status tally_listing_read(tally_listing *listing, const tally_record *record,
                                unsigned kinds) {
    tally_cursor in = record->payload;
    listing->sequence = (int64_t)tally_get_varint(&in);
    listing->offset = record->offset;
    listing->count = listing->distance = 0;
    tally_status status = read_items(listing, &in, kinds);
    listing->distance += sizeof(uint32_t) + 2 * record->size;
    if (status != TALLY_OK)
        listing->count = 0;
    return status;
}

void tally_listing_give(tally_listing *listing, uint64_t offset, tally_row *row) {
    if (listing->sequence == row->sequence && listing->distance <= offset) {
        for (size_t i = 0; i < listing->count; i++)
            listing->items[i].place[OFFSET] += offset - listing->distance;
        row->attachment_count = listing->count;
        row->attachments = listing->items;
    }
    listing->count = 0;
}

tally_status tally_fetch_attached(int fd, const char *path, const tally_attachment *listed,
                                  tally_attachments *fetched, tally_error *error) {
    size_t count = listed->stored_bytes;
    TALLY_SCOPED(tally_buffer_free) tally_buffer stored = {0};
    if (!tally_buffer_reserve(&stored, count + 1))
        return tally_fail_memory(error);
    int64_t got = tally_read_at(fd, stored.data, count, listed->place[OFFSET]);
    if (got < 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", path);
    tally_status status = TALLY_FORMAT;
    if ((size_t)got == count && tally_crc32c(0, stored.data, count) == listed->place[CHECKSUM])
        status = tally_attachments_decode(fetched, listed, unstuff(stored.data, count));
    if (status == TALLY_FORMAT)
        return tally_fail(error, TALLY_FORMAT,
                          "%s is damaged: left out the %s \"%.200s\" at byte %" PRIu64, path,
                          tally_attachment_word(listed->kind), listed->name, listed->place[OFFSET]);
    return status == TALLY_OK ? TALLY_OK : tally_fail_memory(error);
}
