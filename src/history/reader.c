#include "history/reader.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/structs.h"

/* ---- Opening ---- */

tally_reader *tally_reader_new(const char *root) {
    tally_reader *reader = calloc(1, sizeof *reader);
    if (reader) {
        reader->findings.start_time = NAN;
        reader->findings.root = root;
    }
    return reader;
}

tally_status tally_reader_open_source(tally_reader *reader, tally_error *error) {
    reader->source = calloc(1, reader->format->size);
    if (!reader->source)
        return tally_fail_memory(error);
    *reader->source = (tally_source){reader->path, &reader->findings};
    TALLY_TRY(reader->format->open(reader->source, error));
    return tally_config_file_apply(&reader->config_file, &reader->findings, error);
}

tally_status tally_reader_open_as(const tally_format *format, const char *path, const char *root,
                                  tally_reader **reader, tally_error *error) {
    tally_reader *self = tally_reader_new(root);
    if (self) {
        self->format = format;
        self->path = strdup(path);
    }
    tally_status status =
        self && self->path ? tally_reader_open_source(self, error) : tally_fail_memory(error);
    *reader = status == TALLY_OK ? self : NULL;
    if (!*reader)
        tally_reader_free(self);
    return status;
}

/* The names are copied, since the texts that were given out must stay where they are. */
static tally_status copy_findings(tally_findings *copy, const tally_findings *findings,
                                  tally_error *error) {
    *copy = *findings;
    copy->names = (tally_names){0};
    copy->config = (tally_config){0};
    copy->note_count = copy->rollbacks = 0;
    for (size_t i = 0; i < findings->names.count; i++) {
        const char *name = findings->names.texts[i];
        if (tally_names_add(&copy->names, name, strlen(name)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    return tally_config_merge(&copy->config, findings->config.settings, findings->config.count,
                              error);
}

tally_status tally_reader_replace_source(tally_reader *reader, const tally_format *format,
                                         const char *path, tally_reader **old, tally_error *error) {
    tally_reader *heir = tally_reader_new(NULL);
    tally_source *source = calloc(1, format->size);
    char *own_path = strdup(path);
    if (!heir || !source || !own_path ||
        copy_findings(&heir->findings, &reader->findings, error) != TALLY_OK) {
        tally_reader_free(heir);
        free(source);
        free(own_path);
        return tally_fail_memory(error);
    }
    heir->format = reader->format;
    heir->path = reader->path;
    heir->phase = reader->phase;
    heir->source = reader->source;
    heir->source->findings = &heir->findings;
    *source = (tally_source){own_path, &reader->findings};
    reader->format = format;
    reader->path = own_path;
    reader->source = source;
    *old = heir;
    return TALLY_OK;
}

void tally_reader_free(tally_reader *reader) {
    if (!reader)
        return;
    if (reader->source)
        reader->format->close(reader->source);
    free(reader->source);
    tally_clear_notes(&reader->findings);
    tally_names_free(&reader->findings.names);
    tally_config_free(&reader->findings.config);
    tally_attachments_free(&reader->fetched);
    tally_config_file_free(&reader->config_file);
    free(reader->path);
    free(reader->passed_over);
    free(reader->folder);
    free(reader->latest_points);
    free(reader);
}

/* ---- Reading ---- */

void tally_reader_on_progress(tally_reader *reader, tally_progress_hook hook, void *context) {
    reader->findings.progress.hook = hook;
    reader->findings.progress.context = context;
}

static tally_status gather_notes(tally_reader *reader, tally_error *error) {
    TALLY_TRY(tally_config_file_apply(&reader->config_file, &reader->findings, error));
    tally_clear_notes(&reader->findings);
    if (reader->passed_over)
        tally_add_note(&reader->findings, TALLY_NOTE_INFO,
                       "%s is not read with its folder; name it to read it", reader->passed_over);
    reader->format->report(reader->source);
    tally_config_file_report(&reader->config_file, &reader->findings);
    if (reader->left_out)
        tally_add_note(&reader->findings, TALLY_NOTE_DAMAGE,
                       "%s is damaged: left out %" PRIu64 " attachment%s", reader->path,
                       reader->left_out, tally_plural(reader->left_out));
    if (reader->not_exported)
        tally_add_note(&reader->findings, TALLY_NOTE_INFO,
                       "%s: left out %" PRIu64 " item%s other than scalars; the tensorboard format "
                       "holds histograms and media",
                       reader->path, reader->not_exported, tally_plural(reader->not_exported));
    return tally_finish_notes(&reader->findings, error);
}

void tally_reader_rest(tally_reader *reader) {
    if (!reader->is_resting)
        reader->format->rest(reader->source);
    tally_attachments_clear(&reader->fetched);
    reader->is_resting = true;
}

static tally_status wake(tally_reader *reader, tally_error *error) {
    if (reader->is_resting && reader->format->wake)
        TALLY_TRY(reader->format->wake(reader->source, error));
    reader->is_resting = false;
    return TALLY_OK;
}

/* The first pass reads what the opening found. */
static tally_status look_again(tally_reader *reader, tally_error *error) {
    bool is_due = reader->look_again && reader->has_begun;
    reader->has_begun = true;
    return is_due ? reader->look_again(reader, error) : TALLY_OK;
}

static tally_status start_or_follow(tally_reader *reader, tally_error *error) {
    TALLY_TRY(look_again(reader, error));
    TALLY_TRY(reader->phase == TALLY_READER_FRESH ? reader->format->start(reader->source, error)
                                                  : reader->format->follow(reader->source, error));
    reader->phase = TALLY_READER_READING;
    return TALLY_OK;
}

tally_status tally_reader_next(tally_reader *reader, tally_item *item, tally_error *error) {
    *item = (tally_item){0};
    TALLY_TRY(wake(reader, error));
    if (reader->phase != TALLY_READER_READING)
        TALLY_TRY(start_or_follow(reader, error));
    tally_status status = reader->format->next(reader->source, item, error);
    if (status != TALLY_OK) {
        *item = (tally_item){0};
        return status;
    }
    if (reader->is_hasty && reader->findings.rollbacks) {
        *item = (tally_item){0};
        return TALLY_OK;
    }
    if (item->row && isnan(reader->findings.start_time))
        reader->findings.start_time = item->row->wall_time;
    if (item->row || item->event)
        return TALLY_OK;
    reader->phase = TALLY_READER_AT_END;
    return gather_notes(reader, error);
}

tally_status tally_reader_restart(tally_reader *reader, tally_error *error) {
    (void)error; /* The next read does the work, and so has any failure. */
    reader->left_out = reader->not_exported = 0;
    reader->phase = TALLY_READER_FRESH;
    return TALLY_OK;
}

/* Opens the source anew, since it has numbered series that may not be the run's. */
static tally_status forget_rows(tally_reader *reader, tally_error *error) {
    tally_findings *findings = &reader->findings;
    tally_source *source = calloc(1, reader->format->size);
    if (!source)
        return tally_fail_memory(error);
    *source = (tally_source){reader->path, findings};
    tally_names names = findings->names;
    findings->names = (tally_names){0};
    findings->start_time = NAN;
    findings->has_epochs = findings->has_wall_times = false;
    tally_status status = reader->format->open(source, error);
    reader->format->close(status == TALLY_OK ? reader->source : source);
    if (status != TALLY_OK) {
        free(source);
        tally_names_free(&findings->names);
        findings->names = names;
        return status;
    }
    free(reader->source);
    tally_names_free(&names);
    reader->source = source;
    findings->rollbacks = 0;
    return TALLY_OK;
}

tally_status tally_reader_pass(tally_reader *reader, tally_pass pass, void *context,
                               tally_error *error) {
    tally_findings *findings = &reader->findings;
    if (reader->phase != TALLY_READER_FRESH || findings->names.count || findings->rollbacks)
        return pass(reader, context, error);
    reader->is_hasty = findings->minds_rollbacks = true;
    tally_status status = pass(reader, context, error);
    reader->is_hasty = findings->minds_rollbacks = false;
    if (status != TALLY_OK || !findings->rollbacks)
        return status;
    reader->phase = TALLY_READER_FRESH;
    TALLY_TRY(forget_rows(reader, error));
    return pass(reader, context, error);
}

void tally_reader_list_attachments(tally_reader *reader, unsigned kinds) {
    reader->findings.listed_kinds = kinds;
}

tally_status tally_reader_fetch_into(tally_reader *reader, const tally_attachment *listed,
                                     tally_attachments *fetched, tally_error *error) {
    if (!reader->format->fetch)
        return tally_fail(error, TALLY_INVALID, "\"%s\" has no attachments", reader->path);
    TALLY_TRY(wake(reader, error));
    return reader->format->fetch(reader->source, listed, fetched, error);
}

tally_status tally_reader_fetch(tally_reader *reader, tally_attachment *attachment,
                                tally_error *error) {
    attachment->content = NULL;
    tally_attachments_clear(&reader->fetched);
    if (!tally_attachment_word(attachment->kind) || !attachment->name)
        return tally_fail(error, TALLY_INVALID, "fetch an attachment that the reader has listed");
    TALLY_TRY(tally_reader_fetch_into(reader, attachment, &reader->fetched, error));
    attachment->content = reader->fetched.items[0].content;
    return TALLY_OK;
}

tally_status tally_reader_fetch_row(tally_reader *reader, tally_row *row,
                                    tally_attachments *fetched, tally_error *error) {
    tally_attachments_clear(fetched);
    for (size_t i = 0; i < row->attachment_count; i++) {
        tally_status status =
            reader->format->fetch(reader->source, &row->attachments[i], fetched, error);
        if (status != TALLY_OK && status != TALLY_FORMAT)
            return status;
        reader->left_out += status == TALLY_FORMAT;
    }
    row->attachments = fetched->items;
    row->attachment_count = fetched->count;
    return TALLY_OK;
}

void tally_reader_info(tally_reader *reader, tally_run_info *info) {
    const tally_findings *findings = &reader->findings;
    tally_run_info whole = {
        .size = sizeof whole,
        .format = findings->format,
        .run_id = *findings->run_id ? findings->run_id : NULL,
        .state = findings->state,
        .start_time = findings->start_time,
        .update_time = findings->update_time,
        .has_epochs = findings->has_epochs,
        .has_wall_times = findings->has_wall_times,
        .names = (const char *const *)findings->names.texts,
        .name_count = findings->names.count,
        .config = findings->config.settings,
        .config_count = findings->config.count,
        .notes = findings->notes,
        .note_count = findings->note_count,
        .parent_id = *findings->parent_id ? findings->parent_id : NULL,
        .parent_step = findings->parent_step,
        .running_parts = findings->running_parts,
    };
    TALLY_COPY_FIELDS(info, &whole);
}

/* ---- Summaries ---- */

/* Keeps each point at the index of its series. A series with none yet has no name there. */
static bool keep_latest(tally_reader *reader, const tally_row *row) {
    size_t count = reader->latest.count, series_count = reader->findings.names.count;
    if (!TALLY_EXTEND(reader->latest_points, count, reader->latest_capacity, series_count, 0))
        return false;
    for (size_t i = 0; i < row->count; i++)
        reader->latest_points[row->points[i].series] = row->points[i];
    reader->latest = *row;
    reader->latest.count = count;
    reader->latest.attachment_count = 0;
    return true;
}

static tally_status summarize_by_reading(tally_reader *reader, const tally_row **latest,
                                         tally_error *error) {
    reader->latest.count = 0;
    tally_item item;
    do {
        TALLY_TRY(tally_reader_next(reader, &item, error));
        if (item.row && !keep_latest(reader, item.row))
            return tally_fail_memory(error);
    } while (item.row || item.event);
    size_t count = 0;
    for (size_t i = 0; i < reader->latest.count; i++)
        if (reader->latest_points[i].name)
            reader->latest_points[count++] = reader->latest_points[i];
    reader->latest.count = count;
    reader->latest.points = reader->latest_points;
    *latest = count ? &reader->latest : NULL;
    return TALLY_OK;
}

tally_status tally_reader_summarize(tally_reader *reader, const tally_row **latest,
                                    tally_error *error) {
    *latest = NULL;
    reader->phase = TALLY_READER_FRESH;
    if (!reader->format->summarize)
        return summarize_by_reading(reader, latest, error);
    TALLY_TRY(wake(reader, error));
    TALLY_TRY(look_again(reader, error));
    TALLY_TRY(reader->format->summarize(reader->source, latest, error));
    return gather_notes(reader, error);
}
