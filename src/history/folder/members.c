/* The files of a run's folder, and what they say of the whole, which is mostly the main log's. */
#include "formats/events/frames.h"
#include "history/folder/source.h"
#include "history/folder/state.h"
#include "runlog/parts.h"

/* ---- Finding them ---- */

static bool is_log_name(const char *name) {
    return strcmp(name, TALLY_RUN_LOG_NAME) == 0 || tally_is_part_log_name(name);
}

static bool is_member_name(const char *name) {
    return is_log_name(name) || tally_is_foreign_event_file_name(name);
}

static tally_status meet_file(void *context, const tally_listed *entry, tally_error *error) {
    tally_census *found = context;
    if (!S_ISREG(entry->file.st_mode))
        return TALLY_OK;
    if (!is_log_name(entry->name)) {
        found->has_events = true;
        return TALLY_OK;
    }
    *(tally_is_part_log_name(entry->name) ? &found->has_parts : &found->has_main) = true;
    return found->join ? tally_join_find(found->join, entry, &tally_runlog_format, error)
                       : TALLY_OK;
}

tally_status tally_folder_census(const char *folder, tally_census *found, tally_error *error) {
    tally_status status = tally_visit_folder(folder, is_member_name, meet_file, found, NULL);
    return status == TALLY_NO_MEMORY ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status refuse_file(void *file, const tally_listed *entry, tally_error *error) {
    (void)error;
    const struct stat *sought = file;
    return entry->file.st_dev == sought->st_dev && entry->file.st_ino == sought->st_ino
               ? TALLY_INVALID
               : TALLY_OK;
}

bool tally_is_read_at(const char *path, const struct stat *file) {
    tally_listed itself = {0};
    return stat(path, &itself.file) == 0 &&
           (refuse_file((void *)file, &itself, NULL) == TALLY_INVALID ||
            tally_visit_folder(path, is_log_name, refuse_file, (void *)file, NULL) ==
                TALLY_INVALID);
}

/* A log of an earlier run, or a copy of the main log, may have a part's name. */
static tally_status leave_out_strangers(tally_run_folder *self, tally_error *error) {
    const tally_findings *main = tally_folder_member(self, 0);
    for (size_t i = 1; main && *main->run_id && i < self->join.count; i++) {
        const tally_findings *part = tally_folder_member(self, i);
        if (!part || !*part->run_id ||
            tally_is_part_of(main->run_id, main->start_time, part->run_id, part->start_time))
            continue;
        bool has_same_id = strcmp(part->run_id, main->run_id) == 0;
        tally_error reason;
        tally_set_error(&reason, TALLY_FORMAT, 0, "%s is left out, being %s",
                        self->join.members[i]->path,
                        has_same_id ? "a copy of " TALLY_RUN_LOG_NAME : "another run's log");
        TALLY_TRY(
            tally_member_leave_out(self->join.members[i], TALLY_NOTE_INFO, reason.message, error));
    }
    return TALLY_OK;
}

tally_status tally_folder_search(tally_source *source, tally_error *error) {
    tally_run_folder *self = (tally_run_folder *)source;
    tally_census found = {.join = &self->join};
    TALLY_TRY(tally_visit_folder(source->path, is_member_name, meet_file, &found, error));
    if (!found.has_main && !found.has_parts)
        return tally_fail(error, TALLY_IO, "%s no longer holds a run log", source->path);
    if (found.has_events)
        TALLY_TRY(tally_join_find(&self->join, &(tally_listed){.path = source->path},
                                  &tally_foreign_events_format, error));
    return leave_out_strangers(self, error);
}

/* ---- What they say of the whole ---- */

static tally_status merge_config(tally_run_folder *self, size_t member, tally_error *error) {
    const tally_findings *own = tally_folder_member(self, member);
    return own ? tally_config_merge(&self->base.findings->config, own->config.settings,
                                    own->config.count, error)
               : TALLY_OK;
}

/* The main log's keys come first, and its values win. A part's win over those of event files. */
static tally_status gather_config(tally_run_folder *self, tally_error *error) {
    uint64_t version = self->base.findings->rollbacks << 32;
    for (size_t i = 0; i < self->join.count; i++) {
        const tally_findings *own = tally_folder_member(self, i);
        version += own ? own->config_version + own->config.count : 0;
    }
    if (version == self->config_version)
        return TALLY_OK;
    tally_config_free(&self->base.findings->config);
    TALLY_TRY(merge_config(self, 0, error));
    for (int logs = 0; logs < 2; logs++)
        for (size_t i = 1; i < self->join.count; i++)
            if (tally_is_log(self->join.members[i]) == logs)
                TALLY_TRY(merge_config(self, i, error));
    self->config_version = version;
    return merge_config(self, 0, error);
}

/* The main log, once its run has opened it. Else a part that is running, or the last one to end. */
static const tally_findings *find_speaker(const tally_run_folder *self) {
    const tally_findings *speaker = tally_folder_member(self, 0);
    if (speaker && speaker->update_time > 0)
        return speaker;
    for (size_t i = 1; i < self->join.count; i++) {
        const tally_findings *part =
            tally_is_log(self->join.members[i]) ? tally_folder_member(self, i) : NULL;
        if (part && part->state == TALLY_STATE_RUNNING)
            return part;
        if (part && (!speaker || part->update_time > speaker->update_time))
            speaker = part;
    }
    return speaker;
}

tally_status tally_folder_gather(tally_run_folder *self, tally_error *error) {
    tally_findings *whole = self->base.findings;
    const tally_findings *speaker = find_speaker(self);
    if (speaker) {
        memcpy(whole->run_id, speaker->run_id, sizeof whole->run_id);
        memcpy(whole->parent_id, speaker->parent_id, sizeof whole->parent_id);
        whole->parent_step = speaker->parent_step;
        whole->state = speaker->state;
        whole->start_time = speaker->start_time;
    }
    whole->running_parts = 0;
    for (size_t i = 1; i < self->join.count; i++) {
        const tally_findings *part = tally_folder_member(self, i);
        whole->running_parts += part && part->state == TALLY_STATE_RUNNING;
    }
    return gather_config(self, error);
}
