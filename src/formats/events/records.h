/* Writing an event's record, and the messages nested in it. */
#ifndef TALLY_FORMATS_EVENTS_RECORDS_H
#define TALLY_FORMATS_EVENTS_RECORDS_H

#include <math.h>

#include "base/buffer.h"
#include "base/crc32c.h"
#include "formats/events/fields.h"

enum { FRAME_HEAD_BYTES = 12 };

/* The checksum that frames a record. */
static inline uint32_t tally_events_checksum(const void *bytes, size_t count) {
    uint32_t crc = tally_crc32c(0, bytes, count);
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

/* Returns where the nested message starts, for end_message. */
static inline size_t begin_message(tally_buffer *out, unsigned key) {
    tally_put_varint(out, key);
    return out->length;
}

/* Puts the message's length in front of it. */
static inline void end_message(tally_buffer *out, size_t start) {
    size_t length = out->length - start;
    tally_put_varint(out, length);
    if (out->failed)
        return;
    uint8_t prefix[TALLY_VARINT_MAX], *message = out->data + start;
    size_t width = out->length - start - length;
    memcpy(prefix, message + length, width);
    memmove(message + width, message, length);
    memcpy(message, prefix, width);
}

static inline void put_string(tally_buffer *out, uint8_t key, const char *text) {
    tally_put_u8(out, key);
    tally_put_sized(out, text, strlen(text));
}

static inline void put_double(tally_buffer *out, uint8_t key, double number) {
    tally_put_u8(out, key);
    tally_put_f64(out, number);
}

static inline void put_count(tally_buffer *out, uint8_t key, uint64_t number) {
    tally_put_u8(out, key);
    tally_put_varint(out, number);
}

/* Returns where the record starts, for end_event. */
static inline size_t begin_event(tally_buffer *out, double wall_time, int64_t step) {
    size_t start = out->length;
    tally_put_bytes(out, (uint8_t[FRAME_HEAD_BYTES]){0}, FRAME_HEAD_BYTES);
    /* TensorBoard's data server stops reading a file at a wall time that is not finite. */
    put_double(out, EVENT_WALL_TIME, isfinite(wall_time) ? wall_time : 0);
    if (step)
        put_count(out, EVENT_STEP, (uint64_t)step);
    return start;
}

static inline void end_event(tally_buffer *out, size_t start) {
    if (out->failed)
        return;
    uint8_t *head = out->data + start;
    uint64_t length = out->length - start - FRAME_HEAD_BYTES;
    uint32_t checksum = tally_events_checksum(&length, sizeof length);
    memcpy(head, &length, sizeof length);
    memcpy(head + sizeof length, &checksum, sizeof checksum);
    tally_put_u32(out, tally_events_checksum(head + FRAME_HEAD_BYTES, length));
}

#endif
