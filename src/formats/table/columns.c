#include "formats/table/columns.h"

#include <math.h>

#include "base/array.h"
#include "formats/table/date.h"

static tally_claim claim_of_column(const tally_records *records, size_t number) {
    const char *name = records->columns.texts[number];
    if (name == records->metric)
        return (tally_claim){.role = TALLY_ROLE_SERIES};
    /* A document's index has lost its name, which may have been "step". */
    if (number == records->index_column && records->is_document)
        return (tally_claim){.role = records->index_is_time ? TALLY_ROLE_TIME : TALLY_ROLE_COUNT,
                             .rank = UINT32_MAX};
    return tally_claim_of(tally_text_from(name));
}

bool tally_add_columns(tally_columns *columns, const tally_records *records) {
    if (!TALLY_RESERVE(columns->all, columns->capacity, records->columns.count))
        return false;
    for (; columns->count < records->columns.count; columns->count++) {
        columns->all[columns->count] =
            (tally_column){.claim = claim_of_column(records, columns->count),
                           .role = TALLY_ROLE_SERIES,
                           .series = TALLY_NO_NAME,
                           .validation_series = TALLY_NO_NAME};
    }
    return true;
}

static void scan_cell(tally_cell *cell) {
    tally_numeral *numeral = &cell->numeral;
    if (cell->form == TALLY_CELL_TEXT) {
        tally_scan_numeral(tally_text_trim(cell->text), numeral);
    } else if (cell->form == TALLY_CELL_LITERAL) {
        tally_scan_numeral(cell->text, numeral);
        numeral->shows = numeral->doubtful = 0;
    } else {
        *numeral = (tally_numeral){.kind = TALLY_NUMERAL_TEXT};
    }
}

bool tally_scan_record(tally_records *records) {
    bool has_number = false;
    for (size_t i = 0; i < records->count; i++) {
        tally_cell *cell = &records->cells[i];
        if (!cell->is_scanned)
            scan_cell(cell);
        has_number |= cell->numeral.kind != TALLY_NUMERAL_TEXT;
    }
    return has_number;
}

/* ---- Counting ---- */

static inline void count_number(tally_column *column, const tally_numeral *numeral) {
    column->numbers++;
    column->decimals |= numeral->shows;
    if (column->claim.role == TALLY_ROLE_SERIES)
        return;
    tally_value value = tally_numeral_value(numeral, true);
    double number = tally_to_double(value);
    if (value.kind == TALLY_FLOAT && !column->has_fraction)
        column->has_fraction = number != floor(number);
    column->falls += column->numbers > 1 && number <= column->last_number;
    column->repeats += column->numbers > 1 && number == column->last_number;
    column->last_number = number;
}

static void count_date(tally_column *column, const tally_date *date, uint64_t line) {
    column->dates++;
    if (isnan(date->month_first))
        column->has_day_first = true;
    else if (isnan(date->day_first))
        column->has_month_first = true;
    else if (date->day_first != date->month_first && !column->doubtful_date)
        column->doubtful_date = line;
}

static void count_cell(tally_column *column, const tally_cell *cell, uint64_t line) {
    const tally_numeral *numeral = &cell->numeral;
    tally_date date;
    if (numeral->kind == TALLY_NUMERAL_MISSING || cell->form == TALLY_CELL_NULL)
        return;
    if (numeral->kind != TALLY_NUMERAL_TEXT)
        count_number(column, numeral);
    else if (cell->form == TALLY_CELL_TEXT && tally_scan_date(tally_text_trim(cell->text), &date))
        count_date(column, &date, line);
    else if (!tally_is_dash(cell->text))
        column->texts++;
}

void tally_clear_columns(tally_columns *columns) {
    *columns = (tally_columns){
        .all = columns->all, .capacity = columns->capacity, .doubtful_dates = TALLY_NO_NAME};
}

bool tally_count_record(tally_columns *columns, const tally_records *records) {
    if (!tally_add_columns(columns, records))
        return false;
    columns->lines++;
    tally_column *all = columns->all;
    const tally_cell *cell = records->cells;
    for (size_t left = records->count; left; left--, cell++) {
        if (cell->numeral.kind == TALLY_NUMERAL_DIGITS)
            count_number(&all[cell->column], &cell->numeral);
        else
            count_cell(&all[cell->column], cell, records->line);
    }
    return true;
}

/* ---- Roles ---- */

static bool holds_numbers(const tally_column *column) {
    return column->numbers >= column->texts + column->dates;
}

static bool holds_dates(const tally_column *column) {
    return column->dates && column->dates >= column->texts + column->numbers;
}

static bool has_doubtful_dates(const tally_column *column) {
    return column->doubtful_date && column->has_day_first == column->has_month_first;
}

/* Whole numbers, on at least half of the lines. */
static bool counts_lines(const tally_columns *columns, const tally_column *column) {
    return !column->has_fraction && 2 * column->numbers >= columns->lines;
}

/* It rises with each line, but for when the epoch changes. */
static bool tells_lines_apart(const tally_columns *columns, const tally_column *column) {
    const tally_column *epoch = tally_column_with(columns, TALLY_ROLE_EPOCH);
    uint64_t changes = epoch && epoch->numbers ? epoch->numbers - 1 - epoch->repeats : 0;
    return !column->has_fraction && column->numbers == columns->lines && column->falls <= changes &&
           column->repeats + 1 < column->numbers;
}

