#include "formats/json_scanner.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/utf8.h"
#include "formats/table/plain_numeral.h"

void tally_json_scanner_free(tally_json_scanner *scanner) {
    tally_buffer_free(&scanner->name);
    tally_buffer_free(&scanner->strings);
}

void tally_json_start(tally_json_scanner *scanner, tally_text text) {
    scanner->rest = text;
    scanner->past_limit = NULL;
    scanner->out_of_memory = false;
    tally_buffer_clear(&scanner->strings);
}

/* ---- Strings ---- */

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
    const char *letter = rest->length >= 2 && rest->at[1] ? strchr(letters, rest->at[1]) : NULL;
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

static tally_text take_plain(tally_text *rest, char quote) {
    const char *at = rest->at, *end = at + rest->length;
    while (at < end && *at != quote && *at != '\\' && *at)
        at++;
    tally_text plain = {rest->at, (size_t)(at - rest->at)};
    tally_text_drop(rest, plain.length);
    return plain;
}

/* Goes on from the first escape of a string, which has begun with `string`. */
static bool unescape(tally_json_scanner *scanner, char quote, tally_text *string) {
    tally_text *rest = &scanner->rest;
    tally_buffer *out = &scanner->strings;
    size_t start = out->length;
    if (!start && !tally_buffer_reserve(out, string->length + rest->length)) {
        scanner->out_of_memory = true;
        return false;
    }
    tally_put_bytes(out, string->at, string->length);
    while (rest->length && *rest->at == '\\') {
        if (!take_escape(rest, out))
            return false;
        tally_text plain = take_plain(rest, quote);
        tally_put_bytes(out, plain.at, plain.length);
    }
    *string = (tally_text){(char *)out->data + start, out->length - start};
    return true;
}

bool tally_json_take_string(tally_json_scanner *scanner, tally_text *string) {
    char quote = tally_json_peek(scanner);
    tally_text *rest = &scanner->rest;
    if (!is_quote(quote))
        return false;
    tally_text_drop(rest, 1);
    *string = take_plain(rest, quote);
    if (rest->length && *rest->at == '\\' && !unescape(scanner, quote, string))
        return false;
    return tally_json_take(scanner, quote);
}

/* ---- Numbers and words ---- */

static bool ends_literal(const tally_text *rest, size_t at) {
    if (at == rest->length)
        return true;
    char next = rest->at[at];
    return next == ',' || next == '}' || next == ']' || next <= ' ';
}

static bool take_literal(tally_json_scanner *scanner, tally_cell *leaf) {
    tally_json_peek(scanner);
    tally_text *rest = &scanner->rest;
    tally_numeral *numeral = &leaf->numeral;
    size_t length = tally_scan_plain(*rest, numeral);
    if (!length || !ends_literal(rest, length)) {
        while (!ends_literal(rest, length))
            length++;
        tally_scan_numeral((tally_text){rest->at, length}, numeral);
    }
    leaf->text = (tally_text){rest->at, length};
    tally_text_drop(rest, length);
    bool has_comma = numeral->shows & TALLY_DECIMAL_COMMA;
    numeral->shows = numeral->doubtful = 0;
    leaf->form = numeral->kind == TALLY_NUMERAL_MISSING ? TALLY_CELL_NULL : TALLY_CELL_LITERAL;
    leaf->is_scanned = leaf->form == TALLY_CELL_LITERAL;
    return numeral->kind != TALLY_NUMERAL_TEXT && !has_comma;
}

bool tally_json_take_number(tally_json_scanner *scanner, double *number) {
    tally_cell leaf;
    if (!take_literal(scanner, &leaf) || leaf.form != TALLY_CELL_LITERAL)
        return false;
    *number = tally_to_double(leaf.numeral.value);
    return true;
}

/* ---- Skipping ---- */

bool tally_json_skip_value(tally_json_scanner *scanner) {
    char first = tally_json_peek(scanner);
    tally_cell unused;
    if (first != '[' && first != '{' && !is_quote(first))
        return take_literal(scanner, &unused);
    size_t depth = 0;
    do {
        char character = tally_json_peek(scanner);
        if (is_quote(character) ? !tally_json_take_string(scanner, &unused.text) : !character)
            return false;
        depth += character == '[' || character == '{';
        depth -= character == ']' || character == '}';
        tally_text_drop(&scanner->rest, !is_quote(character));
    } while (depth);
    return true;
}

/* ---- Leaves ---- */

typedef struct walk {
    tally_json_scanner *scanner;
    tally_leaf_visitor visit;
    void *context;
} walk;

/* Makes the name that of a member of the value whose name has `prefix` bytes. */
static void name_member(tally_json_scanner *scanner, size_t prefix, bool is_inner, tally_text key) {
    scanner->name.length = prefix;
    if (is_inner)
        tally_put_u8(&scanner->name, '/');
    tally_put_bytes(&scanner->name, key.at, key.length);
}

