#include "runs/source.h"

#include <string.h>

#include "arguments/patterns.h"
#include "files/output.h"
#include "messages/progress.h"
#include "view/runs/settings.h"

bool show_reading(void *context, double fraction) {
    (void)context;
    progress_show("reading", fraction);
    return !is_interrupted();
}

tally_status source_try_open(const char *path, source *run, tally_error *error) {
    *run = (source){.path = path};
    TALLY_TRY(tally_reader_open(path, &run->reader, error));
    tally_reader_on_progress(run->reader, show_reading, NULL);
    return TALLY_OK;
}

source source_open(const char *path) {
    source run;
    tally_error error;
    if (source_try_open(path, &run, &error) == TALLY_OK)
        return run;
    if (is_folder(path) && !tally_is_run(path))
        fail("%s (steptally ls lists the runs under a folder)", error.message);
    fail("%s", error.message);
}

static void meet_attachment(source *run, const char *name) {
    require_memory(tally_names_add(&run->attached, name, strlen(name)) != TALLY_NO_NAME);
}

bool source_next(source *run, tally_item *item) {
    tally_error error;
    require_ok(tally_reader_next(run->reader, item, &error), &error);
    if (item->event) {
        free(run->shown_event);
        item->event = run->shown_event = allocated(tally_shown_event(item->event));
    }
    for (size_t index = 0; item->row && index < item->row->attachment_count; index++)
        meet_attachment(run, item->row->attachments[index].name);
    return item->row || item->event;
}

const tally_row *source_next_row(source *run) {
    tally_item item;
    while (source_next(run, &item) && !item.row) {
    }
    return item.row;
}

tally_status source_try_overview(source *run, tally_overview_options options, tally_overview **seen,
                                 tally_error *error) {
    TALLY_TRY(tally_overview_read(run->reader, options, seen, error));
    for (size_t index = 0; index < (*seen)->attachment_names.count; index++)
        meet_attachment(run, (*seen)->attachment_names.texts[index]);
    return TALLY_OK;
}

tally_overview *source_overview(source *run, tally_overview_options options) {
    tally_overview *seen;
    tally_error error;
    require_ok(source_try_overview(run, options, &seen, &error), &error);
    return seen;
}

tally_run_info source_info(const source *run) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(run->reader, &info);
    return info;
}

void source_add_names(const source *run, strings *names) {
    tally_run_info info = source_info(run);
    strings_make_room(names, info.name_count);
    for (size_t index = 0; index < info.name_count; index++)
        strings_add(names, info.names[index]);
    for (size_t index = 0; index < run->attached.count; index++)
        strings_add(names, run->attached.texts[index]);
}

void source_require_matches(source *run, const strings *patterns) {
    strings names = {0};
    source_add_names(run, &names);
    char *message = explain_unmatched(patterns, &names);
    if (message) {
        source_tell_notes(run); /* They may say why the series is missing. */
        fail("%s", message);
    }
    strings_free(&names);
}

void source_tell_notes(source *run) {
    tally_run_info info = source_info(run);
    for (; run->notes_told < info.note_count; run->notes_told++)
        notify("%s", info.notes[run->notes_told].message);
}

void source_close(source *run) {
    source_tell_notes(run);
    tally_reader_free(run->reader);
    free(run->shown_event);
    tally_names_free(&run->attached);
    run->reader = NULL;
}
