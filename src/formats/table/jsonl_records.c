/* JSONL as records: a column for each leaf of an object, with the levels joined by "/".
 *
 * It has a scanner of its own because logs are not strict JSON: Python writes NaN and Infinity
 * bare, and ints of any size. */
#include "formats/table/records.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "formats/table/numeral.h"

enum { MAX_DEPTH = 64, SAMPLE_LINES = 32 };

typedef struct jsonl_records {
    tally_records base;
    tally_text rest; /* Of the line. */
    /* Each has room for the whole line, so that it never moves. */
    tally_buffer key;
    tally_buffer strings;
    bool out_of_memory;
    const char *past_limit; /* Why a line that may well be JSON was refused. */
} jsonl_records;

/* ---- Tokens ---- */

static char peek(jsonl_records *self) {
    while (self->rest.length && (*self->rest.at == ' ' || *self->rest.at == '\t'))
        tally_text_drop(&self->rest, 1);
    return (char)(self->rest.length ? *self->rest.at : 0);
}

static bool take(jsonl_records *self, char character) {
    if (peek(self) != character)
        return false;
    tally_text_drop(&self->rest, 1);
    return true;
}

static bool take_code_unit(tally_text *rest, uint32_t *unit) {
    if (rest->length < 6 || rest->at[0] != '\\' || rest->at[1] != 'u')
        return false;
    char digits[] = {rest->at[2], rest->at[3], rest->at[4], rest->at[5], 0};
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return false;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    tally_text_drop(rest, 6);
    return true;
}

static bool take_escape(tally_text *rest, tally_buffer *out) {
    static const char letters[] = "\"'\\/bfnrt", meanings[] = "\"'\\/\b\f\n\r\t";
    const char *letter = rest->length >= 2 ? strchr(letters, rest->at[1]) : NULL;
    if (letter) {
        tally_put_u8(out, (uint8_t)meanings[letter - letters]);
        tally_text_drop(rest, 2);
        return true;
    }
    uint32_t point, low;
    if (!take_code_unit(rest, &point))
        return false;
    tally_text after = *rest;
    if (point >> 10 == 0xD800 >> 10 && take_code_unit(&after, &low) && low >> 10 == 0xDC00 >> 10) {
        point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
        *rest = after;
    }
    char bytes[TALLY_UTF8_MAX];
    tally_put_bytes(out, bytes, tally_utf8_encode(point ? point : 0xFFFD, bytes));
    return true;
}

/* Single quotes are what print() makes of a dict. */
static bool is_quote(char character) { return character == '"' || character == '\''; }

static bool take_string(jsonl_records *self, tally_buffer *out) {
    char quote = peek(self);
    tally_text *rest = &self->rest;
    if (!is_quote(quote))
        return false;
    for (tally_text_drop(rest, 1);;) {
        size_t plain = 0;
        while (plain < rest->length && rest->at[plain] != quote && rest->at[plain] != '\\')
            plain++;
        tally_put_bytes(out, rest->at, plain);
        tally_text_drop(rest, plain);
        if (!rest->length || *rest->at == quote)
            return take(self, quote);
        if (!take_escape(rest, out))
            return false;
    }
}

static bool take_literal(jsonl_records *self, tally_cell *cell) {
    tally_text *rest = &self->rest;
    size_t length = 0;
    for (; length < rest->length; length++) {
        char character = rest->at[length];
        if (character == ',' || character == '}' || character == ']' || character <= ' ')
            break;
    }
    cell->text = (tally_text){rest->at, length};
    tally_text_drop(rest, length);
    tally_numeral numeral;
    tally_scan_numeral(cell->text, &numeral);
    cell->form = numeral.kind == TALLY_NUMERAL_MISSING ? TALLY_CELL_NULL : TALLY_CELL_LITERAL;
    return numeral.kind != TALLY_NUMERAL_TEXT && !(numeral.shows & TALLY_DECIMAL_COMMA);
}

/* Only strings and the balance of brackets are checked, since nothing in it is used. */
static bool skip_list(jsonl_records *self) {
    size_t depth = 0, kept = self->strings.length;
    do {
        char character = peek(self);
        if (is_quote(character) ? !take_string(self, &self->strings) : !character)
            return false;
        self->strings.length = kept;
        depth += character == '[' || character == '{';
        depth -= character == ']' || character == '}';
        tally_text_drop(&self->rest, !is_quote(character));
    } while (depth);
    return true;
}

/* ---- Objects ---- */

static bool add_cell(jsonl_records *self, tally_cell cell) {
    tally_records *records = &self->base;
    if (self->key.length > TALLY_MAX_SERIES_BYTES || records->columns.count >= TALLY_MAX_SERIES) {
        self->past_limit = self->key.length > TALLY_MAX_SERIES_BYTES
                               ? "a key is too long for the name of a series"
                               : "there are too many keys";
        return false;
    }
    cell.column = tally_names_add(&records->columns, (char *)self->key.data, self->key.length);
    self->out_of_memory = cell.column == TALLY_NO_NAME ||
                          !TALLY_RESERVE(records->cells, records->capacity, records->count + 1);
    if (!self->out_of_memory)
        records->cells[records->count++] = cell;
    return !self->out_of_memory;
}

