#include "view/board/store.h"

#include <math.h>

#include "base/array.h"

/* A live run adds a few rows at a time. While its last segment is below either of these, the next
 * batch starts from it, so that segments do not pile up. */
enum { SMALL_ROWS = 32, SMALL_POINTS = 4096 };

typedef enum packing { EVEN, SINGLES, DOUBLES } packing;

/* A segment starts with one of these for each column. */
typedef struct column_head {
    uint32_t offset;
    uint32_t count : 30, packing : 2;
} column_head;

/* ---- Columns ---- */

/* Only of whole numbers, whose arithmetic is exact. */
static bool is_even(const double *numbers, size_t count, double stride) {
    if (stride != floor(stride) || numbers[0] != floor(numbers[0]) ||
        !(fabs(numbers[0]) + fabs(stride) * (double)count < 0x1p53))
        return false;
    double expected = numbers[0];
    for (size_t index = 0; index < count; index++, expected += stride)
        if (numbers[index] != expected)
            return false;
    return true;
}

static bool put_singles(tally_buffer *out, const double *numbers, size_t count) {
    uint8_t *singles = out->data + out->length;
    for (size_t index = 0; index < count; index++) {
        float single = (float)numbers[index];
        if (single != numbers[index] && !isnan(single))
            return false;
        memcpy(singles + index * sizeof single, &single, sizeof single);
    }
    out->length += count * sizeof(float);
    return true;
}

static packing put_column(tally_buffer *out, const double *numbers, size_t count) {
    if (!count || !tally_buffer_reserve(out, count * sizeof *numbers))
        return DOUBLES;
    if (count > 4 && is_even(numbers, count, numbers[1] - numbers[0])) {
        tally_put_bytes(out, numbers, 2 * sizeof *numbers);
        return EVEN;
    }
    if (put_singles(out, numbers, count))
        return SINGLES;
    tally_put_bytes(out, numbers, count * sizeof *numbers);
    return DOUBLES;
}

/* In place: the packed bytes are at the start. */
static void unpack(double *numbers, size_t count, packing form) {
    if (form == EVEN) {
        double first = numbers[0], stride = numbers[1] - first;
        for (int index = 2; index < (int)count; index++)
            numbers[index] = first + stride * index;
    }
    for (size_t index = count; form == SINGLES && index--;) {
        float single;
        memcpy(&single, (uint8_t *)numbers + index * sizeof single, sizeof single);
        numbers[index] = single;
    }
}

tally_status tally_store_column(const tally_store *store, size_t segment, size_t column,
                                tally_doubles *numbers, tally_error *error) {
    const tally_spooled *bytes = &store->segments[segment].bytes;
    column_head head = {0};
    numbers->count = 0;
    if (column < store->segments[segment].column_count)
        TALLY_TRY(
            tally_spool_read(store->spool, bytes, column * sizeof head, &head, sizeof head, error));
    size_t count = head.count;
    if (!count)
        return TALLY_OK;
    if (!TALLY_RESERVE(numbers->items, numbers->capacity, count))
        return tally_fail_memory(error);
    size_t size = head.packing == EVEN      ? 2 * sizeof(double)
                  : head.packing == SINGLES ? count * sizeof(float)
                                            : count * sizeof(double);
    TALLY_TRY(tally_spool_read(store->spool, bytes, head.offset, numbers->items, size, error));
    unpack(numbers->items, count, head.packing);
    numbers->count = count;
    return TALLY_OK;
}

/* ---- Batches ---- */

void tally_row_batch_clear(tally_row_batch *batch) {
    for (size_t index = 0; index < batch->column_count; index++) {
        tally_doubles *column = &batch->columns[index];
        /* Else each column would come to keep the most that it has ever needed. */
        if (column->capacity > 8 * column->count + 64) {
            free(column->items);
            *column = (tally_doubles){0};
        }
        column->count = 0;
    }
    batch->summary_count = batch->row_count = batch->point_count = 0;
    batch->has_last_segment = false;
}

void tally_row_batch_free(tally_row_batch *batch) {
    for (size_t index = 0; index < batch->column_count; index++)
        free(batch->columns[index].items);
    free(batch->columns);
    free(batch->summaries);
    tally_buffer_free(&batch->packed);
    *batch = (tally_row_batch){0};
}

static bool make_columns(tally_row_batch *batch, size_t series_count) {
    return TALLY_EXTEND(batch->columns, batch->column_count, batch->column_capacity,
                        tally_values_column(series_count), 0) &&
           TALLY_EXTEND(batch->summaries, batch->summary_count, batch->summary_capacity,
                        series_count, 0);
}

