#include "history/runlog_source.h"

#include <stdlib.h>

#include "base/array.h"
#include "runlog/reader.h"

enum { PROGRESS_BYTES = 256 << 10 };

typedef struct runlog_source {
    tally_source base;
    tally_log_reader *log;
    bool untouched; /* Nothing has been read since `log` was opened. */
    bool following;
    int64_t last_cut; /* When the rows so far were given. */
    tally_entry entry;
    uint64_t progress_due;

    tally_numbers numbers; /* Ours, by the log's. */
    uint32_t same_numbers; /* Those below this are the same. */
    tally_point *points;
    size_t point_capacity;
    tally_row row;
    tally_names attachment_names;
    tally_attachment *attachments;
    size_t attachment_capacity;

    tally_sightings damage;
    uint64_t damaged_bytes;
    uint64_t lost_names;
    uint64_t torn_bytes;
} runlog_source;

/* ---- What the log says of itself ---- */

static tally_status copy_config(runlog_source *self, tally_error *error) {
    const tally_config *config = tally_log_reader_config(self->log);
    self->base.findings->config_version++;
    tally_config_free(&self->base.findings->config);
    return tally_config_merge(&self->base.findings->config, config->settings, config->count, error);
}

static void take_identity(runlog_source *self) {
    tally_findings *findings = self->base.findings;
    snprintf(findings->run_id, sizeof findings->run_id, "%s", tally_log_reader_run_id(self->log));
    if (*findings->run_id)
        findings->start_time = tally_log_reader_start_time(self->log);
}

static tally_status take_summary(runlog_source *self, tally_log_summary *summary,
                                 tally_error *error) {
    TALLY_TRY(tally_log_reader_summary(self->log, summary, error));
    self->base.findings->state = summary->state;
    if (summary->last_time > 0)
        self->base.findings->update_time = summary->last_time;
    return TALLY_OK;
}

static tally_status reopen(runlog_source *self, unsigned flags, tally_error *error) {
    tally_log_reader *log = NULL;
    flags |= self->base.findings->gives_superseded ? TALLY_READ_SUPERSEDED : 0;
    TALLY_TRY(tally_log_reader_open(self->base.path, flags, &log, error));
    tally_log_reader_free(self->log);
    self->log = log;
    TALLY_TRY(tally_log_reader_confine(log, self->base.findings->root, error));
    self->last_cut = tally_log_reader_last_cut(log);
    self->following = flags & TALLY_READ_FOLLOW;
    self->numbers.count = self->same_numbers = 0;
    self->torn_bytes = self->following ? 0 : tally_log_reader_torn_bytes(log);
    take_identity(self);
    tally_log_summary summary;
    TALLY_TRY(take_summary(self, &summary, error));
    return copy_config(self, error);
}

/* A pass reads the log as it was at its start, so that its rows all belong to one history. */
static tally_status start(tally_source *source, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    self->damage = (tally_sightings){0};
    self->damaged_bytes = self->lost_names = self->progress_due = 0;
    bool untouched = self->untouched && !source->findings->gives_superseded;
    self->untouched = false;
    return untouched ? TALLY_OK : reopen(self, 0, error);
}

static tally_status follow(tally_source *source, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    if (self->following)
        return TALLY_OK;
    if (tally_log_reader_is_current(self->log)) {
        tally_log_reader_follow(self->log);
        self->following = true;
        self->torn_bytes = 0;
        return TALLY_OK;
    }
    source->findings->rollbacks++;
    uint64_t position = tally_log_reader_position(self->log);
    char run_id[sizeof source->findings->run_id];
    memcpy(run_id, source->findings->run_id, sizeof run_id);
    TALLY_TRY(reopen(self, TALLY_READ_FOLLOW, error));
    /* If another run has taken the file's place, it is read from its start. */
    if (strcmp(run_id, source->findings->run_id) == 0 &&
        !tally_log_reader_seek(self->log, position))
        tally_log_reader_seek(self->log, tally_log_reader_size(self->log));
    return TALLY_OK;
}

/* ---- Rows ---- */

static tally_status adopt_attachments(runlog_source *self, tally_row *row, tally_error *error) {
    if (!TALLY_RESERVE(self->attachments, self->attachment_capacity, row->attachment_count))
        return tally_fail_memory(error);
    for (size_t i = 0; i < row->attachment_count; i++) {
        const char *name = row->attachments[i].name;
        uint32_t number = tally_names_add(&self->attachment_names, name, strlen(name));
        if (number == TALLY_NO_NAME)
            return tally_fail_memory(error);
        self->attachments[i] = row->attachments[i];
        self->attachments[i].name = self->attachment_names.texts[number];
    }
    row->attachments = self->attachments;
    return TALLY_OK;
}

