/* Telling by its start whether a file is one JSON document, and of which kind.
 *
 * A document may be indented or on one line, and a large one of no known kind is refused. Remarks
 * around it, such as a Markdown fence, are left out as in JSONL. An object of columns on one line
 * with a line end is a row of JSONL, unless a fence closes it, or it has a step and no labels.
 * TensorBoard's download of a chart gives one series, "Value", as the download's CSV does. */
#include "formats/documents/kinds.h"
#include "formats/table/columns.h"
#include "formats/table/date.h"

#define ADVICE                                                                                     \
    "save a table as CSV, or as JSON with an object for each row (pandas: orient=\"records\")"

enum { SAMPLE_ROWS = 32 };

static tally_status refuse(const tally_lines *lines, tally_error *error) {
    return tally_fail(error, TALLY_FORMAT,
                      "%s is JSON, but no log: it is not a list of rows with numbers, Trainer's "
                      "state, Sacred's metrics or TensorBoard's download",
                      lines->input.path);
}

static void drop(tally_records **records) {
    if (*records)
        (*records)->free(*records);
    *records = NULL;
}

static tally_status use(tally_document *document, tally_records **records, tally_error *error) {
    drop(records);
    if (!document)
        return tally_fail_memory(error);
    *records = &document->records;
    return TALLY_OK;
}

static tally_status use_list(tally_lines *lines, tally_list_kind kind, tally_records **records,
                             tally_error *error) {
    TALLY_TRY(use(tally_list_document(lines, kind), records, error));
    return (*records)->rewind(*records, error);
}

/* ---- Lists ---- */

/* One with a line for each row is left to JSONL, which follows it and loses less to damage. */
static tally_status try_rows(tally_lines *lines, tally_records **records, tally_error *error) {
    TALLY_TRY(use_list(lines, TALLY_LIST_OF_ROWS, records, error));
    tally_records *rows = *records;
    bool is_by_line = true, has_number = false;
    for (uint64_t seen = 0, last_line = 0; seen < SAMPLE_ROWS; seen++) {
        tally_status status = rows->next(rows, error);
        if (status == TALLY_FORMAT && is_by_line && seen)
            break;
        TALLY_TRY(status);
        if (!rows->line)
            break;
        is_by_line = is_by_line && rows->line != last_line && rows->line == lines->number + 1;
        last_line = rows->line;
        has_number = has_number || tally_scan_record(rows);
    }
    if (is_by_line && (has_number || lines->input.size <= TALLY_MAX_PREAMBLE_BYTES))
        drop(records);
    else if (!has_number)
        return refuse(lines, error);
    return TALLY_OK;
}

/* The lines stand at the list's first element, which is a list. */
static tally_status try_points(tally_lines *lines, tally_records **records, tally_error *error) {
    TALLY_SCOPED(tally_json_scanner_free) tally_json_scanner scanner = {0};
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_read(lines, TALLY_MAX_PREAMBLE_BYTES, &end, error));
    tally_json_start(&scanner, lines->text);
    double time = 0, step = 0;
    bool is_point = tally_json_take(&scanner, '[') && tally_json_take_number(&scanner, &time) &&
                    time >= TALLY_LEAST_TIME && tally_json_take(&scanner, ',') &&
                    tally_json_take_number(&scanner, &step) && tally_json_take(&scanner, ',') &&
                    tally_json_skip_value(&scanner) && tally_json_take(&scanner, ']');
    if (scanner.out_of_memory)
        return tally_fail_memory(error);
    return is_point ? use_list(lines, TALLY_LIST_OF_POINTS, records, error) : refuse(lines, error);
}

/* A table's title or header may start with a bracket too, but is no string or number in a list. */
static tally_status try_list(tally_lines *lines, tally_records **records, tally_error *error) {
    char first = 0, after = 0;
    TALLY_TRY(tally_stream_peek(lines, &first, error));
    if (first == '{')
        return try_rows(lines, records, error);
    if (first == '[')
        return try_points(lines, records, error);
    if (first != '"' && first != '-' && !tally_is_digit(first))
        return TALLY_OK;
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_skip(lines, TALLY_MAX_PREAMBLE_BYTES, &end, error));
    TALLY_TRY(tally_stream_peek(lines, &after, error));
    return after == ',' ? refuse(lines, error) : TALLY_OK;
}

/* ---- Objects ---- */

static bool is_step(const tally_buffer *key, char first) {
    return tally_is_digit(first) && tally_claim_of(tally_text_of(key)).role == TALLY_ROLE_STEP;
}

/* JSONL would take a large document on one line for a row, and hold all of it. So that is refused
 * here, unless it has a step or more follows it. */