static bool take_leaf(jsonl_records *self) {
    char first = peek(self);
    tally_cell cell = {.text = self->rest, .form = TALLY_CELL_LIST};
    if (first == '[') {
        if (!skip_list(self))
            return false;
        cell.text.length -= self->rest.length;
    } else if (is_quote(first)) {
        size_t start = self->strings.length;
        if (!take_string(self, &self->strings))
            return false;
        tally_text text = {(char *)self->strings.data + start, self->strings.length - start};
        cell = (tally_cell){.text = tally_text_trim(text), .form = TALLY_CELL_TEXT};
    } else if (!take_literal(self, &cell)) {
        return false;
    }
    return !cell.text.length || add_cell(self, cell);
}

static bool take_object(jsonl_records *self, int depth) {
    if (depth > MAX_DEPTH)
        self->past_limit = "objects are nested more than 64 deep";
    if (self->past_limit || !take(self, '{'))
        return false;
    size_t prefix = self->key.length;
    do {
        if (peek(self) == '}')
            break;
        self->key.length = prefix;
        if (depth > 1)
            tally_put_u8(&self->key, '/');
        if (!take_string(self, &self->key) || !take(self, ':') ||
            !(peek(self) == '{' ? take_object(self, depth + 1) : take_leaf(self)))
            return false;
    } while (take(self, ','));
    return take(self, '}');
}

/* An object may be an element of a list that is written a line each. */
static tally_status parse_line(jsonl_records *self, bool *parsed, tally_error *error) {
    const tally_lines *lines = self->base.lines;
    self->rest = lines->text;
    self->base.count = 0;
    self->past_limit = NULL;
    tally_buffer_clear(&self->key);
    tally_buffer_clear(&self->strings);
    if (!tally_buffer_reserve(&self->key, self->rest.length) ||
        !tally_buffer_reserve(&self->strings, self->rest.length))
        return tally_fail_memory(error);
    take(self, '[');
    *parsed = !lines->has_nul && (peek(self) != '{' || take_object(self, 1));
    take(self, ',');
    take(self, ']');
    *parsed = *parsed && !peek(self);
    if (self->past_limit)
        return tally_fail(error, TALLY_FORMAT, "%s, line %" PRIu64 ": %s", lines->input.path,
                          lines->number, self->past_limit);
    return self->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}

/* ---- Records ---- */

static tally_status next(tally_records *records, tally_error *error) {
    tally_lines *lines = records->lines;
    records->line = records->faults.cut.count = 0;
    while (!records->line) {
        tally_line_place start = tally_lines_place(lines);
        TALLY_TRY(tally_lines_next(lines, error));
        if (!lines->text.at)
            break;
        bool parsed = true;
        records->count = 0;
        if (lines->text.length)
            TALLY_TRY(parse_line((jsonl_records *)records, &parsed, error));
        if (parsed) {
            records->line = records->count ? lines->number : 0;
        } else if (*lines->ending) {
            tally_sight(&records->faults.unreadable, lines->number);
        } else {
            tally_sight(&records->faults.cut, lines->number);
            tally_lines_seek(lines, start);
            break;
        }
    }
    return TALLY_OK;
}

static tally_status rewind_records(tally_records *records, tally_error *error) {
    (void)error;
    tally_lines_seek(records->lines, (tally_line_place){0});
    return TALLY_OK;
}

static void report(tally_records *records) {
    const tally_input *input = &records->lines->input;
    tally_note_lines(input->findings, TALLY_NOTE_DAMAGE, input->path, records->faults.unreadable,
                     "left out, not being a JSON object");
}

static void free_records(tally_records *records) {
    jsonl_records *self = (jsonl_records *)records;
    tally_names_free(&records->columns);
    tally_buffer_free(&self->key);
    tally_buffer_free(&self->strings);
    free(records->cells);
    free(self);
}

/* It is JSONL if one of the first lines is an object. */
static tally_status recognise(jsonl_records *self, bool *recognised, tally_error *error) {
    tally_lines *lines = self->base.lines;
    uint64_t open_object = 0;
    for (int seen = 0; !*recognised && seen < SAMPLE_LINES;) {
        TALLY_TRY(tally_lines_next(lines, error));
        if (!lines->text.at)
            break;
        self->rest = lines->text;
        if (!peek(self) && !self->rest.length)
            continue;
        take(self, '[');
        if (++seen <= 2 && !open_object && take(self, '{') && (!peek(self) || peek(self) == '"'))
            open_object = lines->number;
        TALLY_TRY(parse_line(self, recognised, error));
        *recognised = *recognised && self->base.count;
    }
    if (*recognised || !open_object)
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s, line %" PRIu64 ": not a whole JSON object with values in it; JSONL has "
                      "one on each line",
                      lines->input.path, open_object);
}

tally_status tally_jsonl_open(tally_lines *lines, tally_records **records, tally_error *error) {
    jsonl_records *self = calloc(1, sizeof *self);
    if (!self)
        return tally_fail_memory(error);
    self->base = (tally_records){next,         rewind_records, report,
                                 free_records, lines,          .index_column = TALLY_NO_NAME};
    bool recognised = false;
    tally_status status = recognise(self, &recognised, error);
    if (recognised)
        *records = &self->base;
    else
        free_records(&self->base);
    return status;
}
