#include "runlog/format.h"

#include "runlog/reader.h"

static const uint8_t magic[8] = {0x89, 'T', 'A', 'L', 'L', 'Y', '\r', '\n'};

enum {
    PREAMBLE_BYTES = 16, /* The magic, the version and their checksum: the same in all versions. */
    ID_BYTES = TALLY_RUN_ID_SIZE - 1
};

static void put_checksum(tally_buffer *buffer, size_t start) {
    if (!buffer->failed)
        tally_put_u32(buffer, tally_crc32c(0, buffer->data + start, buffer->length - start));
}

void tally_put_identity(tally_buffer *buffer, const tally_identity *identity) {
    tally_put_bytes(buffer, identity->run_id, ID_BYTES);
    tally_put_f64(buffer, identity->start_time);
}

bool tally_get_identity(tally_cursor *cursor, tally_identity *identity) {
    char run_id[TALLY_RUN_ID_SIZE] = {0};
    tally_get_into(cursor, run_id, ID_BYTES);
    double start_time = tally_get_f64(cursor);
    if (cursor->failed || strspn(run_id, "0123456789abcdef") != ID_BYTES)
        return false;
    memcpy(identity->run_id, run_id, sizeof run_id);
    identity->start_time = start_time;
    return true;
}

void tally_put_header(tally_buffer *buffer, const tally_identity *identity) {
    size_t start = buffer->length;
    tally_put_bytes(buffer, magic, sizeof magic);
    tally_put_u32(buffer, identity->version);
    put_checksum(buffer, start);
    start = buffer->length;
    tally_put_identity(buffer, identity);
    put_checksum(buffer, start);
}

bool tally_get_header(const uint8_t *bytes, size_t count, tally_identity *identity) {
    if (count < PREAMBLE_BYTES || memcmp(bytes, magic, sizeof magic) != 0 ||
        !tally_ends_with_checksum(bytes, PREAMBLE_BYTES))
        return false;
    memcpy(&identity->version, bytes + sizeof magic, sizeof identity->version);
    tally_cursor rest = tally_cursor_over(bytes + PREAMBLE_BYTES, count - PREAMBLE_BYTES);
    return count >= TALLY_HEADER_BYTES &&
           tally_ends_with_checksum(rest.at, TALLY_HEADER_BYTES - PREAMBLE_BYTES) &&
           tally_get_identity(&rest, identity);
}

bool tally_is_torn_header(const uint8_t *bytes, size_t count) {
    return count < TALLY_HEADER_BYTES &&
           memcmp(bytes, magic, count < sizeof magic ? count : sizeof magic) == 0;
}

bool tally_is_run_log(const void *bytes, size_t count) {
    if (count < sizeof magic)
        return count && tally_is_torn_header(bytes, count);
    size_t wrong = 0;
    for (size_t i = 0; i < sizeof magic; i++)
        wrong += ((const uint8_t *)bytes)[i] != magic[i];
    return wrong <= 1;
}

bool tally_record_end(tally_buffer *buffer, size_t start, tally_record_type type) {
    size_t length = buffer->length - start - TALLY_FRAME_HEAD;
    if (buffer->failed || length > TALLY_MAX_PAYLOAD || !tally_buffer_reserve(buffer, 4)) {
        buffer->length = start;
        buffer->failed = false;
        return false;
    }
    uint8_t *head = buffer->data + start;
    head[0] = TALLY_MARKER_0;
    head[1] = TALLY_MARKER_1;
    head[2] = (uint8_t)type;
    memcpy(head + 3, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    head[7] = tally_frame_check(head);
    put_checksum(buffer, start);
    return true;
}

bool tally_record_end_twice(tally_buffer *buffer, size_t start, tally_record_type type) {
    size_t unsealed = buffer->length - start;
    /* If this fails, so does the first record, and there is never one without the other. */
    tally_buffer_reserve(buffer, unsealed + 2 * sizeof(uint32_t));
    if (!tally_record_end(buffer, start, type))
        return false;
    size_t copy = buffer->length;
    tally_put_bytes(buffer, buffer->data + start, unsealed);
    return tally_record_end(buffer, copy, type | TALLY_RECORD_COPY);
}
