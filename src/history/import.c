/* Writing a reader's run as a run log. It is built in a hidden folder, and moved out when whole. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "history/reader.h"
#include "runlog/lock.h"
#include "runlog/parts.h"
#include "runlog/reader.h"
#include "runlog/writer.h"

enum { POINTS_TO_AN_APPEND = 8192 };

typedef struct importer {
    tally_reader *reader;
    tally_warnings *warnings; /* Never delivered: whatever matters to an import is an error. */
    tally_lock *lock;         /* On the run log that is being replaced. */
    tally_writer *writer;
    char *staging;
    char *staged_log;
    char *log;
} importer;

/* ---- The run ---- */

static tally_status copy_items(importer *self, tally_item item, tally_counters *counters,
                               tally_error *error) {
    size_t gathered = 0;
    TALLY_SCOPED(tally_attachments_free) tally_attachments fetched = {0};
    for (int64_t sequence = 0; item.row || item.event;) {
        if (item.row) {
            tally_row row = *item.row;
            row.sequence = sequence++;
            TALLY_TRY(tally_reader_fetch_row(self->reader, &row, &fetched, error));
            tally_writer_add_row(self->writer, &row);
            *counters = (tally_counters){row.step + (row.step < INT64_MAX), row.epoch, row.step};
        } else {
            tally_writer_add_event(self->writer, item.event);
        }
        gathered +=
            item.row && !item.row->attachment_count ? item.row->count : POINTS_TO_AN_APPEND / 64;
        if (gathered >= POINTS_TO_AN_APPEND) {
            tally_writer_append(self->writer);
            TALLY_TRY(tally_writer_check(self->writer, error));
            gathered = 0;
        }
        TALLY_TRY(tally_reader_next(self->reader, &item, error));
    }
    return TALLY_OK;
}

static tally_status write_run(importer *self, tally_error *error) {
    const tally_findings *findings = &self->reader->findings;
    tally_item first;
    TALLY_TRY(tally_reader_restart(self->reader, error));
    TALLY_TRY(tally_reader_next(self->reader, &first, error));
    double start_time =
        isfinite(findings->start_time) ? findings->start_time : findings->update_time;
    TALLY_TRY(
        tally_writer_open_import(self->staging, start_time, self->warnings, &self->writer, error));
    tally_counters counters = {0};
    TALLY_TRY(copy_items(self, first, &counters, error));
    const tally_config *config = &findings->config;
    TALLY_TRY(tally_config_check(config->settings, config->count, error));
    if (config->count)
        tally_writer_add_config(self->writer, config->settings, config->count, counters.last_step);
    tally_writer_end(self->writer, &counters, tally_outcome_of(findings->state));
    return tally_writer_check(self->writer, error);
}

/* ---- The folder ---- */

/* They carry the id of the run that is there, and an import gets a new one. */
static tally_status refuse_parts(const char *dir, tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    if (tally_list_parts(dir, &parts, NULL) == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    return parts.count ? tally_fail(error, TALLY_INVALID,
                                    "%s holds the part \"%s\" of a run; import into another folder",
                                    dir, parts.texts[0])
                       : TALLY_OK;
}

static tally_status prepare(importer *self, const char *dir, bool replace, tally_error *error) {
    self->warnings = tally_warnings_new();
    self->log = tally_path_join(dir, TALLY_RUN_LOG_NAME);
    self->staging = tally_path_join(dir, ".steptally-import-XXXXXX");
    if (!self->warnings || !self->log || !self->staging)
        return tally_fail_memory(error);
    TALLY_TRY(refuse_parts(dir, error));
    if (access(self->log, F_OK) == 0) {
        if (!replace)
            return tally_fail(error, TALLY_INVALID, "%s exists", self->log);
        TALLY_TRY(tally_lock_take(dir, TALLY_LOCK_TO_SYNC, self->warnings, &self->lock, error));
    }
    TALLY_TRY(tally_make_folders(dir, error));
    if (!mkdtemp(self->staging))
        return tally_fail_errno(error, errno, "cannot write in %s", dir);
    self->staged_log = tally_path_join(self->staging, TALLY_RUN_LOG_NAME);
    return self->staged_log ? TALLY_OK : tally_fail_memory(error);
}

static tally_status publish(importer *self, tally_error *error) {
    if (!self->lock && access(self->log, F_OK) == 0)
        return tally_fail(error, TALLY_BUSY, "%s appeared during the import", self->log);
    if (rename(self->staged_log, self->log) != 0)
        return tally_fail_errno(error, errno, "cannot write %s", self->log);
    return TALLY_OK;
}

tally_status tally_import(tally_reader *reader, const char *dir, bool replace, tally_error *error) {
    if (!dir || !*dir)
        return tally_fail(error, TALLY_INVALID, "the folder to import into is empty");
    TALLY_TRY(tally_check_folder_name(dir, error));
    bool existed = access(dir, F_OK) == 0;
    importer self = {.reader = reader};
    tally_status status = prepare(&self, dir, replace, error);
    unsigned listed_kinds = reader->findings.listed_kinds;
    reader->findings.listed_kinds = TALLY_ALL_ATTACHMENTS;
    if (status == TALLY_OK)
        status = write_run(&self, error);
    reader->findings.listed_kinds = listed_kinds;
    tally_writer_free(self.writer);
    if (status == TALLY_OK)
        status = publish(&self, error);
    if (self.staged_log)
        unlink(self.staged_log);
    if (self.staging)
        rmdir(self.staging);
    if (status != TALLY_OK && !existed)
        rmdir(dir);
    tally_lock_release(self.lock);
    tally_warnings_release(self.warnings);
    free(self.staged_log);
    free(self.staging);
    free(self.log);
    return status;
}
