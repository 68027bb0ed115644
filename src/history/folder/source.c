#include "history/folder/source.h"

#include "base/file.h"
#include "base/run_state.h"
#include "history/folder/state.h"
#include "runlog/parts.h"

/* ---- Passes ---- */

static tally_status learn_log(tally_run_folder *self, tally_member *log, tally_error *error) {
    const tally_row *latest;
    TALLY_TRY(tally_member_summarize(log, &latest, error));
    self->main_has_rows |= latest && !log->number;
    for (size_t i = 0; latest && i < latest->count; i++)
        if (tally_names_add(&self->logged, latest->points[i].name,
                            strlen(latest->points[i].name)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    return TALLY_OK;
}

static tally_status start(tally_source *source, tally_error *error) {
    tally_run_folder *self = (tally_run_folder *)source;
    TALLY_TRY(tally_join_start(&self->join, error));
    self->main_has_rows = false;
    self->main_epoch = 0;
    self->series_count = self->repeats = 0;
    self->row.sequence = -1;
    tally_names_truncate(&self->logged, 0);
    tally_names_truncate(&self->attached, 0);
    for (size_t i = 0; i < self->join.count; i++)
        if (tally_is_log(self->join.members[i]))
            TALLY_TRY(learn_log(self, self->join.members[i], error));
    return tally_folder_gather(self, error);
}

static tally_status follow(tally_source *source, tally_error *error) {
    return tally_join_follow(&((tally_run_folder *)source)->join, error);
}

/* ---- The rest of a source ---- */

static void report(tally_source *source) {
    const tally_run_folder *self = (tally_run_folder *)source;
    tally_join_report(&self->join);
    for (size_t i = 1; i < self->join.count; i++) {
        const tally_findings *part = tally_folder_member(self, i);
        if (part && (part->state == TALLY_STATE_FAILED || part->state == TALLY_STATE_KILLED))
            tally_add_note(source->findings, TALLY_NOTE_INFO, "%s: this part's status is \"%s\"",
                           self->join.members[i]->path, tally_run_state_name(part->state));
    }
    if (self->repeats)
        tally_add_note(source->findings, TALLY_NOTE_INFO,
                       "%s: left out %" PRIu64 " item%s of the event files under names that the "
                       "run log has too, such as \"%.200s\"; name an event file to read it whole",
                       source->path, self->repeats, tally_plural(self->repeats),
                       self->first_repeat);
}

static tally_status fetch(tally_source *source, const tally_attachment *listed,
                          tally_attachments *fetched, tally_error *error) {
    return tally_join_fetch(&((tally_run_folder *)source)->join, listed, fetched, error);
}

static void rest(tally_source *source) { tally_join_rest(&((tally_run_folder *)source)->join); }

static void close_source(tally_source *source) {
    tally_run_folder *self = (tally_run_folder *)source;
    tally_join_free(&self->join);
    tally_names_free(&self->logged);
    tally_names_free(&self->attached);
    tally_buffer_free(&self->message);
    free(self->series);
    free(self->points);
    free(self->attachments);
}

/* The main log has its place even while there is none. */
static tally_status prepare(tally_run_folder *self, tally_member **main, tally_error *error) {
    self->join = (tally_join){.source = &self->base, .search = tally_folder_search};
    TALLY_FREED char *path = tally_log_path(self->base.path, NULL);
    if (!path)
        return tally_fail_memory(error);
    TALLY_TRY(tally_join_member(&self->join, path, &tally_runlog_format, main, error));
    (*main)->is_vital = true;
    return TALLY_OK;
}

static tally_status open_source(tally_source *source, tally_error *error) {
    tally_run_folder *self = (tally_run_folder *)source;
    source->findings->format = "runlog";
    source->findings->has_epochs = source->findings->has_wall_times = true;
    tally_member *main = NULL;
    TALLY_TRY(prepare(self, &main, error));
    TALLY_TRY(tally_join_start(&self->join, error));
    return tally_folder_gather(self, error);
}

const tally_format tally_run_folder_format = {.size = sizeof(tally_run_folder),
                                              .open = open_source,
                                              .start = start,
                                              .next = tally_folder_next,
                                              .follow = follow,
                                              .report = report,
                                              .summarize = tally_folder_summarize,
                                              .fetch = fetch,
                                              .close = close_source,
                                              .rest = rest};

/* ---- When it is needed, which may be only after a lone log has been opened ---- */

static bool needs_joining(tally_census found) {
    return found.has_parts || (found.has_main && found.has_events);
}

tally_status tally_needs_joining(const char *folder, bool *is_needed, tally_error *error) {
    tally_census found = {0};
    TALLY_TRY(tally_folder_census(folder, &found, error));
    *is_needed = needs_joining(found);
    return TALLY_OK;
}

/* The log's source goes on from its place, as the main member. */
static tally_status widen(tally_reader *reader, tally_error *error) {
    const tally_row last = *tally_runlog_last_row(reader->source);
    tally_reader *lone;
    TALLY_TRY(tally_reader_replace_source(reader, &tally_run_folder_format, reader->folder, &lone,
                                          error));
    tally_run_folder *self = (tally_run_folder *)reader->source;
    tally_member *main = NULL;
    tally_status status = prepare(self, &main, error);
    if (status != TALLY_OK) {
        tally_reader_free(lone);
        return status;
    }
    tally_member_adopt(main, lone);
    const tally_names *names = &reader->findings.names;
    self->main_has_rows = names->count > 0;
    self->main_epoch = last.epoch;
    self->row.sequence = last.sequence;
    return TALLY_EXTEND(self->series, self->series_count, self->series_capacity, names->count,
                        TALLY_IN_A_LOG | TALLY_GIVEN_BY_A_LOG)
               ? TALLY_OK
               : tally_fail_memory(error);
}

static tally_status look_again(tally_reader *reader, tally_error *error) {
    tally_census found = {0};
    if (tally_folder_may_have_changed(reader->folder, &reader->folder_time))
        TALLY_TRY(tally_folder_census(reader->folder, &found, error));
    bool is_lone_log = reader->format == &tally_runlog_format;
    if (!(is_lone_log ? needs_joining(found) : found.has_main || found.has_parts))
        return TALLY_OK;
    reader->look_again = NULL;
    reader->findings.rollbacks += !is_lone_log;
    return is_lone_log ? widen(reader, error) : TALLY_OK;
}

bool tally_reads_main_log(const tally_reader *reader) {
    if (reader->format == &tally_run_folder_format)
        return tally_folder_member((const tally_run_folder *)reader->source, 0) != NULL;
    return reader->format == &tally_runlog_format &&
           strcmp(basename(reader->path), TALLY_RUN_LOG_NAME) == 0;
}

tally_status tally_watch_folder(tally_reader *reader, const char *folder, tally_error *error) {
    bool is_lone_log = reader->format == &tally_runlog_format && tally_reads_main_log(reader);
    if (!is_lone_log && reader->format != &tally_events_format)
        return TALLY_OK;
    reader->look_again = look_again;
    free(reader->folder);
    reader->folder = strdup(folder);
    return reader->folder ? TALLY_OK : tally_fail_memory(error);
}
