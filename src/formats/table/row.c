/* From a record's cells to a row. */
#include <math.h>

#include "base/array.h"
#include "base/limits.h"
#include "formats/grouping.h"
#include "formats/series_names.h"
#include "formats/table/date.h"
#include "formats/table/table.h"

/* Seconds pass this in the year 5138, and milliseconds passed it in 1973. */
#define GREATEST_TIME 1e11

/* ---- One cell ---- */

/* Counts a line once, however many of its cells are alike. */
static void sight_line(const tally_table *table, tally_sightings *sightings) {
    if (sightings->last != table->records->line)
        tally_sight(sightings, table->records->line);
}

static void leave_out(tally_table *table, const tally_cell *cell) {
    tally_column *column = &table->columns.all[cell->column];
    if (column->role != TALLY_ROLE_LEFT_OUT &&
        (cell->form == TALLY_CELL_NULL || tally_is_dash(cell->text))) {
        sight_line(table, &table->pass.blanks);
        return;
    }
    if (!column->strays.count)
        snprintf(column->first_stray, sizeof column->first_stray, "%.*s",
                 tally_shown_length(cell->text), cell->text.at);
    tally_sight(&column->strays, table->records->line);
}

/* Whether the mark in 1,234 or 1.234 separates thousands. */
static tally_status settle_mark(tally_table *table, const tally_cell *cell, unsigned mark,
                                bool *thousands, tally_error *error) {
    unsigned decimals = tally_decimals_for(&table->columns, cell->column);
    if (!decimals && mark == TALLY_DECIMAL_POINT) {
        decimals = mark;
        if (table->records->favours_comma)
            sight_line(table, &table->pass.assumed_points);
    }
    if (decimals != TALLY_DECIMAL_POINT && decimals != TALLY_DECIMAL_COMMA)
        return tally_fail(
            error, TALLY_FORMAT,
            "%s, line %" PRIu64 ": \"%.*s\" in column \"%.200s\" is ambiguous: its %s may be a "
            "decimal mark or separate thousands, and %s; save the table with decimal points and no "
            "thousands separators",
            table->base.path, table->records->line, tally_shown_length(cell->text), cell->text.at,
            table->records->columns.texts[cell->column],
            mark == TALLY_DECIMAL_POINT ? "point" : "comma",
            decimals ? "other cells have both decimal points and decimal commas"
                     : "no other cell shows which");
    *thousands = decimals != mark;
    if (*thousands)
        sight_line(table, &table->pass.thousands);
    return TALLY_OK;
}

static bool is_beyond_doubt(const tally_numeral *numeral) {
    return numeral->kind == TALLY_NUMERAL_DIGITS && !numeral->doubtful && !numeral->percent;
}

/* `*kind` is TALLY_NUMERAL_TEXT, and the value unset, if the cell holds no number. */
static inline tally_status read_number(tally_table *table, const tally_cell *cell,
                                       tally_numeral_kind *kind, tally_value *value,
                                       tally_error *error) {
    const tally_numeral *numeral = &cell->numeral;
    *kind = numeral->kind;
    if (numeral->kind == TALLY_NUMERAL_TEXT)
        return TALLY_OK;
    bool thousands = false;
    if (numeral->doubtful)
        TALLY_TRY(settle_mark(table, cell, numeral->doubtful, &thousands, error));
    if (numeral->percent)
        sight_line(table, &table->pass.percentages);
    *value = tally_numeral_value(numeral, thousands);
    return TALLY_OK;
}

/* ---- The row's fields ---- */

static tally_status take_step(tally_table *table, const tally_cell *cell, bool *usable,
                              tally_error *error) {
    tally_numeral_kind kind = TALLY_NUMERAL_MISSING;
    tally_value value = tally_float(NAN);
    if (cell && cell->form != TALLY_CELL_NULL && !tally_is_dash(cell->text))
        TALLY_TRY(read_number(table, cell, &kind, &value, error));
    *usable = kind != TALLY_NUMERAL_TEXT;
    if (!*usable || !cell || isnan(tally_to_double(value))) {
        sight_line(table, *usable ? &table->pass.stepless : &table->pass.wordy_steps);
        return TALLY_OK;
    }
    if (tally_floor_value(value, &table->row.step) &&
        (double)table->row.step == tally_to_double(value))
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s, line %" PRIu64 ": the step \"%.*s\" is not a whole number within int64; "
                      "correct it, or rename the column \"%.200s\" if it does not hold steps",
                      table->base.path, table->records->line, tally_shown_length(cell->text),
                      cell->text.at, table->records->columns.texts[cell->column]);
}

