/* Splitting CSV into fields, and finding how a file is laid out. */
#ifndef TALLY_FORMATS_TABLE_CSV_FIELDS_H
#define TALLY_FORMATS_TABLE_CSV_FIELDS_H

#include "formats/table/records.h"

typedef enum tally_fields_state {
    TALLY_FIELDS_END,
    TALLY_FIELDS_READ,
    TALLY_FIELDS_UNREADABLE /* A line with a NUL, or with a quote that is never closed. */
} tally_fields_state;

typedef struct tally_csv_fields {
    char separator; /* ' ' stands for any run of spaces and tabs. */

    /* The record last read, which is never blank. It lives until the next call. */
    tally_fields_state state;
    tally_line_place start; /* Just before it. */
    bool is_comment;        /* It began with "# ", which is not in its first field. */
    tally_cell *cells;      /* With no column. Unquoted; trimmed if they had no quotes; or empty. */
    size_t count;
    size_t filled_end; /* Just after the last that is not empty. */

    size_t capacity;
    tally_buffer joined; /* The lines of a record that has several. */
    tally_buffer unquoted;
} tally_csv_fields;

void tally_csv_fields_free(tally_csv_fields *fields);
tally_status tally_csv_next_fields(tally_csv_fields *fields, tally_lines *lines,
                                   tally_error *error);

/* What a record's fields are like. */
typedef struct tally_csv_shape {
    size_t filled;
    size_t numbers;
    bool starts_with_number; /* Of the first field that is not empty. */
    bool starts_with_axis;
    bool has_axis; /* A field is surely the name of the step or the epoch. */
} tally_csv_shape;

tally_csv_shape tally_csv_shape_of(const tally_csv_fields *fields);

typedef struct tally_csv_layout {
    bool found;
    char separator;
    tally_line_place header;
    tally_sightings above; /* Lines above the header. */
    bool has_data_above;
} tally_csv_layout;

/* From the first lines. TALLY_FORMAT for a table of numbers with no header. */
tally_status tally_csv_find_layout(tally_csv_fields *fields, tally_lines *lines,
                                   tally_csv_layout *layout, tally_error *error);

#endif
