/* An object with a member for each column: a list, as in Keras's history, or an object by index, as
 * pandas writes by default. A row is spread over the whole file, so the elements are held. */
#include "base/array.h"
#include "base/json.h"
#include "base/number.h"
#include "formats/documents/kinds.h"
#include "formats/table/date.h"
#include "formats/table/roles.h"

#define INDEX_NAME "(index)"

typedef struct column {
    size_t name; /* Offsets in `held`. */
    size_t next, end;
} column;

typedef struct columns_document {
    tally_document document;
    tally_buffer held; /* For each column its name, and then each element's line and text. */
    column *columns;   /* Those that may have another element. */
    size_t count, capacity;
    tally_buffer index; /* The first column's keys, as elements. Empty for lists. */
    tally_buffer joined;

    struct shape {
        bool is_whole; /* All members are columns, and the object is closed. */
        bool is_one_line;
        bool has_number;
        bool has_axis;
        bool may_have_axis; /* A name such as "iter" leaves a doubt. */
        bool has_own_index; /* It is not 0, 1, 2 and so on. */
        bool has_labels;    /* A key is no number or date, so it may be part of a series' name. */
        bool is_ragged;     /* The columns' keys differ. */
    } shape;
} columns_document;

/* ---- Holding the columns ---- */

static bool is_numeral(tally_text text) {
    tally_numeral numeral;
    tally_scan_numeral(tally_text_trim(text), &numeral);
    return numeral.kind == TALLY_NUMERAL_DIGITS;
}

static bool is_number(tally_text element) {
    if (*element.at != '"' || element.length < 2)
        return tally_is_digit(*element.at) || *element.at == '-';
    return is_numeral((tally_text){element.at + 1, element.length - 2});
}

static void hold_element(columns_document *self, uint64_t line) {
    tally_text text = self->document.records.lines->text;
    self->shape.has_number = self->shape.has_number || is_number(text);
    tally_put_varint(&self->held, line);
    tally_put_sized(&self->held, text.at, text.length);
}

/* Not if it is cut, or holds lists or objects. */
static tally_status hold_list(columns_document *self, bool *is_column, tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    for (;;) {
        tally_element found = TALLY_LIST_CUT;
        uint64_t line = 0;
        TALLY_TRY(tally_next_element(lines, &found, &line, error));
        if (found != TALLY_ELEMENT || !lines->text.length || *lines->text.at == '[' ||
            *lines->text.at == '{')
            return found == TALLY_LIST_END ? tally_stream_take(lines, ']', is_column, error)
                                           : TALLY_OK;
        hold_element(self, line);
    }
}

static void hold_key(columns_document *self, tally_buffer *index, tally_text key, int64_t place) {
    char digits[TALLY_VALUE_TEXT_SIZE];
    *tally_write_int(digits, place) = 0;
    if (!place) /* pandas writes dates as text, or as milliseconds or less since 1970. */
        self->document.records.index_is_time = key.length >= strlen("1700000000000");
    self->shape.has_own_index |= !tally_text_is(key, digits);
    tally_date date;
    self->shape.has_labels =
        self->shape.has_labels || !(is_numeral(key) || tally_scan_date(key, &date));
    tally_buffer_clear(&self->joined);
    tally_json_put_text(&self->joined, key.at, key.length);
    tally_put_varint(index, 0);
    tally_put_buffer(index, &self->joined);
}

static tally_status hold_indexed(columns_document *self, tally_buffer *index, bool *is_column,
                                 tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    for (int64_t place = 0;; place++) {
        char first = 0;
        TALLY_TRY(tally_next_member(&self->document, &key, &first, error));
        if (!first)
            return place ? tally_stream_take(lines, '}', is_column, error) : TALLY_OK;
        uint64_t line = lines->number + 1;
        tally_value_end end = TALLY_VALUE_CUT;
        TALLY_TRY(tally_stream_read(lines, TALLY_MAX_PREAMBLE_BYTES, &end, error));
        if (!lines->text.length)
            return TALLY_OK;
        hold_element(self, line);
        hold_key(self, index, tally_text_of(&key), place);
    }
}

static column begin_column(columns_document *self, const char *name) {
    size_t start = self->held.length;
    tally_put_bytes(&self->held, name, strlen(name) + 1);
    return (column){.name = start, .next = self->held.length};
}

static tally_status end_column(columns_document *self, column begun, tally_error *error) {
    begun.end = self->held.length;
    if (self->held.failed || !TALLY_RESERVE(self->columns, self->capacity, self->count + 1))
        return tally_fail_memory(error);
    self->columns[self->count++] = begun;
    return TALLY_OK;
}

/* The lines stand at the member's value, which starts with `first`. */
static tally_status hold_column(columns_document *self, const char *name, char first,
                                bool *is_column, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer own_index = {0};
    tally_buffer *index = self->count ? &own_index : &self->index;
    *is_column = false;
    if (self->count ? first != (self->index.length ? '{' : '[') : first != '{' && first != '[')
        return TALLY_OK;
    column begun = begin_column(self, name);
    tally_stream_pass(self->document.records.lines);
    TALLY_TRY(first == '[' ? hold_list(self, is_column, error)
                           : hold_indexed(self, index, is_column, error));
    if (index->failed)
        return tally_fail_memory(error);
    self->shape.is_ragged |=
        index->length && (index->length != self->index.length ||
                          memcmp(index->data, self->index.data, index->length) != 0);
    tally_claim claim = tally_claim_of(tally_text_from(name));
    self->shape.has_axis |= claim.is_sure && claim.role != TALLY_ROLE_TIME;
    self->shape.may_have_axis |= claim.role < TALLY_ROLE_TIME;
    return *is_column ? end_column(self, begun, error) : TALLY_OK;
}