static tally_status check_size(tally_document *document, tally_error *error) {
    tally_lines *lines = document->records.lines;
    bool has_step = false;
    if (lines->input.size <= TALLY_MAX_PREAMBLE_BYTES)
        return TALLY_OK;
    TALLY_TRY(tally_stream_start(lines, NULL, error));
    TALLY_TRY(tally_stream_take(lines, '{', NULL, error));
    TALLY_TRY(tally_find_member(document, is_step, TALLY_MAX_PREAMBLE_BYTES, &has_step, error));
    if (has_step || lines->number >= SAMPLE_ROWS ||
        tally_input_offset(&lines->input) < TALLY_MAX_PREAMBLE_BYTES)
        return TALLY_OK;
    char after = 0;
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_start(lines, NULL, error));
    TALLY_TRY(tally_stream_skip(lines, TALLY_MAX_LINE_BYTES, &end, error));
    TALLY_TRY(tally_stream_peek(lines, &after, error));
    if (end == TALLY_VALUE_WHOLE && after)
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s is JSON, but no log: it is one object of more than %d MiB, and not "
                      "Trainer's state, Sacred's metrics or TensorBoard's download, nor columns of "
                      "at most %d MiB; " ADVICE,
                      lines->input.path, TALLY_MAX_PREAMBLE_BYTES >> 20,
                      TALLY_MAX_COLUMNS_BYTES >> 20);
}

/* JSONL would take these of pandas for one row: "split" and "table", which have "data", and "index"
 * and a Series, whose keys are numbers. With a line end, one of the latter may be such a row. */
static tally_status refuse_other_orients(tally_document *document, tally_error *error) {
    tally_lines *lines = document->records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    bool has_data = false, has_labels = false, has_numbered = false, is_closed = false;
    char first = 0;
    if (lines->input.size > TALLY_MAX_PREAMBLE_BYTES)
        return TALLY_OK;
    TALLY_TRY(tally_stream_start(lines, NULL, error));
    uint64_t first_line = lines->number;
    TALLY_TRY(tally_stream_take(lines, '{', NULL, error));
    for (;;) {
        TALLY_TRY(tally_next_member(document, &key, &first, error));
        if (!first)
            break;
        tally_text name = tally_text_of(&key);
        if (name.length && strspn(name.at, "0123456789") == name.length)
            has_numbered = true;
        else if (first == '[' && tally_text_is(name, "data"))
            has_data = true;
        else if (tally_text_is(name, "index") || tally_text_is(name, "columns") ||
                 tally_text_is(name, "name") || tally_text_is(name, "schema"))
            has_labels |= first == '[' || first == '{';
        else
            return TALLY_OK;
        tally_value_end end = TALLY_VALUE_CUT;
        TALLY_TRY(tally_stream_skip(lines, TALLY_MAX_PREAMBLE_BYTES, &end, error));
    }
    TALLY_TRY(tally_stream_take(lines, '}', &is_closed, error));
    bool is_split = has_data && has_labels, is_alone = false;
    TALLY_TRY(
        tally_stream_is_alone(lines, !is_split && lines->number == first_line, &is_alone, error));
    if (!is_closed || !is_alone || !(is_split || has_numbered))
        return TALLY_OK;
    return tally_fail(
        error, TALLY_FORMAT, "%s is JSON that %s, which is not read; " ADVICE, lines->input.path,
        has_data ? "has its rows under \"data\"" : "has a numbered member for each row");
}

static tally_status try_object(tally_lines *lines, tally_records **records, tally_error *error) {
    TALLY_TRY(use_list(lines, TALLY_LIST_OF_TRAINER, records, error));
    if (!(*records)->faults.cut.count)
        return TALLY_OK;
    tally_document *document = (tally_document *)*records;
    bool is_sacred = false;
    TALLY_TRY(tally_starts_as_sacred(document, &is_sacred, error));
    if (is_sacred)
        return use(tally_sacred_document(lines), records, error);
    bool holds_columns = false;
    TALLY_TRY(use(tally_columns_document(lines), records, error));
    TALLY_TRY(tally_holds_columns((tally_document *)*records, &holds_columns, error));
    if (!holds_columns) {
        TALLY_TRY(check_size((tally_document *)*records, error));
        TALLY_TRY(refuse_other_orients((tally_document *)*records, error));
        drop(records);
    }
    return TALLY_OK;
}

/* Gives the document's first character, or 0. Below other lines, a value with more than remarks
 * after it is only a part of a log or a table, and so may be one that has no end. */
static tally_status find_start(tally_lines *lines, char *first, tally_error *error) {
    tally_sightings above = {0};
    TALLY_TRY(tally_stream_start(lines, &above, error));
    TALLY_TRY(tally_stream_peek(lines, first, error));
    if (!above.count || (*first != '[' && *first != '{'))
        return TALLY_OK;
    tally_value_end end = TALLY_VALUE_CUT;
    TALLY_TRY(tally_stream_skip(lines, TALLY_MAX_COLUMNS_BYTES, &end, error));
    bool is_alone = end == TALLY_VALUE_TOO_LONG;
    if (end == TALLY_VALUE_WHOLE)
        TALLY_TRY(tally_stream_is_alone(lines, false, &is_alone, error));
    if (!is_alone)
        *first = 0;
    return tally_stream_start(lines, NULL, error);
}

tally_status tally_document_open(tally_lines *lines, tally_records **records, tally_error *error) {
    char first = 0;
    TALLY_TRY(find_start(lines, &first, error));
    if (first == '[') {
        tally_stream_pass(lines);
        TALLY_TRY(try_list(lines, records, error));
    } else if (first == '{') {
        TALLY_TRY(try_object(lines, records, error));
    }
    tally_lines_seek(lines, (tally_line_place){0});
    return TALLY_OK;
}