/* An empty column may yet be filled, if the whole table is empty. */
static bool can_have(const tally_columns *columns, const tally_column *column, tally_role role) {
    bool numeric = holds_numbers(column) && (column->numbers || !columns->lines);
    if (role == TALLY_ROLE_TIME && holds_dates(column))
        return !has_doubtful_dates(column);
    if (column->claim.role != role)
        return false;
    if (role == TALLY_ROLE_NAME)
        return !holds_numbers(column) && !holds_dates(column);
    if (column->claim.is_sure || role == TALLY_ROLE_VALUE)
        return numeric;
    if (role == TALLY_ROLE_STEP)
        return numeric && counts_lines(columns, column);
    if (role == TALLY_ROLE_COUNT)
        return numeric && tells_lines_apart(columns, column);
    return numeric && column->last_number >= TALLY_LEAST_TIME;
}

static bool has_doubtful_gaps(const tally_columns *columns, const tally_column *column) {
    return !column->claim.is_sure && column->numbers < columns->lines;
}

static uint32_t choose(const tally_columns *columns, tally_role role) {
    uint32_t best = TALLY_NO_NAME;
    uint64_t best_rank = 0;
    for (uint32_t i = 0; i < columns->count; i++) {
        const tally_column *column = &columns->all[i];
        uint64_t rank = column->claim.role == role ? column->claim.rank : UINT32_MAX;
        if (role == TALLY_ROLE_STEP && has_doubtful_gaps(columns, column))
            rank += UINT32_MAX;
        if (can_have(columns, column, role) && (best == TALLY_NO_NAME || rank < best_rank)) {
            best = i;
            best_rank = rank;
        }
    }
    return best;
}

/* A step whose name leaves a doubt gives way to an epoch or a count that rises with each line, if
 * it has gaps or often falls: "steps" may be the length of an episode. */
static void choose_axis(tally_columns *columns) {
    uint32_t *chosen = columns->with_role;
    const tally_column *step = tally_column_with(columns, TALLY_ROLE_STEP),
                       *epoch = tally_column_with(columns, TALLY_ROLE_EPOCH),
                       *count = tally_column_with(columns, TALLY_ROLE_COUNT);
    bool is_long = chosen[TALLY_ROLE_NAME] != TALLY_NO_NAME;
    bool epoch_counts = epoch && counts_lines(columns, epoch);
    bool epoch_rises =
        epoch_counts && epoch->numbers == columns->lines && (!epoch->falls || is_long);
    bool step_is_poor = step && (has_doubtful_gaps(columns, step) ||
                                 (!step->claim.is_sure && !is_long && tally_often_falls(step)));
    if (step_is_poor && (epoch_rises || (count && !count->falls)))
        chosen[TALLY_ROLE_STEP] = TALLY_NO_NAME;
    /* An epoch that repeats only now and then, as after a restart, is not to give way. */
    if (chosen[TALLY_ROLE_STEP] == TALLY_NO_NAME && !epoch_rises &&
        (!epoch_counts || tally_often_falls(epoch)))
        chosen[TALLY_ROLE_STEP] = chosen[TALLY_ROLE_COUNT];
    columns->epoch_is_step = chosen[TALLY_ROLE_STEP] == TALLY_NO_NAME && epoch_counts;
}

void tally_assign_roles(tally_columns *columns, const tally_records *records) {
    uint32_t *chosen = columns->with_role;
    for (tally_role role = 0; role < TALLY_ROLE_SERIES; role++)
        chosen[role] = choose(columns, role);
    if (chosen[TALLY_ROLE_NAME] == TALLY_NO_NAME || chosen[TALLY_ROLE_VALUE] == TALLY_NO_NAME)
        chosen[TALLY_ROLE_NAME] = chosen[TALLY_ROLE_VALUE] = TALLY_NO_NAME;
    choose_axis(columns);
    if (chosen[TALLY_ROLE_COUNT] == records->index_column)
        chosen[TALLY_ROLE_COUNT] = TALLY_NO_NAME; /* Which would make it a series. */
    for (uint32_t i = 0; i < columns->count; i++) {
        tally_column *column = &columns->all[i];
        if (holds_numbers(column))
            columns->decimals |= column->decimals;
        if (!holds_numbers(column) || i == records->index_column)
            column->role = TALLY_ROLE_LEFT_OUT;
        if (holds_dates(column) && chosen[TALLY_ROLE_TIME] == TALLY_NO_NAME)
            columns->doubtful_dates = i;
    }
    for (tally_role role = 0; role < TALLY_ROLE_SERIES; role++)
        if (chosen[role] != TALLY_NO_NAME)
            columns->all[chosen[role]].role = role == TALLY_ROLE_COUNT ? TALLY_ROLE_SERIES : role;
}

/* ---- Checking a guess ---- */

static unsigned assumed_decimals(const tally_columns *columns, size_t number,
                                 const tally_records *records) {
    unsigned shown = tally_decimals_for(columns, number);
    return shown || records->favours_comma ? shown : TALLY_DECIMAL_POINT;
}

bool tally_columns_agree(const tally_columns *guessed, const tally_columns *whole,
                         const tally_records *records) {
    for (size_t i = 0; i < whole->count; i++) {
        const tally_column *guess = &guessed->all[i], *truth = &whole->all[i];
        if (guess->role != truth->role || guess->has_month_first != truth->has_month_first ||
            guess->doubtful_date != truth->doubtful_date ||
            assumed_decimals(guessed, i, records) != assumed_decimals(whole, i, records))
            return false;
    }
    return !(guessed->decimals & ~whole->decimals) &&
           guessed->with_role[TALLY_ROLE_STEP] == whole->with_role[TALLY_ROLE_STEP] &&
           guessed->epoch_is_step == whole->epoch_is_step &&
           guessed->doubtful_dates == whole->doubtful_dates;
}