static tally_status hold_columns(columns_document *self, tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    tally_buffer_clear(&self->held);
    tally_buffer_clear(&self->index);
    self->count = 0;
    self->shape = (struct shape){0};
    if (lines->input.size > TALLY_MAX_COLUMNS_BYTES)
        return TALLY_OK;
    TALLY_TRY(tally_stream_start(lines, &self->document.records.faults.unreadable, error));
    uint64_t first_line = lines->number;
    TALLY_TRY(tally_stream_take(lines, '{', NULL, error));
    for (bool is_column = true; is_column;) {
        char first = 0;
        TALLY_TRY(tally_next_member(&self->document, &key, &first, error));
        self->shape.is_one_line = lines->number == first_line;
        if (!first)
            return tally_stream_take(lines, '}', &self->shape.is_whole, error);
        TALLY_TRY(hold_column(self, (const char *)key.data, first, &is_column, error));
    }
    return TALLY_OK;
}

static tally_status add_index(columns_document *self, tally_error *error) {
    tally_records *records = &self->document.records;
    records->index_column = tally_names_add(&records->columns, INDEX_NAME, strlen(INDEX_NAME));
    column begun = begin_column(self, INDEX_NAME);
    tally_put_bytes(&self->held, self->index.data, self->index.length);
    return records->index_column == TALLY_NO_NAME ? tally_fail_memory(error)
                                                  : end_column(self, begun, error);
}

/* ---- Records ---- */

/* A file that has grown out of this shape is told of as damaged. */
static tally_status rewind_records(tally_records *records, tally_error *error) {
    columns_document *self = (columns_document *)records;
    char after = 0;
    TALLY_TRY(hold_columns(self, error));
    if (self->shape.is_whole)
        TALLY_TRY(tally_stream_pass_remarks(records->lines, &records->faults.unreadable, error));
    TALLY_TRY(tally_stream_peek(records->lines, &after, error));
    if (self->shape.is_whole && self->shape.is_ragged)
        return tally_fail(error, TALLY_FORMAT,
                          "%s has an object for each column, but their keys differ; give each the "
                          "same keys, with null for a gap, or save it as CSV",
                          records->lines->input.path);
    if (!self->shape.is_whole || after)
        tally_sight(&records->faults.unreadable, records->lines->number + 1);
    bool needs_index = self->shape.has_own_index || !self->shape.may_have_axis;
    return self->count && self->index.length && needs_index ? add_index(self, error) : TALLY_OK;
}

/* The elements share one text, since the scanner keeps the strings of only one. */
static tally_status join_row(columns_document *self, tally_error *error) {
    tally_buffer_clear(&self->joined);
    self->document.records.line = 0;
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        column each = self->columns[i];
        if (each.next == each.end)
            continue;
        tally_cursor rest = tally_cursor_over(self->held.data + each.next, each.end - each.next);
        uint64_t line = tally_get_varint(&rest);
        tally_cursor text = tally_get_sized(&rest);
        tally_put_bytes(&self->joined, text.at, tally_cursor_left(&text));
        tally_put_u8(&self->joined, ',');
        if (!kept)
            self->document.records.line = line;
        each.next = each.end - tally_cursor_left(&rest);
        self->columns[kept++] = each;
    }
    self->count = kept;
    return self->joined.failed ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status next(tally_records *records, tally_error *error) {
    columns_document *self = (columns_document *)records;
    tally_json_scanner *scanner = &self->document.scanner;
    for (records->count = 0; !records->count;) {
        TALLY_TRY(join_row(self, error));
        if (!self->count)
            break;
        tally_json_start(scanner, tally_text_of(&self->joined));
        bool is_sound = true;
        for (size_t i = 0; is_sound && i < self->count; i++) {
            const char *name = (const char *)self->held.data + self->columns[i].name;
            TALLY_TRY(tally_document_take_cells(&self->document, name, &is_sound, error));
            is_sound = is_sound && tally_json_take(scanner, ',');
        }
        if (!is_sound) {
            tally_sight(&records->faults.unreadable, records->line);
            records->count = 0;
        }
    }
    return TALLY_OK;
}

static void free_records(tally_records *records) {
    columns_document *self = (columns_document *)records;
    tally_buffer_free(&self->held);
    tally_buffer_free(&self->index);
    tally_buffer_free(&self->joined);
    free(self->columns);
    tally_document_free(records);
}

tally_document *tally_columns_document(tally_lines *lines) {
    columns_document *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    return tally_document_begin(&self->document, (tally_records){.next = next,
                                                                 .rewind = rewind_records,
                                                                 .free = free_records,
                                                                 .lines = lines});
}

/* Objects with labels may be nested names, as in {"train": {"loss": 1}, "val": {"loss": 2}}, so
 * they need a step. With labels or without a step, one line may be the first row of JSONL. */
tally_status tally_holds_columns(tally_document *document, bool *holds, tally_error *error) {
    columns_document *self = (columns_document *)document;
    *holds = false;
    TALLY_TRY(hold_columns(self, error));
    const struct shape *shape = &self->shape;
    if (!shape->is_whole || (self->count && !shape->has_number) ||
        (shape->has_labels && (!shape->has_axis || shape->is_ragged || self->count < 2)))
        return TALLY_OK;
    bool may_be_row = shape->is_one_line && (!shape->has_axis || shape->has_labels);
    return tally_stream_is_alone(document->records.lines, may_be_row, holds, error);
}
