/* A CSV or JSON file as a source. A first pass scans the columns, since a cell may be read only
 * in the light of the others: 1,234 among 0,5 or among 0.5, NA among numbers or among words.
 *
 * For a caller that minds rollbacks, that pass takes only the first lines. The columns are then
 * counted while they are read, and a guess that proves wrong is a rollback. */
#include <stdlib.h>

#include "formats/table/table.h"

/* With more than this share of overfull lines, the fault is not damage but how it was written. */
enum { LINES_TO_AN_OVERFULL_ONE = 4 };
enum { GUESSING_CELLS = 1 << 14, MOST_SCANS = 8 };

static tally_status rewind_records(tally_table *self, tally_error *error) {
    self->records->following = false;
    self->records->faults = (tally_line_faults){0};
    return self->records->rewind(self->records, error);
}

/* After all records have been counted in `columns`. */
static tally_status conclude(tally_table *self, tally_columns *columns, tally_error *error) {
    if (!tally_add_columns(columns, self->records))
        return tally_fail_memory(error);
    tally_assign_roles(columns, self->records);
    tally_sightings overfull = self->records->faults.overfull;
    if (overfull.count * LINES_TO_AN_OVERFULL_ONE <= columns->lines + overfull.count)
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s, line %" PRIu64 ": more cells than the header has names, so it is "
                      "ambiguous which is which; name every column, and put quotes around any "
                      "cell that holds the separator, such as a decimal comma",
                      self->base.path, overfull.first);
}

static tally_status scan_once(tally_table *self, tally_error *error) {
    tally_records *records = self->records;
    self->scanned_size = 0;
    tally_clear_columns(&self->columns);
    tally_clear_columns(&self->recount);
    TALLY_TRY(rewind_records(self, error));
    size_t cells = 0;
    bool may_guess = self->base.findings->minds_rollbacks;
    do {
        TALLY_TRY(records->next(records, error));
        if (records->line && tally_scan_record(records) &&
            !tally_count_record(&self->columns, records))
            return tally_fail_memory(error);
        cells += records->count;
        self->is_guessing =
            may_guess && records->line && cells > GUESSING_CELLS && !records->faults.overfull.count;
        if (self->is_guessing && tally_tool_with_habits(records, self->base.path))
            self->is_guessing = may_guess = false;
    } while (records->line && !self->is_guessing);
    return TALLY_OK;
}

/* A header is told by the names that it shares with others, so one with new names may show that a
 * line above it was a header too. Only once no name is new do all passes read the same. */
static tally_status scan_columns(tally_table *self, tally_error *error) {
    const tally_records *records = self->records;
    for (int scans = 1;; scans++) {
        size_t known = records->columns.count;
        TALLY_TRY(scan_once(self, error));
        if (self->is_guessing || !records->faults.headers.count || records->columns.count == known)
            break;
        if (scans == MOST_SCANS)
            return tally_fail(error, TALLY_FORMAT,
                              "%s has too many headers that share no name with those above them; "
                              "save each table in a file of its own",
                              self->base.path);
    }
    TALLY_TRY(conclude(self, &self->columns, error));
    self->guessed_count = self->columns.count;
    self->scanned_size = self->is_guessing ? 0 : self->lines.input.size;
    self->base.findings->has_epochs = self->columns.with_role[TALLY_ROLE_EPOCH] != TALLY_NO_NAME;
    return TALLY_OK;
}

/* At the end of a pass. The names in a later header may change how the lines above it read. */
static tally_status check_guess(tally_table *self, tally_error *error) {
    const tally_records *records = self->records;
    if (!tally_add_columns(&self->columns, records))
        return tally_fail_memory(error);
    TALLY_TRY(conclude(self, &self->recount, error));
    if (tally_columns_agree(&self->columns, &self->recount, records) &&
        !tally_tool_with_habits(records, self->base.path) &&
        (!records->faults.headers.count || self->recount.count == self->guessed_count))
        self->scanned_size = self->lines.input.size;
    else
        self->base.findings->rollbacks++;
    return TALLY_OK;
}

/* The file is opened anew, since a sink or a logger may have replaced it. */
static tally_status start(tally_source *source, tally_error *error) {
    tally_table *self = (tally_table *)source;
    double update_time = source->findings->update_time;
    TALLY_TRY(tally_lines_open(&self->lines, self->base.path, source->findings, error));
    if (!self->scanned_size || self->scanned_size != self->lines.input.size ||
        update_time != source->findings->update_time) {
        TALLY_TRY(scan_columns(self, error));
        TALLY_TRY(
            tally_find_habits(&self->habits, &self->columns, self->records, source->path, error));
    }
    for (size_t i = 0; i < self->columns.count; i++)
        self->columns.all[i].strays = (tally_sightings){0};
    self->pass = (tally_table_pass){0};
    self->habits.pass = (tally_habits_pass){0};
    self->row = (tally_row){.size = sizeof self->row};
    return rewind_records(self, error);
}

static bool was_replaced(const tally_table *self) {
    struct stat named, held;
    return stat(self->base.path, &named) == 0 && fstat(self->lines.input.fd, &held) == 0 &&
           named.st_size > 0 &&
           (named.st_ino != held.st_ino || (uint64_t)held.st_size < self->lines.input.size ||
            (self->records->is_document && (uint64_t)held.st_size > self->lines.input.size));
}

static tally_status find_row(tally_table *self, tally_error *error) {
    self->row.count = 0;
    do {
        TALLY_TRY(self->records->next(self->records, error));
        if (self->records->line)
            TALLY_TRY(tally_table_make_row(self, error));
    } while (self->records->line && !self->row.count);
    return TALLY_OK;
}

