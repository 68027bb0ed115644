#include "runlog/rows.h"

#include "base/array.h"
#include "base/limits.h"

/* The low bits of a group's head. Its count of points is above them. */
enum {
    STORED_FLOAT32 = 0,
    STORED_FLOAT64 = 1,
    STORED_INT = 2,
    STORED_MASK = 3,
    GROUP_TOTAL = 4,
    GROUP_JUMPS = 8, /* Its first series follows; else that is the one after the last group's. */
    GROUP_COUNT_SHIFT = 4
};

static inline unsigned form_of(const tally_point *point) {
    unsigned total = point->flags & TALLY_POINT_TOTAL ? GROUP_TOTAL : 0;
    if (point->value.kind == TALLY_INT)
        return STORED_INT | total;
    bool fits = tally_float((float)point->value.as_float).as_int == point->value.as_int;
    return (fits ? STORED_FLOAT32 : STORED_FLOAT64) | total;
}

static void put_values(tally_buffer *buffer, unsigned stored, const tally_point *points,
                       size_t count) {
    if (stored == STORED_INT) {
        for (size_t i = 0; i < count; i++)
            tally_put_signed(buffer, points[i].value.as_int);
        return;
    }
    size_t width = stored == STORED_FLOAT32 ? sizeof(float) : sizeof(double);
    if (!tally_buffer_reserve(buffer, count * width))
        return;
    uint8_t *at = buffer->data + buffer->length;
    buffer->length += count * width;
    if (stored == STORED_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            memcpy(at + i * width, &(float){(float)points[i].value.as_float}, sizeof(float));
    } else {
        for (size_t i = 0; i < count; i++)
            memcpy(at + i * width, &points[i].value.as_float, sizeof(double));
    }
}

void tally_put_row(tally_buffer *buffer, const tally_row *row, const uint32_t *numbers) {
    tally_put_varint(buffer, (uint64_t)row->sequence);
    tally_put_signed(buffer, row->step);
    tally_put_signed(buffer, row->epoch);
    tally_put_f64(buffer, row->wall_time);
    uint32_t expected = 0;
    for (size_t first = 0, end; first < row->count; first = end) {
        unsigned form = form_of(&row->points[first]);
        for (end = first + 1; end < row->count; end++)
            if (numbers[end] != numbers[end - 1] + 1 || form_of(&row->points[end]) != form)
                break;
        bool jumps = numbers[first] != expected;
        tally_put_varint(buffer,
                         (end - first) << GROUP_COUNT_SHIFT | (jumps ? GROUP_JUMPS : 0) | form);
        if (jumps)
            tally_put_varint(buffer, numbers[first]);
        put_values(buffer, form & STORED_MASK, row->points + first, end - first);
        expected = numbers[end - 1] + 1;
    }
}

bool tally_get_row_head(tally_cursor *cursor, tally_row *row) {
    uint64_t sequence = tally_get_varint(cursor);
    row->size = sizeof *row;
    row->sequence = (int64_t)sequence;
    row->step = tally_get_signed(cursor);
    row->epoch = tally_get_signed(cursor);
    row->wall_time = tally_get_f64(cursor);
    row->count = row->attachment_count = 0;
    row->points = NULL;
    row->attachments = NULL;
    row->is_aside = false;
    return !cursor->failed && sequence < TALLY_SEQUENCE_END;
}

static inline void get_group(tally_cursor *cursor, uint64_t head, uint32_t first, size_t count,
                             const tally_log_series *series, tally_point *points) {
    uint32_t flags = head & GROUP_TOTAL ? TALLY_POINT_TOTAL : 0;
    switch (head & STORED_MASK) {
    case STORED_FLOAT32: {
        const uint8_t *at = tally_get_bytes(cursor, count * sizeof(float));
        for (uint32_t i = 0; at && i < count; i++) {
            float number;
            memcpy(&number, at + i * sizeof number, sizeof number);
            points[i] = (tally_point){series[i].name, first + i, flags, tally_float(number)};
        }
        break;
    }
    case STORED_FLOAT64: {
        const uint8_t *at = tally_get_bytes(cursor, count * sizeof(double));
        for (uint32_t i = 0; at && i < count; i++) {
            double number;
            memcpy(&number, at + i * sizeof number, sizeof number);
            points[i] = (tally_point){series[i].name, first + i, flags, tally_float(number)};
        }
        break;
    }
    case STORED_INT:
        for (uint32_t i = 0; i < count; i++)
            points[i] = (tally_point){series[i].name, first + i, flags,
                                      tally_int(tally_get_signed(cursor))};
        break;
    default:
        tally_cursor_fail(cursor);
    }
}

static bool repeats_a_series(tally_series_table *table, const tally_point_array *points) {
    bool repeats = false;
    for (size_t i = 0; i < points->count; i++) {
        repeats |= table->items[points->items[i].series].marked;
        table->items[points->items[i].series].marked = true;
    }
    for (size_t i = 0; i < points->count; i++)
        table->items[points->items[i].series].marked = false;
    return repeats;
}

tally_status tally_get_points(tally_cursor *cursor, uint64_t offset, tally_series_table *table,
                              tally_point_array *points) {
    /* Each series was named earlier in the file, which bounds what a small file can ask for. */
    uint64_t limit = offset < TALLY_MAX_SERIES ? offset : TALLY_MAX_SERIES;
    uint64_t expected = 0;
    bool goes_back = false;
    tally_cursor rest = *cursor;
    points->count = 0;
    while (tally_cursor_left(&rest)) {
        uint64_t head = tally_get_varint(&rest), count = head >> GROUP_COUNT_SHIFT;
        uint64_t first = head & GROUP_JUMPS ? tally_get_varint(&rest) : expected;
        if (!count || first > limit || count > limit - first || count > limit - points->count)
            return TALLY_FORMAT;
        if ((first + count > table->count && !tally_series_extend(table, first + count)) ||
            !TALLY_RESERVE(points->items, points->capacity, points->count + count))
            return TALLY_NO_MEMORY;
        get_group(&rest, head, (uint32_t)first, count, table->items + first,
                  points->items + points->count);
        points->count += count;
        goes_back |= first < expected;
        expected = first + count;
    }
    return rest.failed || (goes_back && repeats_a_series(table, points)) ? TALLY_FORMAT : TALLY_OK;
}