static tally_status take_epoch(tally_table *table, const tally_cell *cell, tally_error *error) {
    tally_numeral_kind kind;
    tally_value value = tally_float(NAN);
    TALLY_TRY(read_number(table, cell, &kind, &value, error));
    if (tally_floor_value(value, &table->row.epoch)) {
        if ((double)table->row.epoch != tally_to_double(value))
            sight_line(table, &table->pass.floored_epochs);
    } else if (kind == TALLY_NUMERAL_TEXT || !isnan(value.as_float)) {
        leave_out(table, cell);
    }
    return TALLY_OK;
}

/* Milliseconds, microseconds and nanoseconds tell themselves by their size. */
static double as_seconds(double time) {
    double unit = 1;
    while (unit < 1e9 && time > GREATEST_TIME * unit)
        unit *= 1000;
    return time / unit;
}

static tally_status take_time(tally_table *table, const tally_cell *cell, tally_error *error) {
    tally_numeral_kind kind;
    tally_value value = tally_float(NAN);
    TALLY_TRY(read_number(table, cell, &kind, &value, error));
    tally_date date;
    if (kind != TALLY_NUMERAL_TEXT) {
        table->row.wall_time = as_seconds(tally_to_double(value));
    } else if (cell->form == TALLY_CELL_TEXT &&
               tally_scan_date(tally_text_trim(cell->text), &date)) {
        bool month_first =
            isnan(date.day_first) ||
            (!isnan(date.month_first) && table->columns.all[cell->column].has_month_first);
        table->row.wall_time = month_first ? date.month_first : date.day_first;
        if (!date.has_zone)
            sight_line(table, &table->pass.zoneless);
    } else {
        leave_out(table, cell);
    }
    if (!isnan(table->row.wall_time))
        table->base.findings->has_wall_times = true;
    return TALLY_OK;
}

/* ---- Points ---- */

static inline bool put_point(tally_table *table, uint32_t series, tally_value value) {
    if (!TALLY_EXTEND(table->places, table->place_count, table->place_capacity, (size_t)series + 1,
                      0))
        return false;
    uint32_t *place = &table->places[series];
    if (*place < table->row.count && table->points[*place].series == series)
        sight_line(table, &table->pass.repeats);
    else
        *place = (uint32_t)table->row.count++;
    table->points[*place] =
        (tally_point){table->base.findings->names.texts[series], series, 0, value};
    return true;
}

static tally_status name_series(tally_table *table, tally_text name, uint32_t *series,
                                tally_error *error) {
    tally_error cause;
    tally_status status =
        tally_find_series(&table->base.findings->names, name.at, name.length, series, &cause);
    if (status == TALLY_OK)
        return TALLY_OK;
    return tally_fail(error, status, "%s, line %" PRIu64 ": %s", table->base.path,
                      table->records->line, cause.message);
}

/* A name that training lines have too gets "val/" before it in a validation line. */
static tally_status find_validation_series(tally_table *table, uint32_t column, uint32_t *series,
                                           tally_error *error) {
    sight_line(table, &table->habits.pass.renamed);
    uint32_t *known = &table->columns.all[column].validation_series;
    if (*known == TALLY_NO_NAME) {
        char name[TALLY_MAX_SERIES_BYTES + sizeof "val/"];
        snprintf(name, sizeof name, "val/%s", table->records->columns.texts[column]);
        TALLY_TRY(name_series(table, tally_text_from(name), known, error));
    }
    *series = *known;
    return TALLY_OK;
}

/* Keras writes NA for the epochs that had no validation, and nan for a NaN. */
static bool is_keras_gap(const tally_table *table, const tally_cell *cell) {
    const char *column = table->records->columns.texts[cell->column];
    return table->columns.epoch_is_step && strncmp(column, "val_", strlen("val_")) == 0 &&
           tally_text_is(cell->text, "na");
}

