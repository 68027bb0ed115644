#include "formats/documents/document.h"

#include "base/limits.h"

/* As written, where an escape takes six characters, and each of those up to four bytes. */
enum { KEY_BYTES = 24 * TALLY_MAX_SERIES_BYTES };

void tally_document_free(tally_records *records) {
    tally_json_scanner_free(&((tally_document *)records)->scanner);
    tally_names_free(&records->columns);
    free(records->cells);
    free(records);
}

static void report(tally_records *records) {
    const tally_input *input = &records->lines->input;
    tally_note_lines(input->findings, TALLY_NOTE_DAMAGE, input->path, records->faults.unreadable,
                     "left out, being no valid part of the JSON document");
}

tally_document *tally_document_begin(tally_document *document, tally_records own) {
    own.report = report;
    own.index_column = TALLY_NO_NAME;
    own.is_document = true;
    document->records = own;
    return document;
}

tally_status tally_next_element(tally_lines *lines, tally_element *found, uint64_t *line,
                                tally_error *error) {
    char first = 0;
    TALLY_TRY(tally_stream_take(lines, ',', NULL, error));
    TALLY_TRY(tally_stream_peek(lines, &first, error));
    *line = lines->number + 1;
    *found = first == ']' ? TALLY_LIST_END : TALLY_LIST_CUT;
    if (!first || first == ']')
        return TALLY_OK;
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_read(lines, TALLY_MAX_ELEMENT_BYTES, &end, error));
    if (end == TALLY_VALUE_TOO_LONG)
        return tally_fail(error, TALLY_FORMAT,
                          "%s, line %" PRIu64 ": an element of the list is longer than %d MiB, or "
                          "lacks its closing bracket",
                          lines->input.path, *line, TALLY_MAX_ELEMENT_BYTES >> 20);
    if (end == TALLY_VALUE_WHOLE)
        *found = TALLY_ELEMENT;
    return TALLY_OK;
}

tally_status tally_next_member(tally_document *document, tally_buffer *key, char *first,
                               tally_error *error) {
    tally_lines *lines = document->records.lines;
    char quote = *first = 0;
    TALLY_TRY(tally_stream_take(lines, ',', NULL, error));
    TALLY_TRY(tally_stream_peek(lines, &quote, error));
    if (quote != '"' && quote != '\'')
        return TALLY_OK;
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_read(lines, KEY_BYTES, &end, error));
    tally_text text = {"", 0};
    tally_json_start(&document->scanner, lines->text);
    bool is_key = tally_json_take_string(&document->scanner, &text);
    tally_buffer_clear(key);
    tally_put_bytes(key, text.at, text.length);
    if (document->scanner.out_of_memory || !tally_buffer_text(key))
        return tally_fail_memory(error);
    if (is_key)
        TALLY_TRY(tally_stream_take(lines, ':', &is_key, error));
    return is_key ? tally_stream_peek(lines, first, error) : TALLY_OK;
}

tally_status tally_find_member(tally_document *document, tally_member_test *is_wanted,
                               uint64_t limit, bool *found, tally_error *error) {
    tally_lines *lines = document->records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    *found = false;
    for (tally_value_end end = TALLY_VALUE_WHOLE; end == TALLY_VALUE_WHOLE;) {
        char first = 0;
        TALLY_TRY(tally_next_member(document, &key, &first, error));
        uint64_t offset = tally_input_offset(&lines->input);
        if (!first || offset > limit)
            break;
        *found = is_wanted && is_wanted(&key, first);
        if (*found)
            break;
        TALLY_TRY(tally_stream_skip(lines, limit - offset, &end, error));
    }
    return TALLY_OK;
}

tally_status tally_document_end_object(tally_document *document, tally_error *error) {
    tally_records *records = &document->records;
    bool found = false;
    char next = 0;
    TALLY_TRY(tally_find_member(document, NULL, UINT64_MAX, &found, error));
    TALLY_TRY(tally_stream_take(records->lines, '}', NULL, error));
    TALLY_TRY(tally_stream_peek(records->lines, &next, error));
    if (next)
        tally_sight(&records->faults.unreadable, records->lines->number + 1);
    return TALLY_OK;
}

tally_status tally_document_take_cells(tally_document *document, const char *name, bool *is_sound,
                                       tally_error *error) {
    tally_json_scanner *scanner = &document->scanner;
    tally_records *records = &document->records;
    *is_sound &= tally_json_take_cells(scanner, tally_text_from(name), records);
    if (scanner->past_limit)
        return tally_fail(error, TALLY_FORMAT, "%s, line %" PRIu64 ": %s",
                          records->lines->input.path, records->line, scanner->past_limit);
    return scanner->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}
