/* Writing a reader's rows as CSV, JSONL or an event file. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/secrets.h"
#include "formats/csv_writer.h"
#include "formats/events/attachment_writer.h"
#include "formats/events/frames.h"
#include "formats/events_writer.h"
#include "formats/json_writer.h"
#include "history/folder/source.h"

enum { BLOCK_BYTES = 64 << 10 };

typedef enum export_format { CSV, JSONL, TENSORBOARD, FORMAT_COUNT } export_format;

typedef struct exporter {
    tally_reader *reader;
    export_format format;
    FILE *stream; /* NULL to write to `fd`. */
    int fd;
    const char *target; /* For messages. */

    tally_buffer out;
    tally_csv_writer csv;
    tally_labels labels;
    tally_events_tags tags;
    tally_attachments fetched;
} exporter;

static tally_status find_format(const char *name, export_format *found, tally_error *error) {
    static const char *const names[] = {"csv", "jsonl", "tensorboard"};
    for (*found = 0; name && *found < FORMAT_COUNT; ++*found)
        if (strcmp(name, names[*found]) == 0)
            return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "cannot export as \"%.100s\"; the formats are csv, jsonl and tensorboard",
                      name ? name : "");
}

/* ---- Rows ---- */

static tally_status write_out(exporter *self, tally_error *error) {
    tally_buffer *out = &self->out;
    if (out->failed)
        return tally_fail_memory(error);
    if (!out->length)
        return TALLY_OK;
    bool written = self->stream ? fwrite(out->data, 1, out->length, self->stream) == out->length &&
                                      fflush(self->stream) == 0
                                : tally_write_all(self->fd, out->data, out->length);
    out->length = 0;
    if (written)
        return TALLY_OK;
    int cause = errno;
    tally_set_error(error, TALLY_IO, cause, "cannot write %s", self->target);
    errno = cause;
    return TALLY_IO;
}

/* Counts the attachments that the format cannot hold, and passes over rows that have no more. */
static tally_status next_row(exporter *self, const tally_row **row, tally_error *error) {
    bool only_scalars = self->format != TENSORBOARD;
    tally_item item;
    do {
        TALLY_TRY(tally_reader_next(self->reader, &item, error));
        if (item.row && only_scalars)
            self->reader->not_exported += item.row->attachment_count;
    } while (item.event ||
             (item.row && only_scalars && !item.row->count && item.row->attachment_count));
    *row = item.row;
    return TALLY_OK;
}

/* A pass of its own, since the header names every series. */
static tally_status put_csv_header(exporter *self, uint64_t *rows, tally_error *error) {
    TALLY_TRY(tally_reader_restart(self->reader, error));
    for (*rows = 0;; ++*rows) {
        const tally_row *row = NULL;
        TALLY_TRY(next_row(self, &row, error));
        if (!row)
            break;
    }
    const tally_names *names = &self->reader->findings.names;
    for (size_t i = 0; i < names->count; i++)
        if (tally_names_add(&self->csv.columns, names->texts[i], strlen(names->texts[i])) ==
            TALLY_NO_NAME)
            return tally_fail_memory(error);
    tally_csv_put_header(&self->out, &self->csv);
    return TALLY_OK;
}

/* Keeps attachments off the tags of later scalars. A run log tells its series without a pass, and
 * no other format has both under one name. */