static tally_status begin(tally_row_batch *batch, const tally_store *store, tally_error *error) {
    if (!make_columns(batch, store->series_count))
        return tally_fail_memory(error);
    const tally_segment *last =
        store->segment_count ? &store->segments[store->segment_count - 1] : NULL;
    if (!last || (last->row_count >= SMALL_ROWS && last->point_count >= SMALL_POINTS) ||
        last->row_count >= SMALL_POINTS || last->point_count >= (size_t)SMALL_POINTS * SMALL_ROWS)
        return TALLY_OK;
    for (size_t index = 0; index < last->column_count; index++)
        TALLY_TRY(tally_store_column(store, store->segment_count - 1, index, &batch->columns[index],
                                     error));
    batch->row_count = last->row_count;
    batch->point_count = last->point_count;
    batch->has_last_segment = true;
    return TALLY_OK;
}

static inline bool append(tally_doubles *column, double number) {
    if (!TALLY_RESERVE(column->items, column->capacity, column->count + 1))
        return false;
    column->items[column->count++] = number;
    return true;
}

/* For a point that does not continue a run of points in every row. */
static bool append_row(tally_doubles *rows, size_t points_before, size_t row) {
    while (rows->count < points_before)
        if (!append(rows, (double)rows->count))
            return false;
    return append(rows, (double)row);
}

tally_status tally_row_batch_add(tally_row_batch *batch, const tally_store *store,
                                 const tally_row *row, size_t stretch, const bool *wanted,
                                 tally_error *error) {
    if (!batch->row_count)
        TALLY_TRY(begin(batch, store, error));
    tally_doubles *columns = batch->columns;
    if (!append(&columns[TALLY_STEPS], (double)row->step) ||
        !append(&columns[TALLY_EPOCHS], (double)row->epoch) ||
        !append(&columns[TALLY_TIMES], row->wall_time) ||
        !append(&columns[TALLY_STRETCHES], (double)stretch))
        return tally_fail_memory(error);
    size_t place = batch->row_count++;
    batch->point_count += row->count;
    for (const tally_point *point = row->points, *end = point + row->count; point < end; point++) {
        size_t series = point->series;
        if (wanted && !wanted[series])
            continue;
        if (series >= batch->summary_count && !make_columns(batch, series + 1))
            return tally_fail_memory(error);
        tally_doubles *pair = &batch->columns[tally_values_column(series)];
        if ((pair->count != place && !append_row(pair + 1, pair->count, place)) ||
            !append(pair, tally_to_double(point->value)))
            return tally_fail_memory(error);
        tally_summarize(&batch->summaries[series], row->step, &point->value);
    }
    return TALLY_OK;
}

bool tally_row_batch_pack(tally_row_batch *batch, tally_spool *spool) {
    tally_buffer *out = &batch->packed;
    size_t count = tally_values_column(batch->summary_count);
    tally_buffer_clear(out);
    if (!tally_buffer_reserve(out, count * sizeof(column_head)))
        return false;
    out->length = count * sizeof(column_head);
    for (size_t index = 0; index < count; index++) {
        const tally_doubles *column = &batch->columns[index];
        column_head head = {(uint32_t)out->length, (uint32_t)column->count, 0};
        head.packing = put_column(out, column->items, column->count);
        memcpy(out->data + index * sizeof head, &head, sizeof head);
    }
    batch->segment = (tally_segment){{0}, count, batch->row_count, batch->point_count};
    return !out->failed && tally_spool_put(spool, out, &batch->segment.bytes);
}

/* ---- The store ---- */

bool tally_store_take(tally_store *store, tally_row_batch *batch) {
    if (!TALLY_RESERVE(store->segments, store->segment_capacity, store->segment_count + 1) ||
        !TALLY_EXTEND(store->summaries, store->series_count, store->series_capacity,
                      batch->summary_count, 0)) {
        tally_spool_drop(store->spool, &batch->segment.bytes);
        return false;
    }
    if (batch->has_last_segment)
        tally_spool_drop(store->spool, &store->segments[--store->segment_count].bytes);
    store->segments[store->segment_count++] = batch->segment;
    for (size_t series = 0; series < batch->summary_count; series++) {
        store->used_series_count +=
            batch->summaries[series].count && !store->summaries[series].count;
        tally_join_summaries(&store->summaries[series], &batch->summaries[series]);
    }
    tally_row_batch_clear(batch);
    return true;
}

void tally_store_free(tally_store *store) {
    for (size_t index = 0; index < store->segment_count; index++)
        tally_spool_drop(store->spool, &store->segments[index].bytes);
    free(store->segments);
    free(store->summaries);
    *store = (tally_store){.spool = store->spool};
}