/* A cell that cannot be read under a guess may yet be read without one. */
static tally_status read_row(tally_table *self, tally_error *error) {
    tally_status status = find_row(self, error);
    if (!self->is_guessing || (status == TALLY_OK && self->row.count))
        return status;
    if (status == TALLY_OK)
        status = check_guess(self, error);
    if (status != TALLY_OK && status != TALLY_FORMAT)
        return status;
    self->base.findings->rollbacks += status == TALLY_FORMAT;
    self->is_guessing = false;
    self->row.count = 0;
    return TALLY_OK;
}

/* A file is replaced when it gains a column. It then goes on after as many lines as were read. */
static tally_status follow(tally_source *source, tally_error *error) {
    tally_table *self = (tally_table *)source;
    int64_t lines = self->pass.lines;
    if (!lines || was_replaced(self)) {
        source->findings->rollbacks += lines > 0;
        TALLY_TRY(start(source, error));
        for (bool more = true; more && self->pass.lines < lines; more = self->row.count)
            TALLY_TRY(read_row(self, error));
    }
    self->records->following = true;
    return tally_input_measure(&self->lines.input, error);
}

static tally_status next(tally_source *source, tally_item *item, tally_error *error) {
    tally_table *self = (tally_table *)source;
    TALLY_TRY(read_row(self, error));
    item->row = self->row.count ? &self->row : NULL;
    return TALLY_OK;
}

/* ---- Opening and closing ---- */

static void close_source(tally_source *source) {
    tally_table *self = (tally_table *)source;
    if (self->records)
        self->records->free(self->records);
    tally_lines_free(&self->lines);
    free(self->columns.all);
    free(self->recount.all);
    free(self->points);
    free(self->places);
}

/* So that a large binary file is refused without a search for the end of its first line. */
static bool starts_as_text(const tally_lines *lines) {
    enum { CHECKED_BYTES = 8 };
    size_t count = tally_input_ready(&lines->input);
    return lines->encoding.width > 1 || !count ||
           !memchr(tally_input_bytes(&lines->input), 0,
                   count < CHECKED_BYTES ? count : CHECKED_BYTES);
}

static tally_status open_records(tally_table *self, tally_error *error) {
    const tally_source *source = &self->base;
    if (!starts_as_text(&self->lines))
        return tally_fail(error, TALLY_FORMAT, "%s is not a run log, an event file or text",
                          source->path);
    source->findings->format = "json";
    TALLY_TRY(tally_document_open(&self->lines, &self->records, error));
    if (self->records)
        return TALLY_OK;
    TALLY_TRY(tally_jsonl_open(&self->lines, &self->records, error));
    source->findings->format = self->records ? "jsonl" : "csv";
    return self->records ? TALLY_OK : tally_csv_open(&self->lines, &self->records, error);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    tally_table *self = (tally_table *)source;
    TALLY_TRY(tally_lines_open(&self->lines, source->path, source->findings, error));
    return open_records(self, error);
}

static tally_status open_metric(tally_source *source, tally_error *error) {
    TALLY_TRY(open_source(source, error));
    tally_records *records = ((tally_table *)source)->records;
    records->metric = tally_find_metric(&records->columns, source->path);
    return TALLY_OK;
}

static void rest(tally_source *source) { tally_input_rest(&((tally_table *)source)->lines.input); }

static tally_status wake(tally_source *source, tally_error *error) {
    return tally_input_wake(&((tally_table *)source)->lines.input, error);
}

const tally_format tally_table_format = {.size = sizeof(tally_table),
                                         .open = open_source,
                                         .start = start,
                                         .next = next,
                                         .follow = follow,
                                         .report = tally_table_report,
                                         .close = close_source,
                                         .rest = rest,
                                         .wake = wake};

const tally_format tally_metric_table_format = {.size = sizeof(tally_table),
                                                .open = open_metric,
                                                .start = start,
                                                .next = next,
                                                .follow = follow,
                                                .report = tally_table_report,
                                                .close = close_source,
                                                .rest = rest,
                                                .wake = wake};

/* ---- Telling a log from other files of its name ---- */

/* The file is taken to end with the block that opening has read. */
static tally_status scan_start(tally_table *self, tally_error *error) {
    TALLY_TRY(tally_lines_open(&self->lines, self->base.path, self->base.findings, error));
    self->lines.input.size = self->lines.input.window.length;
    TALLY_TRY(open_records(self, error));
    return scan_columns(self, error);
}

/* A data set may have "steps" too, but they do not rise. */
static bool shows_progress(const tally_columns *columns) {
    const tally_column *step = tally_column_with(columns, TALLY_ROLE_STEP);
    return tally_column_with(columns, TALLY_ROLE_EPOCH) ||
           (step && step->role == TALLY_ROLE_STEP &&
            (step->claim.is_sure || step->falls - step->repeats <= step->numbers / 4));
}

tally_status tally_table_has_axis(const char *path, const char *root, bool *has_axis,
                                  tally_error *error) {
    tally_findings findings = {.root = root};
    tally_table table = {.base = {path, &findings}};
    tally_status status = scan_start(&table, NULL);
    *has_axis = status == TALLY_OK && shows_progress(&table.columns) &&
                table.records->faults.unreadable.count <= table.columns.lines;
    *has_axis |= table.lines.input.is_lfs_pointer; /* So that reading it says what to do. */
    close_source(&table.base);
    return status == TALLY_NO_MEMORY ? tally_fail_memory(error) : TALLY_OK;
}
