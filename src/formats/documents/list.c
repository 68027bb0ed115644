/* A document whose records are the elements of one list. */
#include "formats/documents/kinds.h"

typedef struct list_document {
    tally_document document;
    tally_list_kind kind;
    bool is_within; /* The list. */
} list_document;

static bool is_log_history(const tally_buffer *key, char first) {
    return first == '[' && tally_cursor_is(tally_cursor_of(key), "log_history");
}

static tally_status rewind_records(tally_records *records, tally_error *error) {
    list_document *self = (list_document *)records;
    self->is_within = false;
    TALLY_TRY(tally_stream_start(records->lines, &records->faults.unreadable, error));
    bool goes_on = true;
    if (self->kind == TALLY_LIST_OF_TRAINER) {
        TALLY_TRY(tally_stream_take(records->lines, '{', &goes_on, error));
        if (goes_on)
            TALLY_TRY(tally_find_member(&self->document, is_log_history, TALLY_MAX_PREAMBLE_BYTES,
                                        &goes_on, error));
    }
    if (goes_on)
        TALLY_TRY(tally_stream_take(records->lines, '[', &self->is_within, error));
    if (!self->is_within)
        tally_sight(&records->faults.cut, records->lines->number + 1);
    return TALLY_OK;
}

/* The columns are those of TensorBoard's download as CSV. */
static tally_status take_point(list_document *self, bool *is_sound, tally_error *error) {
    static const char *const columns[] = {"Wall time", "Step", "Value"};
    tally_json_scanner *scanner = &self->document.scanner;
    for (size_t i = 0; *is_sound && i < 3; i++) {
        *is_sound = tally_json_take(scanner, i ? ',' : '[') && tally_json_peek(scanner) != '[';
        TALLY_TRY(tally_document_take_cells(&self->document, columns[i], is_sound, error));
    }
    *is_sound = *is_sound && tally_json_take(scanner, ']');
    return TALLY_OK;
}

static tally_status take_element(list_document *self, tally_error *error) {
    tally_records *records = &self->document.records;
    tally_json_scanner *scanner = &self->document.scanner;
    tally_json_start(scanner, records->lines->text);
    bool is_point = self->kind == TALLY_LIST_OF_POINTS;
    bool is_sound = tally_json_peek(scanner) == (is_point ? '[' : '{');
    if (is_sound)
        TALLY_TRY(is_point ? take_point(self, &is_sound, error)
                           : tally_document_take_cells(&self->document, "", &is_sound, error));
    if (!is_sound) {
        tally_sight(&records->faults.unreadable, records->line);
        records->count = 0;
    }
    return TALLY_OK;
}

/* A script that dumps its list at each restart, appending, leaves one list after another. */
static tally_status end_list(list_document *self, tally_error *error) {
    tally_records *records = &self->document.records;
    char after = 0;
    tally_stream_pass(records->lines);
    self->is_within = false;
    if (self->kind == TALLY_LIST_OF_TRAINER)
        return tally_document_end_object(&self->document, error);
    TALLY_TRY(tally_stream_take(records->lines, '[', &self->is_within, error));
    TALLY_TRY(tally_stream_peek(records->lines, &after, error));
    if (after && !self->is_within)
        tally_sight(&records->faults.unreadable, records->lines->number + 1);
    return TALLY_OK;
}

static tally_status next(tally_records *records, tally_error *error) {
    list_document *self = (list_document *)records;
    for (records->count = 0; self->is_within && !records->count;) {
        tally_element found = TALLY_LIST_CUT;
        TALLY_TRY(tally_next_element(records->lines, &found, &records->line, error));
        if (found == TALLY_ELEMENT) {
            TALLY_TRY(take_element(self, error));
        } else if (found == TALLY_LIST_END) {
            TALLY_TRY(end_list(self, error));
        } else {
            tally_sight(&records->faults.cut, records->line);
            self->is_within = false;
        }
    }
    if (!records->count)
        records->line = 0;
    return TALLY_OK;
}

tally_document *tally_list_document(tally_lines *lines, tally_list_kind kind) {
    list_document *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->kind = kind;
    return tally_document_begin(&self->document, (tally_records){.next = next,
                                                                 .rewind = rewind_records,
                                                                 .free = tally_document_free,
                                                                 .lines = lines});
}
