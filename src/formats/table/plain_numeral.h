/* A short cut for numbers as programs write them: -12, 0.25, 1.5e-05. It reads many digits at a
 * time, and gives just what tally_scan_numeral would. */
#ifndef TALLY_FORMATS_TABLE_PLAIN_NUMERAL_H
#define TALLY_FORMATS_TABLE_PLAIN_NUMERAL_H

#include "formats/table/records.h"

/* Scans the number that `text` starts with, and returns its length. That is 0, and the numeral is
 * of no use, unless it is plain. What follows it is for the caller to judge. */
size_t tally_scan_plain(tally_text text, tally_numeral *numeral);

/* Takes up to `most` fields that are plain numbers and nothing else from the start of `rest`, and
 * returns their count. The separator after the last stays in `rest`. The cells get no column. */
size_t tally_take_plain_cells(tally_text *rest, char separator, tally_cell *cells, size_t most);

#endif
