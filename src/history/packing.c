/* The layout: a version; the count of rows, and their four columns; the count of series, and for
 * each its count of points and, unless that is 0, its name, kind, rows and values. Version 2 then
 * has a byte for each row, which says whether it is superseded. Counts are varints, and columns are
 * as they lie in memory. */
#include "history/packing.h"

#include <stdlib.h>

enum { VERSION = 2 };

static void put_series(const tally_held_series *series, tally_buffer *packed) {
    tally_put_varint(packed, series->count);
    if (!series->count)
        return;
    tally_put_sized(packed, series->name, strlen(series->name));
    tally_put_u8(packed, series->kind == TALLY_FLOAT);
    tally_put_u8(packed, series->rows != NULL);
    if (series->rows)
        tally_put_bytes(packed, series->rows, series->count * sizeof *series->rows);
    else
        tally_put_u32(packed, series->first_row);
    tally_put_bytes(packed, series->values, series->count * sizeof *series->values);
}

void tally_history_pack(const tally_history *history, tally_buffer *packed) {
    size_t count = history->row_count;
    tally_put_varint(packed, history->superseded ? VERSION : 1);
    tally_put_varint(packed, count);
    tally_put_bytes(packed, history->steps, count * sizeof *history->steps);
    tally_put_bytes(packed, history->epochs, count * sizeof *history->epochs);
    tally_put_bytes(packed, history->wall_times, count * sizeof *history->wall_times);
    tally_put_bytes(packed, history->lines, count * sizeof *history->lines);
    tally_put_varint(packed, history->series_count);
    for (size_t i = 0; i < history->series_count; i++)
        put_series(&history->series[i], packed);
    if (history->superseded)
        tally_put_bytes(packed, history->superseded, count);
}

/* Whatever a count is of takes a byte or more, which bounds what is allocated for it. */
static size_t get_count(tally_cursor *packed) {
    uint64_t count = tally_get_varint(packed);
    if (count > tally_cursor_left(packed) || count > UINT32_MAX)
        tally_cursor_fail(packed);
    return packed->failed ? 0 : count;
}

/* A copy of the next bytes with a NUL after them, or NULL. */
static void *get_copy(tally_cursor *packed, size_t size) {
    char *copy = calloc(size + 1, 1);
    if (copy)
        tally_get_into(packed, copy, size);
    return copy;
}

/* These two give false if memory is short. Nonsense fails the cursor. */

static bool get_rows(tally_cursor *packed, tally_history *history) {
    size_t count = history->row_count = get_count(packed);
    if (!(history->steps = get_copy(packed, count * sizeof *history->steps)) ||
        !(history->epochs = get_copy(packed, count * sizeof *history->epochs)) ||
        !(history->wall_times = get_copy(packed, count * sizeof *history->wall_times)) ||
        !(history->lines = get_copy(packed, count * sizeof *history->lines)))
        return false;
    for (size_t row = 0; row < count; row++) {
        history->line_count += history->lines[row] == history->line_count;
        if ((size_t)history->lines[row] + 1 != history->line_count)
            tally_cursor_fail(packed);
    }
    return true;
}

static bool get_series(tally_cursor *packed, size_t row_count, tally_held_series *series) {
    size_t count = series->count = get_count(packed);
    if (!count)
        return true;
    if (!(series->name = get_copy(packed, get_count(packed))))
        return false;
    series->kind = tally_get_u8(packed) ? TALLY_FLOAT : TALLY_INT;
    if (!tally_get_u8(packed))
        series->first_row = tally_get_u32(packed);
    else if (!(series->rows = get_copy(packed, count * sizeof *series->rows)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (tally_row_of_point(series, i) >= row_count)
            tally_cursor_fail(packed);
    return (series->values = get_copy(packed, count * sizeof *series->values)) != NULL;
}

static tally_status unpack(tally_cursor *packed, tally_history *history, tally_error *error) {
    uint64_t version = tally_get_varint(packed);
    if (version > VERSION)
        return tally_fail(error, TALLY_INVALID, "the history is from a newer steptally; upgrade");
    if (!get_rows(packed, history))
        return tally_fail_memory(error);
    size_t count = get_count(packed);
    if (!(history->series = calloc(count + 1, sizeof *history->series)))
        return tally_fail_memory(error);
    history->series_count = count;
    for (size_t i = 0; i < count; i++)
        if (!get_series(packed, history->row_count, &history->series[i]))
            return tally_fail_memory(error);
    if (version >= 2 && !(history->superseded = calloc(history->row_count + 1, sizeof(bool))))
        return tally_fail_memory(error);
    for (size_t row = 0; history->superseded && row < history->row_count; row++)
        history->superseded[row] = tally_get_u8(packed) != 0;
    if (packed->failed || tally_cursor_left(packed))
        return tally_fail(error, TALLY_INVALID, "the history is damaged; read its run again");
    return TALLY_OK;
}

tally_status tally_history_unpack(tally_cursor packed, tally_history **history,
                                  tally_error *error) {
    if (!(*history = calloc(1, sizeof **history)))
        return tally_fail_memory(error);
    atomic_init(&(*history)->references, 1);
    tally_status status = unpack(&packed, *history, error);
    if (status != TALLY_OK) {
        tally_history_free(*history);
        *history = NULL;
    }
    return status;
}
