#include "formats/csv_writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/number.h"
#include "base/rows.h"

#define FIELD_COLUMNS "step,epoch,wall_time"

void tally_csv_writer_free(tally_csv_writer *writer) {
    tally_names_free(&writer->columns);
    free(writer->column_of.items);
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

void tally_csv_put_name(tally_buffer *out, const char *name) {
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
        tally_csv_put_name(out, writer->columns.texts[column]);
    }
    tally_put_text(out, TALLY_CSV_LINE_END);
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
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    while (at++ < end) {
        take_cell(&at, end, &text);
        const char *cell = tally_buffer_text(&text);
        size_t guard = cell ? tally_csv_unguard(cell, text.length) : 0;
        if (!cell ||
            tally_names_add(&writer->columns, cell + guard, text.length - guard) == TALLY_NO_NAME)
            return TALLY_NO_MEMORY;
    }
    /* Whatever was not understood above does not come out the same. */
    tally_buffer_clear(&text);
    tally_csv_put_header(&text, writer);
    if (text.failed)
        return TALLY_NO_MEMORY;
    return text.length == length && !memcmp(text.data, line, length) ? TALLY_OK : TALLY_FORMAT;
}

void tally_csv_put_row(tally_buffer *out, tally_csv_writer *writer, const tally_row *row) {
    for (const tally_point *point = row->points; point != tally_points_end(row); point++)
        if (tally_renumber(&writer->column_of, &writer->columns, point->series, point->name) ==
            TALLY_NO_NAME)
            out->failed = true;
    size_t width = writer->columns.count;
    if (!TALLY_EXTEND(writer->cells, writer->cell_count, writer->cell_capacity, width, 0))
        out->failed = true;
    if (out->failed || !tally_buffer_reserve(out, (row->count + 4) * TALLY_VALUE_TEXT_SIZE + width))
        return;
    for (size_t index = 0; index < row->count; index++)
        writer->cells[writer->column_of.items[row->points[index].series]] = (uint32_t)index + 1;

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
