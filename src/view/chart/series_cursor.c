#include "view/chart/series_cursor.h"

#include <math.h>

#include "base/array.h"

enum { PLACE_COLUMNS = 1 << TALLY_STEPS | 1 << TALLY_STRETCHES };

bool tally_read_axis(const char *text, tally_x_axis *axis) {
    static const char *const WORDS[] = {"step", "epoch", "time", "elapsed", "series:"};
    for (*axis = (tally_x_axis){0}; axis->kind < TALLY_X_SERIES; axis->kind++)
        if (!text || strcmp(text, WORDS[axis->kind]) == 0)
            return true;
    size_t length = strlen(WORDS[TALLY_X_SERIES]);
    bool has_prefix = strncmp(text, WORDS[TALLY_X_SERIES], length) == 0;
    axis->series = has_prefix ? text + length : text;
    return has_prefix;
}

static tally_status read_rows(tally_point_block *block, const tally_store *store, size_t segment,
                              size_t series, unsigned wanted, tally_error *error) {
    TALLY_TRY(tally_store_column(store, segment, tally_rows_column(series), &block->rows, error));
    for (size_t column = 0; column < TALLY_ROW_COLUMNS; column++) {
        tally_doubles *numbers = &block->of_rows[column];
        if (!(wanted >> column & 1))
            continue;
        TALLY_TRY(tally_store_column(store, segment, column, numbers, error));
        /* In place, since a point's row is never below its own index. */
        for (size_t index = 0; index < block->rows.count; index++)
            numbers->items[index] = numbers->items[(int)block->rows.items[index]];
    }
    return TALLY_OK;
}

static tally_status next_block(tally_point_block *block, const tally_store *store, size_t series,
                               unsigned wanted, tally_error *error) {
    block->values.count = 0;
    while (tally_store_summary(store, series) && block->next_segment < store->segment_count) {
        size_t segment = block->next_segment++;
        TALLY_TRY(
            tally_store_column(store, segment, tally_values_column(series), &block->values, error));
        if (block->values.count)
            return read_rows(block, store, segment, series, wanted, error);
    }
    return TALLY_OK;
}

static bool comes_after(const tally_point_block *other, size_t at, const tally_point_block *own,
                        size_t index) {
    double stretch = other->of_rows[TALLY_STRETCHES].items[at];
    return stretch != own->of_rows[TALLY_STRETCHES].items[index]
               ? stretch > own->of_rows[TALLY_STRETCHES].items[index]
               : other->of_rows[TALLY_STEPS].items[at] > own->of_rows[TALLY_STEPS].items[index];
}

/* Moves through the other series to the point at `index`: back, if the steps have gone back. */
static tally_status find_other(tally_series_cursor *cursor, const tally_store *store, size_t series,
                               size_t index, tally_error *error) {
    tally_point_block *other = &cursor->other;
    size_t at = cursor->other_at;
    double step = cursor->block.of_rows[TALLY_STEPS].items[index];
    while (at && comes_after(other, at - 1, &cursor->block, index))
        at--;
    if (at) {
        cursor->other_value = other->values.items[at - 1];
    } else if (cursor->other_at || !other->next_segment || step < cursor->last_step) {
        other->next_segment = other->values.count = 0;
        cursor->other_value = NAN;
    }
    cursor->last_step = step;
    for (;;) {
        for (; at < other->values.count && !comes_after(other, at, &cursor->block, index); at++)
            cursor->other_value = other->values.items[at];
        cursor->other_at = at;
        size_t count = other->values.count;
        if (at < count)
            return TALLY_OK;
        TALLY_TRY(next_block(other, store, series, PLACE_COLUMNS, error));
        if (!other->values.count) { /* The last block is still there, to go back in. */
            other->values.count = count;
            return TALLY_OK;
        }
        at = 0;
    }
}

tally_status tally_series_cursor_next(tally_series_cursor *cursor, const tally_loaded_run *run,
                                      tally_error *error) {
    static const int COLUMNS[] = {TALLY_STEPS, TALLY_EPOCHS, TALLY_TIMES, TALLY_TIMES, TALLY_STEPS};
    const tally_store *store = cursor->superseded ? &run->superseded : &run->live;
    tally_x_kind kind = cursor->axis.kind;
    unsigned wanted = kind == TALLY_X_SERIES ? PLACE_COLUMNS : 1U << COLUMNS[kind];
    TALLY_TRY(next_block(&cursor->block, store, tally_loaded_series(run, cursor->name),
                         wanted | cursor->row_columns, error));
    size_t count = cursor->block.values.count;
    cursor->x = cursor->block.of_rows[COLUMNS[kind]].items;
    if (kind < TALLY_X_ELAPSED)
        return TALLY_OK;
    if (!TALLY_RESERVE(cursor->computed.items, cursor->computed.capacity, count))
        return tally_fail_memory(error);
    size_t other = kind == TALLY_X_SERIES ? tally_loaded_series(run, cursor->axis.series) : 0;
    for (size_t index = 0; index < count; index++) {
        if (kind == TALLY_X_SERIES)
            TALLY_TRY(find_other(cursor, store, other, index, error));
        cursor->computed.items[index] = kind == TALLY_X_SERIES
                                            ? cursor->other_value
                                            : cursor->x[index] - run->extent.first_time;
    }
    cursor->x = cursor->computed.items;
    return TALLY_OK;
}

static void free_block(tally_point_block *block) {
    free(block->values.items);
    free(block->rows.items);
    for (size_t column = 0; column < TALLY_ROW_COLUMNS; column++)
        free(block->of_rows[column].items);
}

void tally_series_cursor_free(tally_series_cursor *cursor) {
    free_block(&cursor->block);
    free_block(&cursor->other);
    free(cursor->computed.items);
}