static tally_status reserve_tags(exporter *self, tally_error *error) {
    const tally_row *latest = NULL;
    if (self->reader->format->summarize)
        TALLY_TRY(tally_reader_summarize(self->reader, &latest, error));
    for (size_t i = 0; latest && i < latest->count; i++) {
        const char *name = latest->points[i].name;
        if (!tally_events_reserve_tag(&self->tags, name, strlen(name)))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

static tally_status put_row(exporter *self, const tally_row *row, tally_error *error) {
    tally_row whole;
    if (row->attachment_count && self->format == TENSORBOARD) {
        whole = *row;
        TALLY_TRY(tally_reader_fetch_row(self->reader, &whole, &self->fetched, error));
        row = &whole;
    }
    size_t width = self->csv.columns.count;
    if (self->format == CSV)
        tally_csv_put_row(&self->out, &self->csv, row);
    else if (self->format == JSONL)
        tally_json_put_row(&self->out, &self->labels, row);
    else
        tally_events_put_row(&self->out, &self->labels, row, true);
    if (self->format == TENSORBOARD)
        tally_events_put_attachments(&self->out, &self->tags, &self->labels, row);
    if (self->csv.columns.count != width)
        return tally_fail(error, TALLY_BUSY, "%s changed while it was exported; try again",
                          self->reader->path);
    return self->out.length < BLOCK_BYTES ? TALLY_OK : write_out(self, error);
}

static tally_status write_rows(exporter *self, tally_error *error) {
    const tally_findings *findings = &self->reader->findings;
    uint64_t rows = UINT64_MAX; /* A live run may have more, with other series, in a second pass. */
    if (self->format == CSV)
        TALLY_TRY(put_csv_header(self, &rows, error));
    if (self->format == TENSORBOARD)
        TALLY_TRY(reserve_tags(self, error));
    TALLY_TRY(tally_reader_restart(self->reader, error));
    const tally_row *row = NULL;
    TALLY_TRY(next_row(self, &row, error));
    if (self->format == TENSORBOARD)
        tally_events_put_version(&self->out, findings->start_time);
    for (; row && rows; rows--) {
        TALLY_TRY(put_row(self, row, error));
        TALLY_TRY(next_row(self, &row, error));
    }
    if (self->format == TENSORBOARD && findings->config.count) {
        TALLY_SCOPED(tally_config_free) tally_config config = {0};
        TALLY_TRY(tally_mask_config(&findings->config, &config, error));
        tally_events_put_config(&self->out, config.settings, config.count, findings->start_time);
    }
    return write_out(self, error);
}

static tally_status run_export(exporter *self, tally_error *error) {
    tally_findings *findings = &self->reader->findings;
    unsigned listed_kinds = findings->listed_kinds;
    /* The reader of an event file has its own note for what nobody asked it to list. */
    bool lists = self->format == TENSORBOARD || strcmp(findings->format, "runlog") == 0;
    findings->listed_kinds = lists ? TALLY_ALL_ATTACHMENTS : 0;
    tally_status status = write_rows(self, error);
    int cause = errno;
    findings->listed_kinds = listed_kinds;
    tally_attachments_free(&self->fetched);
    tally_buffer_free(&self->out);
    tally_csv_writer_free(&self->csv);
    tally_labels_free(&self->labels);
    tally_events_tags_free(&self->tags);
    errno = cause;
    return status;
}

tally_status tally_export_stream(tally_reader *reader, const char *format, FILE *stream,
                                 tally_error *error) {
    exporter self = {.reader = reader, .stream = stream, .target = "the output"};
    TALLY_TRY(find_format(format, &self.format, error));
    return run_export(&self, error);
}

/* ---- Files ---- */

/* A pipe or a device, such as /dev/stdout, is written to and never replaced. */
static tally_status export_in_place(exporter *self, tally_error *error) {
    self->fd = tally_open_file(self->target, O_WRONLY);
    if (self->fd < 0)
        return tally_fail_errno(error, errno, "cannot write %s", self->target);
    tally_status status = run_export(self, error);
    close(self->fd);
    return status;
}

static tally_status export_whole(exporter *self, const char *path, tally_error *error) {
    TALLY_SCOPED(tally_temp_discard) tally_temp_file file = {0};
    TALLY_TRY(tally_temp_open(&file, path, error));
    self->fd = file.fd;
    TALLY_TRY(run_export(self, error));
    return tally_temp_commit(&file, true, error);
}

static tally_status export_to_file(exporter *self, const char *path, bool replace,
                                   tally_error *error) {
    self->target = path;
    struct stat old;
    if (stat(path, &old) != 0)
        return export_whole(self, path, error);
    if (!S_ISREG(old.st_mode))
        return export_in_place(self, error);
    if (tally_is_read_at(self->reader->path, &old))
        return tally_fail(error, TALLY_INVALID, "%s is what is being read; export to another path",
                          path);
    if (!replace)
        return tally_fail(error, TALLY_INVALID, "%s exists", path);
    TALLY_FREED char *real = realpath(path, NULL); /* A symbolic link stays one. */
    if (!real)
        return errno == ENOMEM ? tally_fail_memory(error)
                               : tally_fail_errno(error, errno, "cannot write %s", path);
    return export_whole(self, real, error);
}

static tally_status refuse_other_events(void *context, const tally_listed *entry,
                                        tally_error *error) {
    (void)context;
    if (strcmp(entry->name, TALLY_EXPORTED_EVENTS_NAME) == 0)
        return TALLY_OK;
    return tally_fail(
        error, TALLY_IO,
        "TensorBoard would mix the export with %s; choose a folder without event files",
        entry->path);
}

static tally_status export_to_folder(exporter *self, const char *folder, bool replace,
                                     tally_error *error) {
    bool existed = access(folder, F_OK) == 0;
    TALLY_FREED char *path = tally_path_join(folder, TALLY_EXPORTED_EVENTS_NAME);
    tally_status status = path ? tally_make_folders(folder, error) : tally_fail_memory(error);
    if (status == TALLY_OK)
        status =
            tally_visit_folder(folder, tally_is_event_file_name, refuse_other_events, NULL, error);
    if (status == TALLY_OK)
        status = export_to_file(self, path, replace, error);
    if (status != TALLY_OK && !existed)
        rmdir(folder);
    return status;
}

tally_status tally_export(tally_reader *reader, const char *format, const char *path, bool replace,
                          tally_error *error) {
    exporter self = {.reader = reader};
    TALLY_TRY(find_format(format, &self.format, error));
    if (!path || !*path)
        return tally_fail(error, TALLY_INVALID, "the path to export to is empty");
    struct stat old;
    bool is_folder =
        stat(path, &old) == 0 ? S_ISDIR(old.st_mode) : !strstr(basename(path), "tfevents");
    return self.format == TENSORBOARD && is_folder ? export_to_folder(&self, path, replace, error)
                                                   : export_to_file(&self, path, replace, error);
}
