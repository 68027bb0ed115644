/* A growing byte buffer, and a cursor that reads one back. Numbers are little-endian.
 *
 * Both remember their first failure, so a caller writes or reads a whole record and checks once. */
#ifndef TALLY_BASE_BUFFER_H
#define TALLY_BASE_BUFFER_H

#include <string.h>

#include "base/error.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "steptally supports little-endian processors only"
#endif

enum { TALLY_VARINT_MAX = 10 };

/* All zeros is an empty buffer. */
typedef struct tally_buffer {
    uint8_t *data;
    size_t length;
    size_t capacity;
    bool failed; /* An allocation failed, so the content has a gap. */
} tally_buffer;

void tally_buffer_free(tally_buffer *buffer);
bool tally_buffer_grow(tally_buffer *buffer, size_t extra);
/* Gives back the room beyond `capacity`, which is not 0, if the content fits. */
void tally_buffer_shrink(tally_buffer *buffer, size_t capacity);

static inline void tally_buffer_clear(tally_buffer *buffer) {
    buffer->length = 0;
    buffer->failed = false;
}

/* Clears it, and gives back the memory that one large content needed, if `size` is now usual. */
static inline void tally_buffer_recycle(tally_buffer *buffer, size_t size) {
    if (buffer->capacity > 1 << 20 && buffer->capacity / 4 > size)
        tally_buffer_free(buffer);
    tally_buffer_clear(buffer);
}

/* Makes room for `extra` bytes after `length`. */
static inline bool tally_buffer_reserve(tally_buffer *buffer, size_t extra) {
    return buffer->capacity - buffer->length >= extra || tally_buffer_grow(buffer, extra);
}

static inline void tally_put_bytes(tally_buffer *buffer, const void *bytes, size_t count) {
    if (count && tally_buffer_reserve(buffer, count)) {
        memcpy(buffer->data + buffer->length, bytes, count);
        buffer->length += count;
    }
}

/* LEB128. */
static inline void tally_put_varint(tally_buffer *buffer, uint64_t number) {
    if (!tally_buffer_reserve(buffer, TALLY_VARINT_MAX))
        return;
    uint8_t *at = buffer->data + buffer->length;
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    buffer->length = (size_t)(at - buffer->data);
}

/* Zigzag, then LEB128. */
static inline void tally_put_signed(tally_buffer *buffer, int64_t number) {
    tally_put_varint(buffer, (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0));
}

/* A varint length, then the bytes. */
static inline void tally_put_sized(tally_buffer *buffer, const void *bytes, size_t count) {
    tally_put_varint(buffer, count);
    tally_put_bytes(buffer, bytes, count);
}

/* The same for the content of another buffer, whose failure it takes over. */
static inline void tally_put_buffer(tally_buffer *buffer, const tally_buffer *part) {
    tally_put_sized(buffer, part->data, part->length);
    buffer->failed |= part->failed;
}

/* The characters alone, with no length and no NUL. */
static inline void tally_put_text(tally_buffer *buffer, const char *text) {
    tally_put_bytes(buffer, text, strlen(text));
}

void tally_put_format(tally_buffer *buffer, const char *format, ...) TALLY_PRINTF(2);

/* The content as a C string, until the next change; NULL if the buffer has failed. */
const char *tally_buffer_text(tally_buffer *buffer);

typedef struct tally_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed; /* A read went past the end or met nonsense. Such reads give zeros. */
} tally_cursor;

static inline tally_cursor tally_cursor_over(const void *bytes, size_t count) {
    const uint8_t *start = bytes ? bytes : (const void *)"";
    return (tally_cursor){start, start + count, false};
}

/* Failed if the buffer has. */
static inline tally_cursor tally_cursor_of(const tally_buffer *buffer) {
    tally_cursor cursor = tally_cursor_over(buffer->data, buffer->length);
    cursor.failed = buffer->failed;
    return cursor;
}

static inline size_t tally_cursor_left(const tally_cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline bool tally_cursor_is(tally_cursor cursor, const char *text) {
    return tally_cursor_left(&cursor) == strlen(text) && !memcmp(cursor.at, text, strlen(text));
}

static inline void tally_cursor_fail(tally_cursor *cursor) {
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* The next `count` bytes, or NULL. */
static inline const uint8_t *tally_get_bytes(tally_cursor *cursor, uint64_t count) {
    if (count > tally_cursor_left(cursor)) {
        tally_cursor_fail(cursor);
        return NULL;
    }
    cursor->at += count;
    return cursor->at - count;
}

static inline void tally_get_into(tally_cursor *cursor, void *target, size_t count) {
    if (count > tally_cursor_left(cursor)) {
        tally_cursor_fail(cursor);
        memset(target, 0, count);
        return;
    }
    memcpy(target, cursor->at, count);
    cursor->at += count;
}

/* Numbers of a fixed width. */
#define TALLY_DEFINE_ACCESS(put, get, type)                                                        \
    static inline void put(tally_buffer *buffer, type number) {                                    \
        tally_put_bytes(buffer, &number, sizeof number);                                           \
    }                                                                                              \
    static inline type get(tally_cursor *cursor) {                                                 \
        type number;                                                                               \
        tally_get_into(cursor, &number, sizeof number);                                            \
        return number;                                                                             \
    }
TALLY_DEFINE_ACCESS(tally_put_u8, tally_get_u8, uint8_t)
TALLY_DEFINE_ACCESS(tally_put_u32, tally_get_u32, uint32_t)
TALLY_DEFINE_ACCESS(tally_put_u64, tally_get_u64, uint64_t)
TALLY_DEFINE_ACCESS(tally_put_f32, tally_get_f32, float)
TALLY_DEFINE_ACCESS(tally_put_f64, tally_get_f64, double)
#undef TALLY_DEFINE_ACCESS

static inline uint64_t tally_get_varint(tally_cursor *cursor) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
    tally_cursor_fail(cursor);
    return 0;
}

static inline int64_t tally_get_signed(tally_cursor *cursor) {
    uint64_t zigzag = tally_get_varint(cursor);
    return (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

/* A cursor over what tally_put_sized wrote. It is empty and failed if `cursor` fails. */
static inline tally_cursor tally_get_sized(tally_cursor *cursor) {
    uint64_t count = tally_get_varint(cursor);
    const uint8_t *bytes = tally_get_bytes(cursor, count);
    tally_cursor inner = tally_cursor_over(bytes, bytes ? count : 0);
    inner.failed = cursor->failed;
    return inner;
}

#endif
