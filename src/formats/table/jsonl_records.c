/* JSONL as records: a column for each leaf of an object, with the levels joined by "/". */
#include "formats/table/records.h"

#include <stdlib.h>

#include "formats/json_scanner.h"

typedef struct jsonl_records {
    tally_records base;
    tally_json_scanner scanner;
} jsonl_records;

/* An object may be an element of a list that is written a line each. */
static tally_status parse_line(jsonl_records *self, bool *parsed, tally_error *error) {
    const tally_lines *lines = self->base.lines;
    tally_json_scanner *scanner = &self->scanner;
    self->base.count = 0;
    tally_json_start(scanner, lines->text);
    tally_json_take(scanner, '[');
    *parsed = !lines->has_nul && (tally_json_peek(scanner) != '{' ||
                                  tally_json_take_cells(scanner, (tally_text){0}, &self->base));
    tally_json_take(scanner, ',');
    tally_json_take(scanner, ']');
    *parsed = *parsed && !tally_json_peek(scanner);
    if (scanner->past_limit)
        return tally_fail(error, TALLY_FORMAT, "%s, line %" PRIu64 ": %s", lines->input.path,
                          lines->number, scanner->past_limit);
    return scanner->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}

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
    tally_json_scanner_free(&self->scanner);
    free(records->cells);
    free(self);
}

/* It is JSONL if one of the first lines is an object. */
static tally_status recognise(jsonl_records *self, bool *recognised, tally_error *error) {
    tally_lines *lines = self->base.lines;
    tally_json_scanner *scanner = &self->scanner;
    uint64_t open_object = 0;
    for (int seen = 0; !*recognised && seen <= TALLY_MAX_REMARK_LINES;) {
        TALLY_TRY(tally_lines_next(lines, error));
        if (!lines->text.at)
            break;
        tally_json_start(scanner, lines->text);
        if (!tally_json_peek(scanner) && !scanner->rest.length)
            continue;
        tally_json_take(scanner, '[');
        if (++seen <= 2 && !open_object && tally_json_take(scanner, '{') &&
            (!tally_json_peek(scanner) || tally_json_peek(scanner) == '"'))
            open_object = lines->number;
        TALLY_TRY(parse_line(self, recognised, error));
        *recognised = *recognised && self->base.count;
    }
    if (*recognised || !open_object)
        return TALLY_OK;
    return tally_fail(
        error, TALLY_FORMAT,
        "%s, line %" PRIu64 ": not a whole JSON object with values in it; JSONL has "
        "one on each line, and a JSON document must be a list of rows, an object "
        "of columns (%d MiB at most, and with a step unless its index is numbers or dates), "
        "Trainer's state, Sacred's metrics or TensorBoard's download",
        lines->input.path, open_object, TALLY_MAX_COLUMNS_BYTES >> 20);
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
