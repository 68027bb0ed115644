/* Every point of a run, by series, so that a chart reads only its own.
 *
 * Rows are gathered in a batch, which is packed into a segment: a list of columns of doubles. Four
 * describe the rows, and each series has two: its values, and the rows that they are in, which is
 * empty if those are the first rows without a gap. A column that rises evenly takes 16 bytes, and
 * one of float32 values 4 bytes a number. */
#ifndef TALLY_VIEW_BOARD_STORE_H
#define TALLY_VIEW_BOARD_STORE_H

#include <math.h>

#include "view/board/spool.h"
#include "view/runs/summary.h"

enum {
    TALLY_STEPS,
    TALLY_EPOCHS,
    TALLY_TIMES,
    TALLY_STRETCHES, /* Rising numbers that tell the superseded rows of two rollbacks apart. */
    TALLY_ROW_COLUMNS
};

static inline size_t tally_values_column(size_t series) { return TALLY_ROW_COLUMNS + 2 * series; }
static inline size_t tally_rows_column(size_t series) { return tally_values_column(series) + 1; }

/* A store has only doubles, so a whole one is taken for an int, and goes without its ".0". */
static inline tally_value tally_stored_value(double number) {
    bool is_whole = fabs(number) < 0x1p53 && number == (double)(int64_t)number;
    return is_whole ? tally_int((int64_t)number) : tally_float(number);
}

/* All zeros is empty. Its owner frees `items`. */
typedef struct tally_doubles {
    double *items;
    size_t count, capacity;
} tally_doubles;

typedef struct tally_segment {
    tally_spooled bytes;
    size_t column_count, row_count, point_count;
} tally_segment;

/* Set `spool`, and leave the rest zero. */
typedef struct tally_store {
    tally_spool *spool;
    tally_segment *segments;
    size_t segment_count, segment_capacity;
    tally_series_summary *summaries; /* By series number. */
    size_t series_count, series_capacity;
    size_t used_series_count; /* Of those that have a point. */
} tally_store;

/* Leaves it empty. */
void tally_store_free(tally_store *store);

/* NULL unless the series has a point. Takes TALLY_NO_NAME. */
static inline const tally_series_summary *tally_store_summary(const tally_store *store,
                                                              size_t series) {
    return series < store->series_count && store->summaries[series].count
               ? &store->summaries[series]
               : NULL;
}

/* A column that the segment lacks is empty. */
tally_status tally_store_column(const tally_store *store, size_t segment, size_t column,
                                tally_doubles *numbers, tally_error *error);

/* All zeros is empty. It keeps its memory from one use to the next. */
typedef struct tally_row_batch {
    tally_doubles *columns;
    tally_series_summary *summaries; /* Of the points that the store does not have yet. */
    size_t column_count, column_capacity, summary_count, summary_capacity;
    size_t row_count, point_count;
    bool has_last_segment; /* It started as a copy of that, which it will replace. */
    tally_buffer packed;
    tally_segment segment;
} tally_row_batch;

void tally_row_batch_clear(tally_row_batch *batch);
void tally_row_batch_free(tally_row_batch *batch);

/* Adds the points of those series that are `wanted`, which goes by number, or is NULL for all. The
 * batch is for `store` until it is cleared. */
tally_status tally_row_batch_add(tally_row_batch *batch, const tally_store *store,
                                 const tally_row *row, size_t stretch, const bool *wanted,
                                 tally_error *error);

static inline bool tally_row_batch_is_full(const tally_row_batch *batch) {
    enum { POINTS = 1 << 17, POINTS_A_SERIES = 64, MOST_POINTS = 1 << 20, ROWS = 1 << 15 };
    return batch->row_count >= ROWS || batch->point_count >= MOST_POINTS ||
           batch->point_count >= POINTS + POINTS_A_SERIES * batch->summary_count;
}

/* Moving a batch to its store takes two calls, since only the second, which is quick, changes the
 * store. It clears the batch. Both are false if memory is short. */
bool tally_row_batch_pack(tally_row_batch *batch, tally_spool *spool);
bool tally_store_take(tally_store *store, tally_row_batch *batch);

#endif