static bool visit_leaf(const walk *self, const tally_cell *leaf) {
    tally_json_scanner *scanner = self->scanner;
    const tally_buffer *name = &scanner->name;
    scanner->out_of_memory = name->failed;
    if (name->length > TALLY_MAX_SERIES_BYTES)
        scanner->past_limit = "a key is too long for the name of a series";
    return !scanner->out_of_memory && !scanner->past_limit &&
           self->visit(self->context,
                       (tally_text){name->length ? (char *)name->data : "", name->length}, leaf);
}

/* The length of the list that is next, if it is one of numbers and within the limit; else 0. */
static size_t count_numbers(tally_json_scanner *scanner) {
    tally_text list = scanner->rest;
    size_t count = 0;
    bool numeric;
    tally_cell item;
    tally_json_take(scanner, '[');
    do
        numeric = ++count <= TALLY_MAX_LIST_LENGTH && tally_json_peek(scanner) != '\'' &&
                  take_literal(scanner, &item);
    while (numeric && tally_json_take(scanner, ','));
    numeric = numeric && tally_json_take(scanner, ']');
    scanner->rest = list;
    return numeric ? count : 0;
}

static bool take_list(const walk *self, bool is_inner) {
    tally_json_scanner *scanner = self->scanner;
    size_t count = count_numbers(scanner), prefix = scanner->name.length;
    tally_cell leaf = {.text = scanner->rest, .form = TALLY_CELL_LIST};
    if (!count) {
        if (!tally_json_skip_value(scanner))
            return false;
        leaf.text.length -= scanner->rest.length;
        return visit_leaf(self, &leaf);
    }
    for (size_t i = 0; i < count; i++) {
        char digits[TALLY_VALUE_TEXT_SIZE];
        tally_text index = {digits, (size_t)(tally_write_int(digits, (int64_t)i) - digits)};
        name_member(scanner, prefix, is_inner, index);
        tally_json_take(scanner, i ? ',' : '[');
        if (!take_literal(scanner, &leaf) || !visit_leaf(self, &leaf))
            return false;
    }
    return tally_json_take(scanner, ']');
}

static bool take_value(const walk *self, int depth);

static bool take_object(const walk *self, int depth, bool is_inner) {
    tally_json_scanner *scanner = self->scanner;
    if (depth > TALLY_MAX_JSON_DEPTH) {
        scanner->past_limit = "objects are nested more than 64 deep";
        return false;
    }
    size_t prefix = scanner->name.length;
    tally_json_take(scanner, '{');
    do {
        if (tally_json_peek(scanner) == '}')
            break;
        tally_text key;
        if (!tally_json_take_string(scanner, &key) || !tally_json_take(scanner, ':'))
            return false;
        name_member(scanner, prefix, is_inner, key);
        if (!take_value(self, depth + 1))
            return false;
    } while (tally_json_take(scanner, ','));
    return tally_json_take(scanner, '}');
}

static bool take_value(const walk *self, int depth) {
    tally_json_scanner *scanner = self->scanner;
    char first = tally_json_peek(scanner);
    bool is_inner = depth > 1 || scanner->name.length;
    if (first == '{')
        return take_object(self, depth, is_inner);
    if (first == '[')
        return take_list(self, is_inner);
    tally_cell leaf = {.form = TALLY_CELL_TEXT};
    if (!is_quote(first))
        return take_literal(scanner, &leaf) && visit_leaf(self, &leaf);
    if (!tally_json_take_string(scanner, &leaf.text))
        return false;
    leaf.text = tally_text_trim(leaf.text);
    return !leaf.text.length || visit_leaf(self, &leaf);
}

bool tally_json_take_value(tally_json_scanner *scanner, tally_text name, tally_leaf_visitor visit,
                           void *context) {
    tally_buffer_clear(&scanner->name);
    tally_put_bytes(&scanner->name, name.at, name.length);
    return take_value(&(walk){scanner, visit, context}, 1);
}

/* ---- Cells ---- */

typedef struct filling {
    tally_json_scanner *scanner;
    tally_records *records;
} filling;

static bool add_cell(void *context, tally_text name, const tally_cell *leaf) {
    tally_json_scanner *scanner = ((filling *)context)->scanner;
    tally_records *records = ((filling *)context)->records;
    if (records->columns.count >= TALLY_MAX_SERIES) {
        scanner->past_limit = "there are too many keys";
        return false;
    }
    uint32_t column = tally_names_add(&records->columns, name.at, name.length);
    if (column == TALLY_NO_NAME ||
        !TALLY_RESERVE(records->cells, records->capacity, records->count + 1)) {
        scanner->out_of_memory = true;
        return false;
    }
    records->cells[records->count] = *leaf;
    records->cells[records->count++].column = column;
    return true;
}

bool tally_json_take_cells(tally_json_scanner *scanner, tally_text name, tally_records *records) {
    return tally_json_take_value(scanner, name, add_cell, &(filling){scanner, records});
}
