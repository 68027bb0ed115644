/* Numbers as people and programs write them in a table. */
#ifndef TALLY_FORMATS_TABLE_NUMERAL_H
#define TALLY_FORMATS_TABLE_NUMERAL_H

#include "formats/text.h"

typedef enum tally_numeral_kind {
    TALLY_NUMERAL_TEXT,   /* No number. */
    TALLY_NUMERAL_DIGITS, /* Written in digits. */
    TALLY_NUMERAL_WORD,   /* NaN, an infinity, true or false. */
    TALLY_NUMERAL_MISSING /* NA, null or the like: NaN among numbers, but also found among texts. */
} tally_numeral_kind;

/* Bits. */
enum { TALLY_DECIMAL_POINT = 1, TALLY_DECIMAL_COMMA = 2 };

typedef struct tally_numeral {
    tally_numeral_kind kind;
    unsigned shows; /* The decimal mark that its writer must have used, or 0. */
    /* The mark in one like 1,234 or 1.234, which may instead separate thousands; else 0. */
    unsigned doubtful;
    bool percent;
    tally_value value;   /* An int if it is written as one and fits; else the nearest double. */
    tally_value grouped; /* For one with a doubtful mark: its value if that separates thousands. */
} tally_numeral;

void tally_scan_numeral(tally_text text, tally_numeral *numeral);

/* With `thousands`, a doubtful mark is no decimal mark. */
static inline tally_value tally_numeral_value(const tally_numeral *numeral, bool thousands) {
    return thousands && numeral->doubtful ? numeral->grouped : numeral->value;
}

#endif
