#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

void tally_buffer_free(tally_buffer *buffer) {
    free(buffer->data);
    *buffer = (tally_buffer){0};
}

bool tally_buffer_grow(tally_buffer *buffer, size_t extra) {
    if (extra <= SIZE_MAX - buffer->length &&
        TALLY_RESERVE(buffer->data, buffer->capacity, buffer->length + extra))
        return true;
    buffer->failed = true;
    return false;
}

void tally_buffer_shrink(tally_buffer *buffer, size_t capacity) {
    if (buffer->capacity <= capacity || buffer->length > capacity)
        return;
    uint8_t *data = realloc(buffer->data, capacity);
    if (data) {
        buffer->data = data;
        buffer->capacity = capacity;
    }
}

void tally_put_format(tally_buffer *buffer, const char *format, ...) {
    /* Most texts fit the room that is there, and are formatted once. */
    for (size_t needed = 1; tally_buffer_reserve(buffer, needed);) {
        size_t room = buffer->capacity - buffer->length;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer->data + buffer->length, room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        needed = (size_t)length + 1;
        if (needed <= room) {
            buffer->length += (size_t)length;
            return;
        }
    }
}

const char *tally_buffer_text(tally_buffer *buffer) {
    if (!tally_buffer_reserve(buffer, 1) || buffer->failed)
        return NULL;
    buffer->data[buffer->length] = 0;
    return (const char *)buffer->data;
}
