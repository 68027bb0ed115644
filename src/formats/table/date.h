/* Dates and times as they are written in a table. */
#ifndef TALLY_FORMATS_TABLE_DATE_H
#define TALLY_FORMATS_TABLE_DATE_H

#include "formats/text.h"

/* A number of seconds that is less, which is before 1973, is a duration and no wall time. */
#define TALLY_LEAST_TIME 1e8

/* Seconds since 1970. The two are equal unless it is written like 01/02/2024, and one is NaN if it
 * cannot be read in that order. */
typedef struct tally_date {
    double day_first;
    double month_first;
    bool has_zone; /* Without one it is taken as UTC. */
} tally_date;

/* False if the text is no date. */
bool tally_scan_date(tally_text text, tally_date *date);

#endif
