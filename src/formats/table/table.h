/* A table that is being read: source.c drives it and reports on it, and row.c makes its rows. */
#ifndef TALLY_FORMATS_TABLE_TABLE_H
#define TALLY_FORMATS_TABLE_TABLE_H

#include "formats/source.h"
#include "formats/table/habits.h"

/* What one pass over the table has met, by line. */
typedef struct tally_table_pass {
    int64_t lines; /* That held a number. */
    tally_sightings wordy;
    tally_sightings wordy_steps;
    tally_sightings stepless;
    tally_sightings repeats;
    tally_sightings blanks; /* A null or a dash. */
    tally_sightings missing_words;
    tally_sightings percentages;
    tally_sightings thousands;
    tally_sightings assumed_points;
    tally_sightings floored_epochs;
    tally_sightings zoneless;
} tally_table_pass;

typedef struct tally_table {
    tally_source base;
    tally_lines lines;
    tally_records *records;
    tally_columns columns;
    tally_habits habits;
    uint64_t scanned_size; /* Of the file, when the columns last went by all of it. */
    bool is_guessing;      /* They go by its first lines, */
    tally_columns recount; /* and reading counts them anew. */
    size_t guessed_count;
    tally_table_pass pass;

    tally_line_kind line_kind;
    tally_row row;
    tally_point *points;
    size_t point_capacity;
    uint32_t *places; /* By series: where in `points` it was last put. */
    size_t place_count;
    size_t place_capacity;
} tally_table;

/* Makes the row of the record that was just read. Its count is 0 if the record gives none. */
tally_status tally_table_make_row(tally_table *table, tally_error *error);

#endif
