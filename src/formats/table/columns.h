/* What a table's columns hold, from a first pass over its lines, and so what each is for.
 *
 * tools.c has the keys. The step is the first of these that the table has, and a line without
 * one has that of the line before:
 *
 * 1. A key that is surely a step, such as "step" or "global_step".
 * 2. One that may be, such as "iteration" or "steps", if it holds whole numbers. One with gaps
 *    or many falls, such as an episode's length, gives way to an epoch or a count that rises with
 *    each line.
 * 3. The epoch, even if it repeats or goes back, as after a restart.
 * 4. A count that tells the lines apart, such as "num_updates" or "episode". It also takes the
 *    place of an epoch that has many lines, and stays a series.
 * 5. The lines, counted from 0.
 *
 * A count of the second or fourth kind that starts again with each epoch, as MMCV's "iter" does,
 * goes on from the last line of the epoch before.
 *
 * The wall time is "wall_time"; else a key such as "timestamp" or "time", unless it holds
 * durations; else any column of dates. */
#ifndef TALLY_FORMATS_TABLE_COLUMNS_H
#define TALLY_FORMATS_TABLE_COLUMNS_H

#include "formats/table/numeral.h"
#include "formats/table/records.h"
#include "formats/table/roles.h"

typedef struct tally_column {
    tally_claim claim;
    tally_role role;

    /* From the first pass. */
    uint64_t numbers;
    uint64_t dates;
    uint64_t texts;
    unsigned decimals; /* The decimal marks that its numbers show. */
    bool has_day_first;
    bool has_month_first;
    uint64_t doubtful_date; /* The line of the first that reads two ways. */
    /* Kept only for a column with a claim. */
    bool has_fraction;
    uint64_t falls;   /* Numbers that are not above the one before, */
    uint64_t repeats; /* and those of them that equal it. */
    double last_number;

    /* From reading. */
    uint32_t series;     /* TALLY_NO_NAME until it has a point. */
    bool is_in_training; /* Then its points in validation lines are another series: */
    uint32_t validation_series;
    tally_sightings strays; /* Cells that were left out. */
    char first_stray[48];
} tally_column;

typedef struct tally_columns {
    tally_column *all; /* Numbered as the records' columns are. */
    size_t count;
    size_t capacity;
    uint32_t with_role[TALLY_ROLE_SERIES]; /* TALLY_NO_NAME where none has it. */
    uint64_t lines;                        /* That hold a number. */
    unsigned decimals;                     /* Those that any column of numbers shows. */
    bool epoch_is_step;
    uint32_t doubtful_dates; /* A column that would have given the wall times, or TALLY_NO_NAME. */
} tally_columns;

/* Forgets all that was counted. */
void tally_clear_columns(tally_columns *columns);
/* Takes in the record last read, which has been scanned and holds a number. False if memory is
 * short. */
bool tally_count_record(tally_columns *columns, const tally_records *records);
/* From what has been counted, once all columns are added. */
void tally_assign_roles(tally_columns *columns, const tally_records *records);
/* Whether each cell reads by `guessed`, from the first lines, as it does by `whole`. */
bool tally_columns_agree(const tally_columns *guessed, const tally_columns *whole,
                         const tally_records *records);
/* Takes in the records' new columns, as series. False if memory is short. */
bool tally_add_columns(tally_columns *columns, const tally_records *records);

/* NULL if none has the role. */
static inline const tally_column *tally_column_with(const tally_columns *columns, tally_role role) {
    uint32_t number = columns->with_role[role];
    return number == TALLY_NO_NAME ? NULL : &columns->all[number];
}

/* The decimal marks that settle a number such as 1.234: its column's, or else the whole table's. */
static inline unsigned tally_decimals_for(const tally_columns *columns, size_t number) {
    unsigned own = columns->all[number].decimals;
    return own ? own : columns->decimals;
}

/* More often than restarts would explain. */
static inline bool tally_often_falls(const tally_column *column) {
    return 3 * column->falls > column->numbers;
}

/* A hyphen or a dash, as people type into a cell that has no value. */
static inline bool tally_is_dash(tally_text text) {
    if (text.length && tally_is_digit(*text.at))
        return false;
    return tally_text_is(text, "-") || tally_text_is(text, "--") ||
           tally_text_is(text, "\xE2\x80\x93") || tally_text_is(text, "\xE2\x80\x94");
}

/* Sets the numeral of each cell, and tells whether one is a number. Otherwise the line is a remark,
 * a rule or a row of units, and says nothing about the columns. */
bool tally_scan_record(tally_records *records);

#endif
