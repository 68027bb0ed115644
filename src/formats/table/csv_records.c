/* CSV as records. A later line may repeat the header or bring a new one, as when a job appends. */
#include "formats/table/records.h"

#include <stdlib.h>

#include "base/array.h"
#include "formats/csv_writer.h"
#include "formats/json_scanner.h"
#include "formats/table/csv_fields.h"

typedef struct csv_records {
    tally_records base;
    tally_csv_fields fields;
    tally_csv_layout layout;

    uint32_t *columns; /* By field, as the header in force has them. */
    size_t width;
    size_t named_width; /* Without the unnamed ones at its end. */
    size_t capacity;
    bool in_taken_line; /* The input stands within a last line that was taken unended. */

    tally_json_scanner scanner;
    tally_cell *spread; /* The cells of a record that has lists, in place of the fields' own. */
} csv_records;

/* ---- Headers ---- */

static tally_text name_of(const tally_csv_fields *fields, size_t field) {
    tally_text name = fields->cells[field].text;
    tally_text_drop(&name, tally_csv_unguard(name.at, name.length));
    return name;
}

static tally_status name_column(csv_records *self, size_t field, tally_error *error) {
    tally_text name = name_of(&self->fields, field);
    bool is_index = !field && (!name.length || tally_text_is(name, "unnamed: 0"));
    char made_up[48];
    if (!name.length)
        name = (tally_text){made_up,
                            (size_t)snprintf(made_up, sizeof made_up, "column %zu", field + 1)};
    self->columns[field] = tally_names_add(&self->base.columns, name.at, name.length);
    if (is_index)
        self->base.index_column = self->columns[field];
    return self->columns[field] == TALLY_NO_NAME ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status refuse_twins(const csv_records *self, tally_error *error) {
    const tally_names *names = &self->base.columns;
    bool *seen = calloc(names->count + 1, sizeof *seen);
    if (!seen)
        return tally_fail_memory(error);
    size_t field = 0;
    for (; field < self->width && !seen[self->columns[field]]; field++)
        seen[self->columns[field]] = true;
    free(seen);
    if (field == self->width)
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s, line %" PRIu64 ": two columns are named \"%.200s\"; rename one",
                      self->base.lines->input.path, self->fields.start.number + 1,
                      names->texts[self->columns[field]]);
}

static tally_status adopt_header(csv_records *self, tally_error *error) {
    size_t width = self->fields.count;
    if (!TALLY_RESERVE(self->columns, self->capacity, width))
        return tally_fail_memory(error);
    for (size_t field = 0; field < width; field++)
        TALLY_TRY(name_column(self, field, error));
    self->width = width;
    self->named_width = self->fields.filled_end;
    return refuse_twins(self, error);
}

static bool is_header(const csv_records *self) {
    const tally_csv_fields *fields = &self->fields;
    size_t first = 0;
    while (!fields->cells[first].text.length)
        first++;
    if (tally_is_digit(*fields->cells[first].text.at))
        return false;
    size_t known = 0;
    for (size_t field = first; field < fields->filled_end; field++) {
        tally_text name = name_of(fields, field);
        known += tally_names_find(&self->base.columns, name.at, name.length) != TALLY_NO_NAME;
    }
    if (!known)
        return false;
    tally_csv_shape shape = tally_csv_shape_of(fields);
    if (shape.starts_with_number || (shape.filled < 2 && self->named_width > 1))
        return false;
    return known == shape.filled || (!shape.numbers && (shape.has_axis || known > 1));
}

/* ---- Records ---- */

static tally_status rewind_records(tally_records *records, tally_error *error) {
    csv_records *self = (csv_records *)records;
    tally_lines *lines = records->lines;
    self->in_taken_line = false;
    TALLY_TRY(tally_csv_find_layout(&self->fields, lines, &self->layout, error));
    records->favours_comma = self->layout.separator == ';';
    tally_lines_seek(lines, self->layout.header);
    if (self->layout.found)
        TALLY_TRY(tally_csv_next_fields(&self->fields, lines, error));
    if (!self->layout.found || self->fields.state != TALLY_FIELDS_READ)
        return tally_fail(error, TALLY_FORMAT,
                          "%s is not a run log, an event file, JSONL, or CSV with a header above "
                          "numbers",
                          lines->input.path);
    return adopt_header(self, error);
}

/* The list such as [1, 2] that the cell may hold, which Keras puts in quotes of its own. Where
 * commas are decimal marks, [1,2] is no list. */
static tally_text list_in(const csv_records *self, tally_text text) {
    if (text.length > 2 && text.at[0] == '"' && text.at[text.length - 1] == '"')
        text = (tally_text){text.at + 1, text.length - 2};
    bool is_list = text.at[0] == '[' && text.at[text.length - 1] == ']' &&
                   memmem(text.at, text.length, ", ", self->base.favours_comma ? 2 : 1);
    return is_list ? text : (tally_text){0};
}

/* Adds a cell for each number in the cell's list, or else the cell itself. */
static bool spread_cell(csv_records *self, const tally_cell *cell) {
    tally_records *records = &self->base;
    tally_json_scanner *scanner = &self->scanner;
    const char *name = records->columns.texts[cell->column];
    size_t count = records->count;
    tally_json_start(scanner, list_in(self, cell->text));
    if (scanner->rest.length && tally_json_take_cells(scanner, tally_text_from(name), records) &&
        !scanner->rest.length && records->count > count + 1)
        return true;
    if (scanner->out_of_memory || !TALLY_RESERVE(records->cells, records->capacity, count + 1))
        return false;
    records->cells[count] = *cell;
    records->count = count + 1;
    return true;
}

