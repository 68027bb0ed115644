/* A whole run in memory: the rows' fields once, and each series' values with their rows. */
#ifndef TALLY_HISTORY_HISTORY_H
#define TALLY_HISTORY_HISTORY_H

#include <stdatomic.h>

#include "steptally/read.h"

typedef union tally_held_value {
    int64_t as_int;
    double as_float;
} tally_held_value;

typedef struct tally_held_series {
    tally_held_value *values;
    size_t count;
    size_t capacity;
    tally_kind kind;
    uint32_t first_row;
    uint32_t last_row;
    uint32_t *rows; /* Of each point. NULL while it has one in every row since `first_row`. */
    size_t row_capacity;
    char *name;
    void
        *fields; /* With `rows`: its steps, epochs and wall times, gathered when first asked for. */
} tally_held_series;

/* Its name and its content are those of the reader that listed it. */
typedef struct tally_held_attachment {
    int64_t step, epoch;
    double wall_time;
    tally_attachment listed;
    bool is_superseded;
} tally_held_attachment;

struct tally_history {
    atomic_size_t references; /* The caller's, and one for each Arrow stream. */

    int64_t *steps;
    int64_t *epochs;
    double *wall_times;
    uint32_t *lines;  /* The line of the table that each row is on. */
    bool *superseded; /* NULL unless the reader gave such rows too. */
    size_t row_count;
    size_t step_capacity, epoch_capacity, time_capacity, line_capacity, superseded_capacity;
    size_t line_count;
    uint32_t line_start; /* The first row of the last line. */

    tally_held_series *series;
    size_t series_count;
    size_t series_capacity;

    tally_event **events;
    size_t event_count;
    size_t event_capacity;

    tally_held_attachment *attachments;
    size_t attachment_count;
    size_t attachment_capacity;
};

static inline size_t tally_row_of_point(const tally_held_series *series, size_t index) {
    return series->rows ? series->rows[index] : series->first_row + index;
}

static inline double tally_double_at(const tally_held_series *series, size_t index) {
    tally_held_value value = series->values[index];
    return series->kind == TALLY_INT ? (double)value.as_int : value.as_float;
}

#endif
