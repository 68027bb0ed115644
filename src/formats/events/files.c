#include "formats/events/files.h"

#include <errno.h>

#include "base/array.h"

void tally_event_files_free(tally_event_files *files) {
    tally_input_free(&files->input);
    tally_names_free(&files->paths);
    free(files->all);
}

static tally_status add_file(void *context, const tally_listed *entry, tally_error *error) {
    tally_event_files *files = context;
    if (!S_ISREG(entry->file.st_mode))
        return TALLY_OK;
    size_t known = files->paths.count;
    if (!TALLY_RESERVE(files->all, files->capacity, known + 1))
        return tally_fail_memory(error);
    uint32_t number = tally_names_add(&files->paths, entry->path, strlen(entry->path));
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (number == known)
        files->all[number] = (tally_event_file){0};
    tally_event_file *file = &files->all[number];
    files->source->findings->rollbacks += file->offset && file->inode != entry->file.st_ino;
    file->inode = entry->file.st_ino;
    file->size = (uint64_t)entry->file.st_size;
    files->total_bytes += file->size;
    tally_note_change_time(files->source->findings, &entry->file);
    return TALLY_OK;
}

static void go_to_first_file(tally_event_files *files) {
    files->current = 0;
    files->is_open = false;
    files->passed_bytes = 0;
}

tally_status tally_event_files_find(tally_event_files *files, tally_error *error) {
    go_to_first_file(files);
    files->total_bytes = 0;
    for (size_t i = 0; i < files->paths.count; i++)
        files->all[i].size = 0; /* Which it keeps if it has gone. */
    tally_listed given = {.path = files->source->path};
    if (files->reads)
        return tally_visit_folder(given.path, files->reads, add_file, files, error);
    if (stat(given.path, &given.file) != 0)
        return tally_fail_errno(error, errno, "cannot read %s", given.path);
    return add_file(files, &given, error);
}

void tally_event_files_rewind(tally_event_files *files) {
    for (size_t i = 0; i < files->paths.count; i++)
        files->all[i] =
            (tally_event_file){.size = files->all[i].size, .inode = files->all[i].inode};
    go_to_first_file(files);
}

void tally_event_files_rest(tally_event_files *files) {
    tally_input_free(&files->input);
    files->is_open = false;
}

tally_status tally_event_files_open_current(tally_event_files *files, tally_error *error) {
    const tally_event_file *file = &files->all[files->current];
    tally_input *input = &files->input;
    TALLY_TRY(tally_input_open(input, files->paths.texts[files->current], files->source->findings,
                               error));
    if (input->size > file->size)
        input->size = file->size;
    input->bytes_before = files->passed_bytes;
    input->bytes_after = files->total_bytes - files->passed_bytes - file->size;
    tally_input_seek(input, file->offset);
    files->is_open = true;
    return TALLY_OK;
}

void tally_event_files_report(const tally_event_files *files) {
    tally_findings *findings = files->source->findings;
    for (size_t i = 0; i < files->paths.count; i++) {
        const tally_event_file *file = &files->all[i];
        tally_report_frame_faults(findings, files->paths.texts[i], &file->faults);
        if (file->malformed)
            tally_add_note(findings, TALLY_NOTE_DAMAGE,
                           "%s: left out %" PRIu64 " record%s with no valid event",
                           files->paths.texts[i], file->malformed, tally_plural(file->malformed));
    }
    if (!files->total_bytes)
        tally_add_note(findings, TALLY_NOTE_CUT, "%s: the event files are empty",
                       files->source->path);
}