static tally_status spread_lists(csv_records *self, tally_error *error) {
    tally_records *records = &self->base;
    size_t count = records->count;
    records->cells = self->spread;
    records->count = 0;
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++)
        has_memory = spread_cell(self, &self->fields.cells[i]);
    self->spread = records->cells;
    return has_memory ? TALLY_OK : tally_fail_memory(error);
}

/* The record borrows the fields' cells, closed up over the empty ones. */
static tally_status take_cells(csv_records *self, tally_error *error) {
    tally_records *records = &self->base;
    tally_cell *cells = records->cells = self->fields.cells;
    size_t count = 0;
    bool has_list = false;
    for (size_t field = 0; field < self->fields.filled_end; field++) {
        if (!cells[field].is_scanned) {
            if (!cells[field].text.length)
                continue;
            has_list = has_list || list_in(self, cells[field].text).length;
        }
        if (count < field)
            cells[count] = cells[field];
        cells[count++].column = self->columns[field];
    }
    records->count = count;
    records->line = self->fields.start.number + 1;
    return has_list ? spread_lists(self, error) : TALLY_OK;
}

/* Sets the record's line, unless the fields are something else. */
static tally_status consider_fields(csv_records *self, tally_error *error) {
    const tally_csv_fields *fields = &self->fields;
    tally_line_faults *faults = &self->base.faults;
    uint64_t line = fields->start.number + 1;
    if (fields->state == TALLY_FIELDS_UNREADABLE) {
        tally_sight(&faults->unreadable, line);
    } else if (is_header(self)) {
        tally_sight(&faults->headers, line);
        return adopt_header(self, error);
    } else if (fields->is_comment) {
        tally_sight(&faults->comments, line);
    } else if (fields->filled_end > self->width) {
        tally_sight(&faults->overfull, line);
    } else {
        if (fields->count < self->named_width)
            tally_sight(&faults->underfull, line);
        return take_cells(self, error);
    }
    return TALLY_OK;
}

/* Many files lack their last line end, so such a line is taken if it has all of its cells. */
static bool looks_cut(const csv_records *self) {
    const tally_csv_fields *fields = &self->fields;
    if (self->base.following || fields->state == TALLY_FIELDS_UNREADABLE)
        return true;
    return fields->count < self->named_width && !fields->is_comment &&
           tally_csv_shape_of(fields).numbers;
}

static tally_status skip_rest_of_line(csv_records *self, tally_error *error) {
    tally_lines *lines = self->base.lines;
    TALLY_TRY(tally_lines_next(lines, error));
    if (lines->text.at) {
        lines->number--;
        self->in_taken_line = !*lines->ending;
    }
    return TALLY_OK;
}

static tally_status next(tally_records *records, tally_error *error) {
    csv_records *self = (csv_records *)records;
    records->line = records->count = 0;
    records->faults.cut.count = 0;
    if (self->in_taken_line)
        TALLY_TRY(skip_rest_of_line(self, error));
    while (!records->line) {
        TALLY_TRY(tally_csv_next_fields(&self->fields, records->lines, error));
        if (self->fields.state == TALLY_FIELDS_END)
            break;
        bool unended = !*records->lines->ending;
        if (unended && looks_cut(self)) {
            tally_sight(&records->faults.cut, self->fields.start.number + 1);
            tally_lines_seek(records->lines, self->fields.start);
            break;
        }
        TALLY_TRY(consider_fields(self, error));
        self->in_taken_line = unended;
        if (unended && records->line)
            records->faults.unended = records->line;
    }
    return TALLY_OK;
}

static void report(tally_records *records) {
    const csv_records *self = (csv_records *)records;
    const tally_line_faults *faults = &records->faults;
    tally_findings *findings = records->lines->input.findings;
    const char *path = records->lines->input.path;
    tally_note_lines(findings, TALLY_NOTE_DAMAGE, path, faults->unreadable,
                     "left out, for a NUL byte or a quote that is never closed");
    tally_note_lines(findings, TALLY_NOTE_DAMAGE, path, faults->overfull,
                     "left out, for having more cells than the header");
    tally_note_lines(findings, self->layout.has_data_above ? TALLY_NOTE_SKIPPED : TALLY_NOTE_INFO,
                     path, self->layout.above, "left out, being above the header on line %" PRIu64,
                     self->layout.header.number + 1);
    tally_note_lines(findings, TALLY_NOTE_INFO, path, faults->underfull,
                     "fewer cells than the header, so the last columns are taken to be empty");
    tally_note_lines(findings, TALLY_NOTE_INFO, path, faults->comments, "left out, as a comment");
    tally_note_lines(findings, TALLY_NOTE_INFO, path, faults->headers,
                     "taken as the header of the lines below");
    tally_note_lines(findings, TALLY_NOTE_INFO, path,
                     (tally_sightings){.count = faults->unended != 0, .first = faults->unended},
                     "the file ends without a line end; if it was cut, so may the last cell be");
}

static void free_records(tally_records *records) {
    csv_records *self = (csv_records *)records;
    tally_csv_fields_free(&self->fields);
    tally_names_free(&records->columns);
    tally_json_scanner_free(&self->scanner);
    free(self->spread);
    free(self->columns);
    free(self);
}

tally_status tally_csv_open(tally_lines *lines, tally_records **records, tally_error *error) {
    csv_records *self = calloc(1, sizeof *self);
    if (!self)
        return tally_fail_memory(error);
    self->base = (tally_records){next,         rewind_records, report,
                                 free_records, lines,          .index_column = TALLY_NO_NAME};
    *records = &self->base;
    return rewind_records(*records, error);
}
