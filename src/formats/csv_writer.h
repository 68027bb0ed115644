/* Writing rows as CSV (RFC 4180): step, epoch and wall_time, then a column a series.
 *
 * A name that a spreadsheet would take for a formula gets an apostrophe in front. So does one that
 * already looks guarded, which lets tally_csv_unguard undo it. When memory is short, `out` fails.
 */
#ifndef TALLY_FORMATS_CSV_WRITER_H
#define TALLY_FORMATS_CSV_WRITER_H

#include "base/buffer.h"
#include "base/names.h"

#define TALLY_CSV_LINE_END "\r\n"

/* All zeros is a table with no series. It serves the rows of one run or reader. */
typedef struct tally_csv_writer {
    tally_names columns; /* The series, in the order of their columns. A caller may add more. */

    tally_numbers column_of; /* By series number. */
    uint32_t *cells; /* By column: 1 + the index of a point in the row being written; else 0. */
    size_t cell_count, cell_capacity;
} tally_csv_writer;

void tally_csv_writer_free(tally_csv_writer *writer);

/* A cell of text, guarded and quoted as it needs. */
void tally_csv_put_name(tally_buffer *out, const char *name);
void tally_csv_put_header(tally_buffer *out, const tally_csv_writer *writer);

/* Takes the columns from a line that tally_csv_put_header wrote: TALLY_FORMAT for any other. */
tally_status tally_csv_adopt_header(tally_csv_writer *writer, const char *line, size_t length);

/* One line with a cell for every column. A series that has no column gets one first. */
void tally_csv_put_row(tally_buffer *out, tally_csv_writer *writer, const tally_row *row);

/* How many bytes, 0 or 1, to skip in a header's cell to get the series' name. */
size_t tally_csv_unguard(const char *cell, size_t length);

#endif
