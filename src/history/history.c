#include "history/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/event.h"
#include "base/structs.h"
#include "history/long_column.h"
#include "history/reader.h"

/* ---- Loading ---- */

/* A row writes to more columns than a processor looks ahead in by itself. */
enum { PREFETCHED_VALUES = 32 };

static bool reserve_row(tally_history *history) {
    size_t count = history->row_count;
    return (!history->superseded ||
            TALLY_RESERVE_NEXT(history->superseded, history->superseded_capacity, count)) &&
           TALLY_RESERVE_NEXT(history->steps, history->step_capacity, count) &&
           TALLY_RESERVE_NEXT(history->epochs, history->epoch_capacity, count) &&
           TALLY_RESERVE_NEXT(history->wall_times, history->time_capacity, count) &&
           TALLY_RESERVE_NEXT(history->lines, history->line_capacity, count);
}

static bool list_row(tally_held_series *series, uint32_t row) {
    size_t listed = series->rows ? series->count : 0;
    if (!TALLY_RESERVE(series->rows, series->row_capacity, series->count + 1) || !series->rows)
        return false;
    for (; listed < series->count; listed++)
        series->rows[listed] = series->first_row + (uint32_t)listed;
    series->rows[series->count] = row;
    return true;
}

static void turn_to_floats(tally_held_series *series) {
    for (size_t i = 0; i < series->count; i++)
        series->values[i].as_float = tally_double_at(series, i);
    series->kind = TALLY_FLOAT;
}

/* For any point but the usual one: in the row after its series' last, of the same kind, with room.
 */
static bool prepare_for(tally_held_series *series, const tally_point *point, uint32_t row) {
    if (!series->count) {
        series->first_row = row;
        series->name = strdup(point->name);
        if (!series->name)
            return false;
    } else if ((series->rows || series->last_row + 1 != row) && !list_row(series, row)) {
        return false;
    }
    if (point->value.kind == TALLY_FLOAT && series->kind == TALLY_INT)
        turn_to_floats(series);
    return TALLY_RESERVE_NEXT(series->values, series->capacity, series->count);
}

static bool add_point(tally_held_series *series, const tally_point *point, uint32_t row) {
    tally_held_value value = {point->value.as_int};
    if (series->count == series->capacity || series->rows || series->last_row + 1 != row ||
        point->value.kind != series->kind) {
        if (!prepare_for(series, point, row))
            return false;
        if (point->value.kind != series->kind)
            value.as_float = (double)value.as_int;
    }
    tally_held_value *place = &series->values[series->count++];
    __builtin_prefetch(place + PREFETCHED_VALUES, 1);
    *place = value;
    series->last_row = row;
    return true;
}

static bool add_attachments(tally_history *history, const tally_row *row, bool is_superseded) {
    if (!TALLY_RESERVE(history->attachments, history->attachment_capacity,
                       history->attachment_count + row->attachment_count))
        return false;
    for (size_t i = 0; i < row->attachment_count; i++)
        history->attachments[history->attachment_count++] = (tally_held_attachment){
            row->step, row->epoch, row->wall_time, row->attachments[i], is_superseded};
    return true;
}

static tally_status add_row(tally_history *history, const tally_row *row, bool is_superseded,
                            tally_error *error) {
    if (row->attachment_count) {
        if (!add_attachments(history, row, is_superseded))
            return tally_fail_memory(error);
        if (!row->count)
            return TALLY_OK;
    }
    if (history->row_count == UINT32_MAX)
        return tally_fail(error, TALLY_NO_MEMORY, "the run has too many rows to hold in memory");
    if (!reserve_row(history))
        return tally_fail_memory(error);
    uint32_t number = (uint32_t)history->row_count;
    bool new_line = !number || history->steps[number - 1] != row->step;
    if (history->superseded) {
        new_line = new_line || history->superseded[number - 1] != is_superseded;
        history->superseded[number] = is_superseded;
    }
    for (const tally_point *point = row->points, *end = point + row->count; point < end; point++) {
        if (!TALLY_EXTEND(history->series, history->series_count, history->series_capacity,
                          (size_t)point->series + 1, 0))
            return tally_fail_memory(error);
        tally_held_series *series = &history->series[point->series];
        new_line = new_line || (series->count && series->last_row >= history->line_start);
        if (!add_point(series, point, number))
            return tally_fail_memory(error);
    }
    if (new_line) {
        history->line_start = number;
        history->line_count++;
    }
    history->steps[number] = row->step;
    history->epochs[number] = row->epoch;
    history->wall_times[number] = row->wall_time;
    history->lines[number] = (uint32_t)(history->line_count - 1);
    history->row_count++;
    return TALLY_OK;
}

static tally_status add_event(tally_history *history, const tally_event *event,
                              tally_error *error) {
    if (!TALLY_RESERVE(history->events, history->event_capacity, history->event_count + 1))
        return tally_fail_memory(error);
    tally_event *copy = tally_event_copy(event);
    if (!copy)
        return tally_fail_memory(error);
    history->events[history->event_count++] = copy;
    return TALLY_OK;
}

