/* Printing rows one by one, without knowing those to come: as a table whose titles are printed
 * again when it gains a column, as name=value where that table is too wide, or as JSON lines.
 * Each attachment has a line of its own. */
#ifndef CLI_TERMINAL_ROWS_H
#define CLI_TERMINAL_ROWS_H

#include "steptally/read.h"
#include "view/text/phrases.h"

typedef struct row_column {
    const char *name; /* Borrowed from the rows. */
    int width;
    const tally_value *value; /* In the row being printed. */
} row_column;

/* Set the first four, and leave the rest zero. */
typedef struct row_printer {
    bool as_json, has_epochs, has_times;
    tally_reader *reader; /* That listed the attachments. */
    row_column *columns;
    size_t column_count, column_capacity;
    size_t *places; /* By series number: 1 plus its column, or 0. */
    size_t place_capacity;
    int step_width;
    bool has_printed, titles_are_stale;
} row_printer;

/* Makes room for a row that will be printed later. */
void rows_prepare(row_printer *printer, const tally_row *row);
void rows_print(row_printer *printer, const tally_row *row);

#endif
