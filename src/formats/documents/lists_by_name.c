/* An object with a list for each column, as Keras's history is. Such a file is small, so its
 * elements are held. */
#include "base/array.h"
#include "formats/documents/kinds.h"

typedef struct column {
    size_t name; /* Offsets in `held`. */
    size_t next, end;
} column;

typedef struct lists_document {
    tally_document document;
    tally_buffer held; /* For each column its name, and then each element's line and text. */
    column *columns;   /* Those that may have another element. */
    size_t count, capacity;
    tally_buffer joined;
    bool has_number, is_whole;
} lists_document;

/* The lines stand at the list. `*is_flat` becomes false if it is cut, or holds lists or objects. */
static tally_status hold_list(lists_document *self, const tally_buffer *key, bool *is_flat,
                              tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    column added = {.name = self->held.length};
    tally_put_text(&self->held, (const char *)key->data);
    tally_put_u8(&self->held, 0);
    added.next = self->held.length;
    tally_stream_pass(lines);
    for (tally_element found = TALLY_ELEMENT; found == TALLY_ELEMENT;) {
        uint64_t line = 0;
        TALLY_TRY(tally_next_element(lines, &found, &line, error));
        if (found == TALLY_LIST_END)
            break;
        const char *text = lines->text.at;
        *is_flat = found == TALLY_ELEMENT && lines->text.length && *text != '[' && *text != '{';
        if (!*is_flat)
            return TALLY_OK;
        self->has_number |= tally_is_digit(*text) || *text == '-';
        tally_put_varint(&self->held, line);
        tally_put_sized(&self->held, text, lines->text.length);
    }
    tally_stream_pass(lines);
    added.end = self->held.length;
    if (self->held.failed || !TALLY_RESERVE(self->columns, self->capacity, self->count + 1))
        return tally_fail_memory(error);
    self->columns[self->count++] = added;
    return TALLY_OK;
}

static tally_status hold_lists(lists_document *self, tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    tally_buffer_clear(&self->held);
    self->count = 0;
    self->has_number = self->is_whole = false;
    if (lines->input.size > TALLY_MAX_PREAMBLE_BYTES)
        return TALLY_OK;
    TALLY_TRY(tally_stream_start(lines, error));
    TALLY_TRY(tally_stream_take(lines, '{', NULL, error));
    char first = 0;
    for (bool is_flat = true;;) {
        TALLY_TRY(tally_next_member(&self->document, &key, &first, error));
        if (!first)
            return tally_stream_take(lines, '}', &self->is_whole, error);
        if (first == '[')
            TALLY_TRY(hold_list(self, &key, &is_flat, error));
        if (first != '[' || !is_flat)
            return TALLY_OK;
    }
}

/* A file that has grown out of this shape is told of as damaged. */
static tally_status rewind_records(tally_records *records, tally_error *error) {
    lists_document *self = (lists_document *)records;
    TALLY_TRY(hold_lists(self, error));
    if (!self->is_whole)
        tally_sight(&records->faults.unreadable, records->lines->number + 1);
    return TALLY_OK;
}

/* The elements share one text, since the scanner keeps the strings of only one. */
static tally_status join_row(lists_document *self, tally_error *error) {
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
    lists_document *self = (lists_document *)records;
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
    lists_document *self = (lists_document *)records;
    tally_buffer_free(&self->held);
    tally_buffer_free(&self->joined);
    free(self->columns);
    tally_document_free(records);
}

tally_document *tally_lists_document(tally_lines *lines) {
    lists_document *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    return tally_document_begin(&self->document, (tally_records){.next = next,
                                                                 .rewind = rewind_records,
                                                                 .free = free_records,
                                                                 .lines = lines});
}

/* One line with its line end is the first row of JSONL. */
tally_status tally_holds_lists(tally_document *document, bool *holds, tally_error *error) {
    lists_document *self = (lists_document *)document;
    tally_lines *lines = document->records.lines;
    *holds = false;
    TALLY_TRY(hold_lists(self, error));
    if (!self->is_whole || (self->count && !self->has_number))
        return TALLY_OK;
    bool is_one_line = !lines->number;
    char after = 0;
    TALLY_TRY(tally_stream_peek(lines, &after, error));
    *holds = !after && !(is_one_line && lines->number);
    return TALLY_OK;
}