static void free_contents(tally_history *history) {
    for (size_t i = 0; i < history->series_count; i++) {
        tally_held_series *series = &history->series[i];
        tally_column_free(series->values, series->capacity, sizeof *series->values);
        free(series->rows);
        free(series->name);
        free(series->fields);
    }
    for (size_t i = 0; i < history->event_count; i++)
        free(history->events[i]);
    free(history->series);
    free(history->attachments);
    free((void *)history->events);
    tally_column_free(history->steps, history->step_capacity, sizeof *history->steps);
    tally_column_free(history->epochs, history->epoch_capacity, sizeof *history->epochs);
    tally_column_free(history->wall_times, history->time_capacity, sizeof *history->wall_times);
    tally_column_free(history->lines, history->line_capacity, sizeof *history->lines);
    tally_column_free(history->superseded, history->superseded_capacity, sizeof(bool));
}

static tally_status load(tally_reader *reader, void *context, tally_error *error) {
    tally_history *history = context;
    free_contents(history);
    *history = (tally_history){.references = 1};
    if (reader->findings.gives_superseded &&
        !TALLY_RESERVE_NEXT(history->superseded, history->superseded_capacity, 0))
        return tally_fail_memory(error);
    for (;;) {
        tally_item item;
        TALLY_TRY(tally_reader_next(reader, &item, error));
        if (item.row)
            TALLY_TRY(add_row(history, item.row, tally_reader_is_superseded(reader), error));
        else if (item.event)
            TALLY_TRY(add_event(history, item.event, error));
        else
            return TALLY_OK;
    }
}

tally_status tally_history_load(tally_reader *reader, tally_history **history, tally_error *error) {
    *history = NULL;
    TALLY_TRY(tally_reader_restart(reader, error));
    if (!(*history = calloc(1, sizeof **history)))
        return tally_fail_memory(error);
    reader->findings.exact_times = reader->findings.copies_names = true;
    tally_status status = tally_reader_pass(reader, load, *history, error);
    reader->findings.exact_times = reader->findings.copies_names = false;
    if (status != TALLY_OK) {
        tally_history_free(*history);
        *history = NULL;
    }
    return status;
}

void tally_history_free(tally_history *history) {
    if (!history || atomic_fetch_sub(&history->references, 1) > 1)
        return;
    free_contents(history);
    free(history);
}

/* ---- Series ---- */

const tally_event *tally_history_event(const tally_history *history, size_t index) {
    return index < history->event_count ? history->events[index] : NULL;
}

static bool gather_fields(const tally_history *history, tally_held_series *series) {
    size_t count = series->count;
    int64_t *steps = series->fields = malloc(count * 3 * sizeof *steps);
    if (!steps)
        return false;
    int64_t *epochs = steps + count;
    double *wall_times = (double *)(epochs + count);
    for (size_t i = 0; i < count; i++) {
        steps[i] = history->steps[series->rows[i]];
        epochs[i] = history->epochs[series->rows[i]];
        wall_times[i] = history->wall_times[series->rows[i]];
    }
    return true;
}

size_t tally_history_count(const tally_history *history, uint32_t number) {
    return number < history->series_count ? history->series[number].count : 0;
}

tally_status tally_history_series(tally_history *history, uint32_t number, tally_series *series,
                                  tally_error *error) {
    if (!TALLY_IS_SIZED(series))
        return tally_fail(error, TALLY_INVALID, "set the tally_series' size to its sizeof");
    tally_series whole = {.size = sizeof whole, .count = tally_history_count(history, number)};
    if (whole.count) {
        tally_held_series *held = &history->series[number];
        if (held->rows && !held->fields && !gather_fields(history, held))
            return tally_fail_memory(error);
        whole.kind = held->kind;
        whole.values = held->values;
        whole.steps = held->rows ? held->fields : history->steps + held->first_row;
        whole.epochs = held->rows ? whole.steps + held->count : history->epochs + held->first_row;
        whole.wall_times = held->rows ? (const double *)(whole.epochs + held->count)
                                      : history->wall_times + held->first_row;
    }
    TALLY_COPY_FIELDS(series, &whole);
    return TALLY_OK;
}

/* ---- As a table ---- */

size_t tally_history_line_count(const tally_history *history) { return history->line_count; }

/* From the first row of each line. */
static void fill_field(const tally_history *history, const void *by_row, void *by_line) {
    const size_t size = sizeof(tally_held_value);
    if (history->row_count && history->row_count == history->line_count) {
        memcpy(by_line, by_row, history->row_count * size);
        return;
    }
    for (size_t row = 0, line = 0; row < history->row_count; row++)
        if (history->lines[row] == line)
            memcpy((char *)by_line + size * line++, (const char *)by_row + size * row, size);
}

void tally_history_fill_lines(const tally_history *history, int64_t *steps, int64_t *epochs,
                              double *wall_times) {
    if (steps)
        fill_field(history, history->steps, steps);
    if (epochs)
        fill_field(history, history->epochs, epochs);
    if (wall_times)
        fill_field(history, history->wall_times, wall_times);
}

tally_kind tally_history_fill_column(const tally_history *history, uint32_t number, void *column) {
    size_t count = tally_history_count(history, number);
    if (count && count == history->line_count) {
        memcpy(column, history->series[number].values, count * sizeof(tally_held_value));
        return history->series[number].kind;
    }
    double *cells = column;
    for (size_t line = 0; line < history->line_count; line++)
        cells[line] = NAN;
    for (size_t i = 0; i < count; i++) {
        const tally_held_series *series = &history->series[number];
        cells[history->lines[tally_row_of_point(series, i)]] = tally_double_at(series, i);
    }
    return TALLY_FLOAT;
}
