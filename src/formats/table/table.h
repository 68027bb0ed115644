/* A table that is being read: source.c drives it, row.c makes its rows, report.c tells the rest. */
#ifndef TALLY_FORMATS_TABLE_TABLE_H
#define TALLY_FORMATS_TABLE_TABLE_H

#include "formats/source.h"
#include "formats/table/columns.h"

typedef struct tally_table_sightings {
    tally_sightings lines;
    uint64_t last;
} tally_table_sightings;

/* What one pass over the table has met, by line. */
typedef struct tally_table_pass {
    int64_t lines; /* That held a number. */
    tally_table_sightings wordy;
    tally_table_sightings wordy_steps;
    tally_table_sightings stepless;
    tally_table_sightings repeats;
    tally_table_sightings blanks; /* A null or a dash. */
    tally_table_sightings missing_words;
    tally_table_sightings percentages;
    tally_table_sightings thousands;
    tally_table_sightings assumed_points;
    tally_table_sightings floored_epochs;
    tally_table_sightings zoneless;
} tally_table_pass;

typedef struct tally_table {
    tally_source base;
    tally_lines lines;
    tally_records *records;
    tally_columns columns;
    uint64_t scanned_size;
    tally_table_pass pass;

    tally_row row;
    tally_point *points;
    size_t point_capacity;
    uint32_t *places; /* By series: where in `points` it was last put. */
    size_t place_count;
    size_t place_capacity;
} tally_table;

/* Makes the row of the record that was just read. Its count is 0 if the record gives none. */
tally_status tally_table_make_row(tally_table *table, tally_error *error);

void tally_table_report(tally_source *source);

#endif
