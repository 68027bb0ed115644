/* Numbers and times in words for people, and comparing values exactly. */
#ifndef TALLY_VIEW_TEXT_PHRASES_H
#define TALLY_VIEW_TEXT_PHRASES_H

#include "base/error.h"

/* Returned by value, so that a call can stand among the arguments of printf. */
typedef struct tally_phrase {
    char text[80];
} tally_phrase;

tally_phrase tally_phrased(const char *format, ...) TALLY_PRINTF(1);
tally_phrase tally_grouped(int64_t number);                  /* 1,234,567 */
tally_phrase tally_counted(int64_t count, const char *noun); /* 1 row, 2 rows */
tally_phrase tally_rounded(double number, int digits);       /* 0.0003, 1.5e-7, NaN */
tally_phrase tally_brief(tally_value value);      /* An int in full, a float to 3 to 5 digits. */
tally_phrase tally_exact(tally_value value);      /* The shortest text that reads back the same. */
tally_phrase tally_duration(double seconds);      /* 2 h 5 min */
tally_phrase tally_age(double wall_time);         /* 5 min ago */
tally_phrase tally_time_of_day(double wall_time); /* 14:03:59, local */

/* The sign of left - right, also where an int has no exact double. Neither may be NaN. */
static inline int tally_compare_values(tally_value left, tally_value right) {
    if (left.kind == TALLY_FLOAT && right.kind == TALLY_FLOAT)
        return (left.as_float > right.as_float) - (left.as_float < right.as_float);
    /* A long double holds every int64 and every double. */
    long double first = left.kind == TALLY_INT ? (long double)left.as_int : left.as_float;
    long double second = right.kind == TALLY_INT ? (long double)right.as_int : right.as_float;
    return (first > second) - (first < second);
}

/* A NaN is the same as a NaN, and 3 as 3.0. */
bool tally_same_value(tally_value left, tally_value right);

#endif
