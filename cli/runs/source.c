#include "runs/source.h"

#include <string.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "base/file.h"
#include "files/output.h"
#include "messages/progress.h"
#include "view/runs/settings.h"

static bool on_progress(void *context, double fraction) {
    (void)context;
    progress_show("reading", fraction);
    return !is_interrupted();
}

source source_open(const char *path) {
    source run = {.path = path};
    tally_error error;
    if (tally_reader_open(path, &run.reader, &error) != TALLY_OK) {
        if (is_folder(path) && !tally_is_run(path))
            fail("%s (steptally ls lists the runs under a folder)", error.message);
        fail("%s", error.message);
    }
    tally_reader_on_progress(run.reader, on_progress, NULL);
    return run;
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

tally_overview *source_overview(source *run, tally_overview_options options) {
    tally_overview *seen;
    tally_error error;
    require_ok(tally_overview_read(run->reader, options, &seen, &error), &error);
    for (size_t index = 0; index < seen->attachment_names.count; index++)
        meet_attachment(run, seen->attachment_names.texts[index]);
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

tally_board *start_board(tally_choice choice) {
    enum { BYTES_IN_MEMORY = 32 << 20 };
    tally_board *board;
    tally_error error;
    require_ok(tally_board_new(choice, &board, &error), &error);
    board->shared.spool.budget = BYTES_IN_MEMORY;
    board->shared.progress = on_progress;
    return board;
}

void tell_loaded_notes(const tally_loaded_run *run) {
    const char *notes = (const char *)run->notes.data;
    for (size_t at = 0; at < run->notes.length; at += strlen(notes + at) + 1)
        notify("%s", notes + at);
}

void add_names(strings *all, const tally_names *names) {
    strings_make_room(all, names->count);
    for (size_t index = 0; index < names->count; index++)
        strings_add(all, names->texts[index]);
}

style state_style(tally_run_state state) {
    static const style STYLES[] = {[TALLY_STATE_UNKNOWN] = FAINT,   [TALLY_STATE_RUNNING] = ACCENT,
                                   [TALLY_STATE_FINISHED] = GOOD,   [TALLY_STATE_FAILED] = BAD,
                                   [TALLY_STATE_EXITED] = DOUBTFUL, [TALLY_STATE_KILLED] = BAD};
    return STYLES[state];
}

const char *format_title(const char *format) {
    static const char *const TITLES[][2] = {{"runlog", "run log"},  {"tensorboard", "TensorBoard"},
                                            {"csv", "CSV"},         {"jsonl", "JSONL"},
                                            {"json", "JSON"},       {"wandb", "W&B"},
                                            {"dvclive", "DVCLive"}, {"mlflow", "MLflow"}};
    for (size_t index = 0; index < COUNT_OF(TITLES); index++)
        if (strcmp(format, TITLES[index][0]) == 0)
            return TITLES[index][1];
    return format;
}

static bool on_folder(void *context, const char *folder, int failure) {
    (void)context;
    progress_show("searching", -1);
    if (failure)
        notify("cannot look in %s: %s", folder, strerror(failure));
    return true;
}

void find_runs(const char *root, strings *paths) {
    tally_names found = {0};
    tally_error error;
    require_ok(tally_find_runs(root, &found, on_folder, NULL, &error), &error);
    for (size_t index = 0; index < found.count; index++)
        strings_add(paths, found.texts[index]);
    tally_names_free(&found);
}

static bool is_readable(const char *path) {
    tally_reader *reader;
    tally_error error;
    if (tally_reader_open(path, &reader, &error) != TALLY_OK) {
        notify("%s", error.message);
        return false;
    }
    tally_reader_free(reader);
    return true;
}

static bool has_run_directly_in(const char *folder) {
    DIR *entries = tally_open_folder(folder);
    bool found = false;
    for (const struct dirent *entry; entries && !found && (entry = readdir(entries));) {
        TALLY_FREED char *path = allocated(tally_path_join(folder, entry->d_name));
        found = entry->d_name[0] != '.' && is_folder(path) && tally_is_run(path);
    }
    if (entries)
        closedir(entries);
    return found;
}

/* Such a folder means that log, as it does to every other command. */
static bool has_one_loose_log(const char *folder) {
    tally_reader *reader;
    tally_error error;
    if (tally_reader_open(folder, &reader, &error) != TALLY_OK)
        return false;
    tally_reader_free(reader);
    if (has_run_directly_in(folder))
        notify("%s holds a log of its own, which is read; for the runs in it, name them, as in "
               "%s%s*/",
               folder, folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    return true;
}

strings runs_in(const strings *operands) {
    strings paths = {0};
    for (size_t index = 0; index < operands->count; index++) {
        const char *path = operands->items[index];
        size_t before = paths.count;
        strings found = {0};
        if (is_folder(path) && !tally_is_run(path) && !has_one_loose_log(path))
            find_runs(path, &found);
        strings_sort(&found);
        for (size_t at = 0; at < found.count; at++)
            if (is_readable(found.items[at]))
                strings_add(&paths, found.items[at]);
        if (paths.count == before)
            strings_add(&paths, path);
        strings_free(&found);
    }
    return paths;
}

/* The length of the folders that start every path, and leave something of each. */
static size_t shared_folders(const strings *paths) {
    size_t shared = 0;
    for (size_t at = 0; paths->count && paths->items[0][at]; at++) {
        for (size_t index = 0; index < paths->count; index++)
            if (paths->items[index][at] != paths->items[0][at] || !paths->items[index][at + 1])
                return shared;
        if (paths->items[0][at] == '/')
            shared = at + 1;
    }
    return shared;
}

strings label_runs(char *const *paths, size_t count) {
    strings labels = {0};
    for (size_t index = 0; index < count; index++) {
        strings_add(&labels, paths[index]);
        char *label = labels.items[index];
        for (size_t length = strlen(label); length > 1 && label[length - 1] == '/';)
            label[--length] = '\0';
    }
    size_t shared = shared_folders(&labels);
    for (size_t index = 0; index < count; index++) {
        char *label = labels.items[index];
        memmove(label, label + shared, strlen(label + shared) + 1);
    }
    return labels;
}
