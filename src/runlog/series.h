/* A run log's series, by the numbers that its rows use for them. A number is never reused. */
#ifndef TALLY_RUNLOG_SERIES_H
#define TALLY_RUNLOG_SERIES_H

#include "base/buffer.h"
#include "base/names.h"

typedef struct tally_log_series {
    const char *name; /* NULL while it is lost. */
    tally_value last; /* The last live point, if `has_last`. */
    uint32_t flags;   /* Of that point. */
    bool has_last;
    bool marked;   /* Scratch, false between calls. */
    bool reported; /* A reader has said that the name is lost. */
} tally_log_series;

/* All zeros is an empty table. */
typedef struct tally_series_table {
    tally_log_series *items;
    size_t count;
    size_t capacity;
    tally_names names;
    uint32_t *by_name; /* The series of each of `names`. */
    size_t by_name_capacity;
} tally_series_table;

void tally_series_table_free(tally_series_table *table);

/* Makes sure that there are `count` series; new ones have no name. False if memory is short. */
bool tally_series_extend(tally_series_table *table, size_t count);

/* The series of that name, new if need be. TALLY_NO_NAME if it cannot be stored. */
uint32_t tally_series_number(tally_series_table *table, const char *name);

/* The payload of a names record for the series from `first` on. */
void tally_put_names(tally_buffer *buffer, const tally_series_table *table, size_t first);
/* Learns the names in such a payload, from the record at `offset`. Like the other
 * decoders it gives TALLY_FORMAT or TALLY_NO_MEMORY, with no message. */
tally_status tally_get_names(tally_cursor *cursor, uint64_t offset, tally_series_table *table);

/* A lost name is stored as an empty one. */
void tally_put_name(tally_buffer *buffer, const tally_log_series *series);
/* Gives an existing series the name that `cursor` is at, unless either is taken. */
tally_status tally_get_name(tally_cursor *cursor, tally_series_table *table, uint32_t series);

typedef struct tally_point_array {
    tally_point *items;
    size_t count;
    size_t capacity;
} tally_point_array;

/* The last live points that have all of `flags`. False if memory is short. */
bool tally_series_last_points(const tally_series_table *table, uint32_t flags,
                              tally_point_array *points);

#endif