/* The series is the cell's column, unless `name` gives another. */
static tally_status take_point(tally_table *table, const tally_cell *cell, const tally_cell *name,
                               tally_error *error) {
    tally_numeral_kind kind;
    tally_value value = tally_float(NAN);
    TALLY_TRY(read_number(table, cell, &kind, &value, error));
    if (kind == TALLY_NUMERAL_TEXT || tally_is_beside_metric(table->records, cell->column)) {
        leave_out(table, cell);
        return TALLY_OK;
    }
    if (kind == TALLY_NUMERAL_MISSING && is_keras_gap(table, cell)) {
        sight_line(table, &table->pass.blanks);
        return TALLY_OK;
    }
    if (kind == TALLY_NUMERAL_MISSING)
        sight_line(table, &table->pass.missing_words);
    uint32_t named = TALLY_NO_NAME;
    uint32_t *series = name ? &named : &table->columns.all[cell->column].series;
    if (table->line_kind == TALLY_LINE_VALIDATION && !name &&
        table->columns.all[cell->column].is_in_training) {
        series = &named;
        TALLY_TRY(find_validation_series(table, cell->column, series, error));
    } else if (*series == TALLY_NO_NAME) {
        const char *column = table->records->columns.texts[cell->column];
        tally_text text = name ? name->text : tally_text_from(column);
        TALLY_TRY(name_series(table, text, series, error));
    }
    return put_point(table, *series, value) ? TALLY_OK : tally_fail_memory(error);
}

/* ---- The row ---- */

static const tally_cell *cell_with_role(const tally_table *table, tally_role role) {
    return tally_cell_in(table->records, table->columns.with_role[role]);
}

static tally_status take_cell(tally_table *table, const tally_cell *cell, const tally_cell *name,
                              tally_error *error) {
    switch (table->columns.all[cell->column].role) {
    case TALLY_ROLE_SERIES:
        return take_point(table, cell, NULL, error);
    case TALLY_ROLE_VALUE:
        return take_point(table, cell, name, error);
    case TALLY_ROLE_EPOCH:
        return take_epoch(table, cell, error);
    case TALLY_ROLE_TIME:
        return take_time(table, cell, error);
    case TALLY_ROLE_LEFT_OUT:
        leave_out(table, cell);
        return TALLY_OK;
    default:
        return TALLY_OK;
    }
}

/* Nearly all cells are numbers that raise no question, in series that have points already. */
static tally_status take_cells(tally_table *table, tally_error *error) {
    const tally_cell *name = cell_with_role(table, TALLY_ROLE_NAME), *cell = table->records->cells;
    const tally_column *columns = table->columns.all;
    bool is_training = table->line_kind == TALLY_LINE_TRAINING;
    for (size_t left = table->records->count; left; left--, cell++) {
        const tally_column *column = &columns[cell->column];
        if (!is_training || column->role != TALLY_ROLE_SERIES || column->series == TALLY_NO_NAME ||
            !is_beyond_doubt(&cell->numeral))
            TALLY_TRY(take_cell(table, cell, name, error));
        else if (!put_point(table, column->series, cell->numeral.value))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

/* Once the row has its epoch. */
static void settle_step(tally_table *table) {
    tally_row *row = &table->row;
    uint64_t line = table->records->line;
    if (table->columns.epoch_is_step) {
        row->step = row->epoch;
        if (!cell_with_role(table, TALLY_ROLE_EPOCH))
            sight_line(table, &table->pass.stepless);
    } else if (table->columns.with_role[TALLY_ROLE_STEP] != TALLY_NO_NAME &&
               table->pass.stepless.last != line) {
        row->step = tally_step_of_line(&table->habits, &table->columns, table->line_kind, row->step,
                                       row->epoch, line);
    }
}

tally_status tally_table_make_row(tally_table *table, tally_error *error) {
    tally_records *records = table->records;
    tally_row *row = &table->row;
    row->count = 0;
    row->wall_time = NAN;
    if (!tally_add_columns(&table->columns, records))
        return tally_fail_memory(error);
    TALLY_TRY(tally_meet_line(&table->habits, &table->columns, records, table->base.findings,
                              &table->line_kind, error));
    if (table->line_kind == TALLY_LINE_SETTINGS)
        return TALLY_OK;
    if (!tally_scan_record(records)) {
        sight_line(table, &table->pass.wordy);
        return TALLY_OK;
    }
    if (table->is_guessing && !tally_count_record(&table->recount, records))
        return tally_fail_memory(error);
    bool usable = true;
    if (table->columns.with_role[TALLY_ROLE_STEP] != TALLY_NO_NAME)
        TALLY_TRY(take_step(table, cell_with_role(table, TALLY_ROLE_STEP), &usable, error));
    else
        row->step = table->pass.lines;
    if (!usable)
        return TALLY_OK;
    if (!TALLY_RESERVE(table->points, table->point_capacity, records->count))
        return tally_fail_memory(error);
    TALLY_TRY(take_cells(table, error));
    settle_step(table);
    row->sequence = table->pass.lines++;
    row->points = table->points;
    return TALLY_OK;
}