static bool can_lend_points(const runlog_source *self, const tally_row *row) {
    if (!self->base.findings->copies_names)
        return false;
    for (size_t i = 0; i < row->count; i++)
        if (row->points[i].series >= self->same_numbers)
            return false;
    return true;
}

/* The log's numbers and names last only until it is opened again. */
static tally_status adopt_points(runlog_source *self, tally_row *row, tally_error *error) {
    if (!TALLY_RESERVE(self->points, self->point_capacity, row->count))
        return tally_fail_memory(error);
    tally_names *names = &self->base.findings->names;
    for (size_t i = 0; i < row->count; i++) {
        const tally_point *point = &row->points[i];
        uint32_t number = tally_renumber(&self->numbers, names, point->series, point->name);
        if (number == TALLY_NO_NAME)
            return tally_fail_memory(error);
        self->points[i] = (tally_point){names->texts[number], number, point->flags, point->value};
    }
    while (tally_number_at(&self->numbers, self->same_numbers) == self->same_numbers)
        self->same_numbers++;
    row->points = self->points;
    return TALLY_OK;
}

static tally_status adopt_row(runlog_source *self, const tally_row *row, tally_error *error) {
    self->row = *row;
    if (!can_lend_points(self, row))
        TALLY_TRY(adopt_points(self, &self->row, error));
    return row->attachment_count ? adopt_attachments(self, &self->row, error) : TALLY_OK;
}

static void count_damage(runlog_source *self, const tally_entry *entry) {
    if (entry->damaged_bytes)
        tally_sight(&self->damage, entry->offset);
    else
        self->lost_names++;
    self->damaged_bytes += entry->damaged_bytes;
}

/* Keeps the findings abreast of a live log. */
static tally_status track(runlog_source *self, const tally_entry *entry, tally_error *error) {
    tally_findings *findings = self->base.findings;
    findings->rollbacks += self->last_cut != tally_log_reader_last_cut(self->log);
    self->last_cut = tally_log_reader_last_cut(self->log);
    if (entry->kind == TALLY_ENTRY_NONE || entry->kind == TALLY_ENTRY_DAMAGE)
        return TALLY_OK;
    if (entry->wall_time > findings->update_time)
        findings->update_time = entry->wall_time;
    if (entry->kind == TALLY_ENTRY_OPENING) {
        findings->state = TALLY_STATE_RUNNING;
        take_identity(self);
    } else if (entry->kind == TALLY_ENTRY_END) {
        findings->state = tally_state_after(entry->outcome);
    }
    return entry->kind == TALLY_ENTRY_CONFIG ? copy_config(self, error) : TALLY_OK;
}

static tally_status read_entry(runlog_source *self, tally_error *error) {
    tally_findings *findings = self->base.findings;
    TALLY_TRY(tally_log_reader_next(self->log, &self->entry, error));
    if (!self->following)
        return TALLY_OK;
    if (self->entry.kind == TALLY_ENTRY_NONE && findings->state == TALLY_STATE_RUNNING &&
        !tally_log_reader_has_writer(self->log)) {
        /* The writer may have recorded its end just before it let go. */
        TALLY_TRY(tally_log_reader_next(self->log, &self->entry, error));
        if (self->entry.kind == TALLY_ENTRY_NONE)
            findings->state = TALLY_STATE_KILLED;
    }
    return track(self, &self->entry, error);
}

static tally_status next(tally_source *source, tally_item *item, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    const tally_entry *entry = &self->entry;
    tally_log_reader_list(self->log, source->findings->listed_kinds);
    for (;;) {
        TALLY_TRY(read_entry(self, error));
        if (entry->kind == TALLY_ENTRY_NONE)
            return TALLY_OK;
        source->findings->row_is_superseded = entry->superseded;
        if (entry->offset >= self->progress_due) {
            self->progress_due = entry->offset + PROGRESS_BYTES;
            TALLY_TRY(tally_report_progress(&source->findings->progress, entry->offset,
                                            tally_log_reader_size(self->log), error));
        }
        if (entry->kind == TALLY_ENTRY_DAMAGE) {
            count_damage(self, entry);
        } else if (entry->kind == TALLY_ENTRY_EVENT) {
            item->event = &entry->event;
            return TALLY_OK;
        } else if (entry->kind == TALLY_ENTRY_ROW &&
                   (entry->row.count || entry->row.attachment_count)) {
            item->row = &self->row;
            return adopt_row(self, &entry->row, error);
        }
    }
}

