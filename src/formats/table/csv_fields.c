#include "formats/table/csv_fields.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "formats/table/plain_numeral.h"

/* A quote that stays open for longer is taken to be a stray one. */
enum { MAX_RECORD_LINES = 1000 };

typedef enum outcome { SPLIT, OPEN_QUOTE, STRAY_QUOTE, TOO_MANY, NO_MEMORY } outcome;

void tally_csv_fields_free(tally_csv_fields *fields) {
    free(fields->cells);
    tally_buffer_free(&fields->joined);
    tally_buffer_free(&fields->unquoted);
}

/* ---- One record ---- */

static bool separates(const tally_csv_fields *fields, char character) {
    return character == fields->separator || (character == '\t' && fields->separator == ' ');
}

static void skip_padding(const tally_csv_fields *fields, tally_text *rest) {
    while (rest->length && (*rest->at == ' ' || (*rest->at == '\t' && fields->separator != '\t')))
        tally_text_drop(rest, 1);
}

/* `rest` starts with a quote. `unquoted` has room for the whole record, so it never moves. */
static outcome take_quoted(tally_csv_fields *fields, tally_text *rest, tally_text *field) {
    char *start = (char *)fields->unquoted.data + fields->unquoted.length, *end = start;
    size_t at = 1;
    for (;; at++) {
        if (at == rest->length)
            return OPEN_QUOTE;
        if (rest->at[at] == '"' && (++at == rest->length || rest->at[at] != '"'))
            break;
        *end++ = rest->at[at];
    }
    tally_text after = {rest->at + at, rest->length - at};
    if (fields->separator != ' ')
        skip_padding(fields, &after);
    if (after.length && !separates(fields, *after.at))
        return STRAY_QUOTE;
    *rest = after;
    *field = (tally_text){start, (size_t)(end - start)};
    fields->unquoted.length += field->length;
    return SPLIT;
}

static tally_text take_bare(const tally_csv_fields *fields, tally_text *rest) {
    tally_text field = {rest->at, 0};
    if (fields->separator == ' ') {
        while (field.length < rest->length && !separates(fields, rest->at[field.length]))
            field.length++;
    } else {
        const char *end = memchr(rest->at, fields->separator, rest->length);
        field.length = end ? (size_t)(end - rest->at) : rest->length;
    }
    tally_text_drop(rest, field.length);
    return field.length ? tally_text_trim(field) : field;
}

/* Within one line, a quote that does not enclose its whole field is part of the text. */
static outcome take_field(tally_csv_fields *fields, tally_text *rest, bool is_joined,
                          tally_text *field) {
    skip_padding(fields, rest);
    if (rest->length && *rest->at == '"') {
        outcome result = take_quoted(fields, rest, field);
        if (result != STRAY_QUOTE || is_joined)
            return result;
    }
    *field = take_bare(fields, rest);
    return SPLIT;
}

/* Most fields are plain numbers, whose end is found by reading them. */
static outcome split(tally_csv_fields *fields, tally_text record, bool is_joined) {
    fields->count = fields->filled_end = 0;
    tally_buffer_clear(&fields->unquoted);
    if (!tally_buffer_reserve(&fields->unquoted, record.length))
        return NO_MEMORY;
    for (tally_text rest = record;; tally_text_drop(&rest, 1)) {
        if (fields->count == TALLY_MAX_SERIES)
            return TOO_MANY;
        if (!TALLY_RESERVE(fields->cells, fields->capacity, fields->count + 1))
            return NO_MEMORY;
        tally_cell *cell = &fields->cells[fields->count];
        size_t room = fields->capacity < TALLY_MAX_SERIES ? fields->capacity : TALLY_MAX_SERIES;
        size_t count = 0;
        if (rest.length && *rest.at != fields->separator)
            count = tally_take_plain_cells(&rest, fields->separator, cell, room - fields->count);
        if (!count) {
            cell->form = TALLY_CELL_TEXT;
            cell->is_scanned = false;
            outcome result = take_field(fields, &rest, is_joined, &cell->text);
            if (result != SPLIT)
                return result;
            count = 1;
        }
        fields->count += count;
        if (cell->text.length)
            fields->filled_end = fields->count;
        if (!rest.length)
            return SPLIT;
    }
}

/* Adds lines to one that ends within quotes. If they never close, it goes back to the next line. */
static tally_status split_lines(tally_csv_fields *fields, tally_lines *lines, outcome *result,
                                tally_error *error) {
    tally_line_place second = tally_lines_place(lines);
    const char *first_ending = lines->ending;
    tally_buffer *joined = &fields->joined;
    tally_buffer_clear(joined);
    tally_put_bytes(joined, lines->text.at, lines->text.length);
    for (int count = 1; *result == OPEN_QUOTE && count < MAX_RECORD_LINES; count++) {
        tally_put_text(joined, lines->ending);
        TALLY_TRY(tally_lines_next(lines, error));
        if (!lines->text.at || lines->has_nul || joined->length > TALLY_MAX_LINE_BYTES)
            break;
        tally_put_bytes(joined, lines->text.at, lines->text.length);
        if (joined->failed)
            return tally_fail_memory(error);
        if (memchr(lines->text.at, '"', lines->text.length))
            *result = split(fields, (tally_text){(char *)joined->data, joined->length}, true);
    }
    if (*result != SPLIT) {
        tally_lines_seek(lines, second);
        lines->ending = first_ending;
    }
    return TALLY_OK;
}

tally_status tally_csv_next_fields(tally_csv_fields *fields, tally_lines *lines,
                                   tally_error *error) {
    do {
        fields->start = tally_lines_place(lines);
        TALLY_TRY(tally_lines_next(lines, error));
        fields->state = lines->text.at ? TALLY_FIELDS_UNREADABLE : TALLY_FIELDS_END;
        if (!lines->text.at || lines->has_nul)
            return TALLY_OK;
        fields->is_comment = tally_text_take(&lines->text, "# ");
        outcome result = split(fields, lines->text, false);
        if (result == OPEN_QUOTE)
            TALLY_TRY(split_lines(fields, lines, &result, error));
        if (result == NO_MEMORY)
            return tally_fail_memory(error);
        if (result == TOO_MANY)
            return tally_fail(error, TALLY_FORMAT, "%s, line %" PRIu64 ": more than %d cells",
                              lines->input.path, fields->start.number + 1, TALLY_MAX_SERIES);
        if (result != SPLIT)
            return TALLY_OK;
    } while (!fields->filled_end);
    fields->state = TALLY_FIELDS_READ;
    return TALLY_OK;
}
