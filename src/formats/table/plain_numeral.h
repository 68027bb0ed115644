/* A short cut for numbers as programs write them: -12, 0.25, 1.5e-05. It reads eight digits at a
 * time, and gives just what tally_scan_numeral would. */
#ifndef TALLY_FORMATS_TABLE_PLAIN_NUMERAL_H
#define TALLY_FORMATS_TABLE_PLAIN_NUMERAL_H

#include "formats/table/numeral.h"

/* Scans the number that `text` starts with, and returns its length. That is 0, and the numeral is
 * of no use, unless it is plain. What follows it is for the caller to judge. */
size_t tally_scan_plain(tally_text text, tally_numeral *numeral);

#endif