static tally_status summarize(tally_source *source, const tally_row **latest, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    TALLY_TRY(start(source, error));
    tally_log_summary summary;
    TALLY_TRY(take_summary(self, &summary, error));
    tally_row row = {.size = sizeof row,
                     .step = summary.last_step,
                     .epoch = summary.last_epoch,
                     .wall_time = summary.last_time,
                     .count = summary.count,
                     .points = summary.points};
    *latest = summary.rows ? &self->row : NULL;
    return adopt_row(self, &row, error);
}

const tally_row *tally_runlog_last_row(const tally_source *source) {
    return &((const runlog_source *)source)->row;
}

/* To start within a record is only to meet some damage. */
static tally_status find_last_step(tally_log_reader *log, uint64_t from, const char *name,
                                   int64_t *step, tally_error *error) {
    tally_log_reader_seek(log, from);
    for (int64_t top = INT64_MIN;;) {
        tally_entry entry;
        TALLY_TRY(tally_log_reader_next(log, &entry, error));
        if (entry.kind == TALLY_ENTRY_NONE)
            return TALLY_OK;
        if (entry.kind != TALLY_ENTRY_ROW)
            continue;
        top = entry.row.step > top ? entry.row.step : top;
        for (size_t i = 0; i < entry.row.count; i++)
            if (strcmp(entry.row.points[i].name, name) == 0)
                *step = top;
    }
}

tally_status tally_runlog_last_step(const tally_source *source, const char *name, int64_t *step,
                                    tally_error *error) {
    enum { FIRST_BYTES = 16 << 10 };
    tally_log_reader *log;
    TALLY_TRY(tally_log_reader_open(source->path, 0, &log, error));
    tally_status status = tally_log_reader_confine(log, source->findings->root, error);
    uint64_t size = tally_log_reader_size(log), from = size;
    *step = INT64_MIN;
    for (uint64_t bytes = FIRST_BYTES; status == TALLY_OK && from && *step == INT64_MIN;
         bytes *= 8) {
        from = size > bytes ? size - bytes : 0;
        status = find_last_step(log, from, name, step, error);
    }
    tally_log_reader_free(log);
    return status;
}

/* ---- The rest of a source ---- */

static tally_status fetch(tally_source *source, const tally_attachment *listed,
                          tally_attachments *fetched, tally_error *error) {
    return tally_log_reader_fetch(((runlog_source *)source)->log, listed, fetched, error);
}

static void report(tally_source *source) {
    runlog_source *self = (runlog_source *)source;
    tally_findings *findings = source->findings;
    if (!tally_log_reader_parent(self->log, findings->parent_id, &findings->parent_step))
        *findings->parent_id = '\0';
    tally_note_damage(findings, self->base.path, self->damage, self->damaged_bytes);
    if (self->lost_names)
        tally_add_note(findings, TALLY_NOTE_DAMAGE,
                       "%s is damaged: left out %" PRIu64 " series for want of a name",
                       self->base.path, self->lost_names);
    if (self->torn_bytes && findings->state != TALLY_STATE_RUNNING)
        tally_add_note(findings, TALLY_NOTE_CUT,
                       "%s is cut short: left out an incomplete record of %" PRIu64
                       " byte%s at its end",
                       self->base.path, self->torn_bytes, tally_plural(self->torn_bytes));
}

static void close_source(tally_source *source) {
    runlog_source *self = (runlog_source *)source;
    tally_log_reader_free(self->log);
    free(self->numbers.items);
    free(self->points);
    tally_names_free(&self->attachment_names);
    free(self->attachments);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    self->untouched = true;
    source->findings->format = "runlog";
    source->findings->has_epochs = source->findings->has_wall_times = true;
    return reopen(self, 0, error);
}

static void rest(tally_source *source) {
    runlog_source *self = (runlog_source *)source;
    tally_log_reader_rest(self->log);
    free(self->points);
    self->points = NULL;
    self->point_capacity = 0;
}

static tally_status wake(tally_source *source, tally_error *error) {
    runlog_source *self = (runlog_source *)source;
    TALLY_TRY(tally_log_reader_wake(self->log, error));
    source->findings->rollbacks += !tally_log_reader_is_current(self->log);
    return tally_log_reader_confine(self->log, source->findings->root, error);
}

const tally_format tally_runlog_format = {.size = sizeof(runlog_source),
                                          .open = open_source,
                                          .start = start,
                                          .next = next,
                                          .follow = follow,
                                          .report = report,
                                          .summarize = summarize,
                                          .fetch = fetch,
                                          .close = close_source,
                                          .rest = rest,
                                          .wake = wake};
