#include "formats/csv_writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/number.h"

#define FIELD_COLUMNS "step,epoch,wall_time"

void tally_csv_writer_free(tally_csv_writer *writer) {
    tally_names_free(&writer->columns);
    free(writer->column_of);
    free(writer->cells);
    *writer = (tally_csv_writer){0};
}

/* Spreadsheets trim spaces before they look, and apostrophes are skipped to keep guards apart. */
static bool needs_guard(const char *name, size_t length) {
    size_t at = 0;
    while (at < length && (name[at] == '\'' || name[at] == ' '))
        at++;
    return at < length && name[at] && strchr("=+-@\t\r\n", name[at]);
}

size_t tally_csv_unguard(const char *cell, size_t length) {
    return length && cell[0] == '\'' && needs_guard(cell, length);
}

static void put_name(tally_buffer *out, const char *name) {
    size_t length = strlen(name);
    /* Some spreadsheets split at semicolons or tabs, and some readers trim bare cells. */
    bool quoted = !length || strpbrk(name, ",\"\r\n;\t") || *name == ' ' || name[length - 1] == ' ';
    if (quoted)
        tally_put_u8(out, '"');
    if (needs_guard(name, length))
        tally_put_u8(out, '\'');
    for (const char *at = name; *at; at++) {
        if (*at == '"')
            tally_put_u8(out, '"');
        tally_put_u8(out, (uint8_t)*at);
    }
    if (quoted)
        tally_put_u8(out, '"');
}

void tally_csv_put_header(tally_buffer *out, const tally_csv_writer *writer) {
    tally_put_text(out, FIELD_COLUMNS);
    for (size_t column = 0; column < writer->columns.count; column++) {
        tally_put_u8(out, ',');
        put_name(out, writer->columns.texts[column]);
    }
    tally_put_text(out, TALLY_CSV_LINE_END);
}

/* TALLY_NO_NAME if memory is short. */
static uint32_t find_or_add(tally_csv_writer *writer, const char *name, size_t length) {
    size_t count = writer->columns.count;
    if (!TALLY_RESERVE(writer->cells, writer->cell_capacity, count + 1))
        return TALLY_NO_NAME;
    writer->cells[count] = 0;
    return tally_names_add(&writer->columns, name, length);
}

bool tally_csv_add_column(tally_csv_writer *writer, const char *name, size_t length) {
    return find_or_add(writer, name, length) != TALLY_NO_NAME;
}

/* Takes the cell at `*at` into `cell`, without its quotes. */
static void take_cell(const char **at, const char *end, tally_buffer *cell) {
    tally_buffer_clear(cell);
    for (bool quoted = false; *at < end && (quoted || **at != ','); (*at)++) {
        if (**at != '"')
            tally_put_u8(cell, (uint8_t)(*at)[0]);
        else if (quoted && *at + 1 < end && (*at)[1] == '"')
            tally_put_u8(cell, (uint8_t)(++*at)[0]);
        else
            quoted = !quoted;
    }
}

tally_status tally_csv_adopt_header(tally_csv_writer *writer, const char *line, size_t length) {
    if (length < strlen(FIELD_COLUMNS TALLY_CSV_LINE_END) || memchr(line, 0, length))
        return TALLY_FORMAT;
    const char *at = line + strlen(FIELD_COLUMNS);
    const char *end = line + length - strlen(TALLY_CSV_LINE_END);
    tally_buffer text = {0};
    bool enough_memory = true;
    while (enough_memory && at++ < end) {
        take_cell(&at, end, &text);
        const char *cell = tally_buffer_text(&text);
        size_t guard = cell ? tally_csv_unguard(cell, text.length) : 0;
        enough_memory = cell && tally_csv_add_column(writer, cell + guard, text.length - guard);
    }
    /* Whatever was not understood above does not come out the same. */
    tally_buffer_clear(&text);
    tally_csv_put_header(&text, writer);
    tally_status status = TALLY_NO_MEMORY;
    if (enough_memory && !text.failed)
        status =
            text.length == length && !memcmp(text.data, line, length) ? TALLY_OK : TALLY_FORMAT;
    tally_buffer_free(&text);
    return status;
}

static bool meet_series(tally_csv_writer *writer, const tally_point *point) {
    if (!TALLY_EXTEND(writer->column_of, writer->series_count, writer->series_capacity,
                      (size_t)point->series + 1, TALLY_NO_NAME_BYTE))
        return false;
    writer->column_of[point->series] = find_or_add(writer, point->name, strlen(point->name));
    return writer->column_of[point->series] != TALLY_NO_NAME;
}

static bool has_column(const tally_csv_writer *writer, uint32_t series) {
    return series < writer->series_count && writer->column_of[series] != TALLY_NO_NAME;
}

void tally_csv_put_row(tally_buffer *out, tally_csv_writer *writer, const tally_row *row) {
    for (const tally_point *point = row->points; point < row->points + row->count; point++) {
        if (!has_column(writer, point->series) && !meet_series(writer, point)) {
            out->failed = true;
            return;
        }
    }
    size_t width = writer->columns.count;
    if (!tally_buffer_reserve(out, (row->count + 4) * TALLY_VALUE_TEXT_SIZE + width))
        return;
    for (size_t index = 0; index < row->count; index++)
        writer->cells[writer->column_of[row->points[index].series]] = (uint32_t)index + 1;

    char *at = tally_write_int((char *)out->data + out->length, row->step);
    *at++ = ',';
    at = tally_write_int(at, row->epoch);
    *at++ = ',';
    at = tally_write_double(at, row->wall_time);
    for (uint32_t *cell = writer->cells; width--; cell++) {
        *at++ = ',';
        if (*cell)
            at = tally_write_value(at, row->points[*cell - 1].value);
        *cell = 0;
    }
    out->length = (size_t)(at - (char *)out->data);
    tally_put_text(out, TALLY_CSV_LINE_END);
}
