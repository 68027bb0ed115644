/* A table that is being read: source.c drives it, row.c makes its rows, and report.c its notes.
 *
 * What is read:
 *
 * - UTF-8, UTF-16, UTF-32 with a byte-order mark, and Windows-1252, with LF, CRLF or CR. All but
 *   UTF-8 need glibc's iconv modules; where a small container image lacks them, the error says
 *   so.
 * - A comma, a semicolon, a tab, "|" or runs of spaces between cells.
 * - A title or settings above the header, blank rows, "# " comments, pandas' index column, and a
 *   header that repeats or changes further down.
 * - A list of numbers, such as [0.5, 0.7], as the series name/0, name/1 and so on, in a CSV cell
 *   too. Any other list is left out. In CSV, [0.5] is one number.
 * - In JSONL, nested keys joined with "/", and NaN and Infinity, bare or as strings. null gives no
 *   point.
 * - Decimal points or commas, thousands separators, 25%, true and tensor(0.5), each as an int64
 *   or the nearest double. 1,234 and 1.234 are settled by the decimal marks in their column, and
 *   failing that in the whole table. If there are none, a point is a decimal mark and a comma is
 *   an error.
 * - nan, -nan(ind), 1.#QNAN, NA, #N/A, None and the like as NaN. An empty cell, a dash, and the
 *   NA that Keras writes for an epoch without validation give no point.
 * - Times as seconds to nanoseconds since 1970, ISO 8601, 31.12.2024, 12/31/24 1:00 PM or 31 Dec
 *   2024, in UTC unless a zone is given. Dates such as 01/02/2024 are left out unless another in
 *   the column shows the order.
 * - A last line with all of its cells but no line end, with an "info" note: the file may have
 *   been cut within that last cell.
 *
 * These are errors, each naming its line: a step that is not whole, two columns of one name, no
 * header, and more cells than the header has on over a quarter of the lines.
 *
 * columns.h says which column is the step and which the wall time. */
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
/* As a format's `report`. */
void tally_table_report(tally_source *source);

#endif
