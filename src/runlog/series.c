#include "runlog/series.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/utf8.h"

void tally_series_table_free(tally_series_table *table) {
    free(table->items);
    free(table->by_name);
    tally_names_free(&table->names);
    *table = (tally_series_table){0};
}

bool tally_series_extend(tally_series_table *table, size_t count) {
    return TALLY_EXTEND(table->items, table->count, table->capacity, count, 0);
}

static bool is_name(const char *text, size_t length) {
    return length && length <= TALLY_MAX_SERIES_BYTES && tally_utf8_is_valid(text, length);
}

/* The name is new, and there is room for the series. */
static bool give_name(tally_series_table *table, uint32_t series, const char *text, size_t length) {
    if (!TALLY_RESERVE(table->by_name, table->by_name_capacity, table->names.count + 1))
        return false;
    uint32_t number = tally_names_add(&table->names, text, length);
    if (number == TALLY_NO_NAME)
        return false;
    table->by_name[number] = series;
    table->items[series].name = table->names.texts[number];
    return true;
}

uint32_t tally_series_number(tally_series_table *table, const char *name) {
    size_t length = strlen(name);
    uint32_t number = tally_names_find(&table->names, name, length);
    if (number != TALLY_NO_NAME)
        return table->by_name[number];
    uint32_t series = (uint32_t)table->count;
    if (series >= TALLY_MAX_SERIES || !is_name(name, length) ||
        !tally_series_extend(table, series + 1))
        return TALLY_NO_NAME;
    if (give_name(table, series, name, length))
        return series;
    table->count--;
    return TALLY_NO_NAME;
}

void tally_put_name(tally_buffer *buffer, const tally_log_series *series) {
    tally_put_sized(buffer, series->name, series->name ? strlen(series->name) : 0);
}

void tally_put_names(tally_buffer *buffer, const tally_series_table *table, size_t first) {
    tally_put_varint(buffer, first);
    for (size_t series = first; series < table->count; series++)
        tally_put_name(buffer, &table->items[series]);
}

tally_status tally_get_name(tally_cursor *cursor, tally_series_table *table, uint32_t series) {
    tally_cursor name = tally_get_sized(cursor);
    const char *text = (const char *)name.at;
    size_t length = tally_cursor_left(&name);
    if (name.failed)
        return TALLY_FORMAT;
    if (table->items[series].name || !is_name(text, length) ||
        tally_names_find(&table->names, text, length) != TALLY_NO_NAME)
        return TALLY_OK;
    return give_name(table, series, text, length) ? TALLY_OK : TALLY_NO_MEMORY;
}

tally_status tally_get_names(tally_cursor *cursor, uint64_t offset, tally_series_table *table) {
    uint64_t series = tally_get_varint(cursor);
    /* Each earlier series took a byte of the file, so a small file cannot ask for a large table. */
    if (cursor->failed || series > offset)
        return TALLY_FORMAT;
    for (; tally_cursor_left(cursor); series++) {
        if (series >= TALLY_MAX_SERIES)
            return TALLY_FORMAT;
        if (!tally_series_extend(table, series + 1))
            return TALLY_NO_MEMORY;
        TALLY_TRY(tally_get_name(cursor, table, (uint32_t)series));
    }
    return TALLY_OK;
}

bool tally_series_last_points(const tally_series_table *table, uint32_t flags,
                              tally_point_array *points) {
    points->count = 0;
    for (uint32_t number = 0; number < table->count; number++) {
        const tally_log_series *series = &table->items[number];
        if (!series->name || !series->has_last || (series->flags & flags) != flags)
            continue;
        if (!TALLY_RESERVE(points->items, points->capacity, points->count + 1))
            return false;
        points->items[points->count++] =
            (tally_point){series->name, number, series->flags, series->last};
    }
    return true;
}
