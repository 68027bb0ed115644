/* Walking the fields of a protocol buffer. */
#ifndef TALLY_FORMATS_WIRE_H
#define TALLY_FORMATS_WIRE_H

#include "base/buffer.h"

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 };
#define FIELD(number, type) ((number) << 3 | (type))

typedef struct field {
    uint64_t key;
    uint64_t bits;      /* Of a varint or a fixed-size number. */
    tally_cursor bytes; /* Of a sized field. */
} field;

/* Nearly every key and length is one byte. */
static inline uint64_t get_varint(tally_cursor *message) {
    bool is_short = tally_cursor_left(message) && *message->at < 0x80;
    return is_short ? *message->at++ : tally_get_varint(message);
}

/* False at the message's end, or if it is malformed, which fails it. */
static inline __attribute__((always_inline)) bool next_field(tally_cursor *message, field *found) {
    if (!tally_cursor_left(message))
        return false;
    found->key = get_varint(message);
    found->bits = 0;
    switch (found->key & 7) {
    case VARINT:
        found->bits = tally_get_varint(message);
        break;
    case FIXED64:
        found->bits = tally_get_u64(message);
        break;
    case SIZED:
        found->bits = get_varint(message);
        found->bytes.at = message->at;
        tally_get_bytes(message, found->bits);
        found->bytes.end = message->at;
        found->bytes.failed = false;
        found->bits = 0;
        break;
    case FIXED32:
        found->bits = tally_get_u32(message);
        break;
    default:
        tally_cursor_fail(message);
    }
    return !message->failed;
}

/* The field with this key, or one that is empty and 0. */
static inline field find_field(tally_cursor message, uint64_t key) {
    field found = {.bytes = tally_cursor_over(NULL, 0)}, each = found;
    while (next_field(&message, &each))
        if (each.key == key)
            found = each;
    return found;
}

#endif
