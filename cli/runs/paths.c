#include "runs/paths.h"

#include <string.h>

#include "base/file.h"
#include "files/output.h"
#include "messages/progress.h"
#include "steptally/read.h"
#include "view/runs/search.h"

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

static bool has_run_directly_in(const char *folder) {
    TALLY_SCOPED(tally_names_free) tally_names names = {0};
    tally_list_folder(folder, tally_is_visible, &names, NULL);
    bool found = false;
    for (size_t index = 0; index < names.count && !found; index++) {
        TALLY_FREED char *path = allocated(tally_path_join(folder, names.texts[index]));
        found = is_folder(path) && tally_is_run(path);
    }
    return found;
}

/* Such a folder means that log, as it does to every other command. A table beside runs may be a
 * sweep's summary, even under a name that some tool gives its log, so that gets a note. */
static bool has_own_log(const char *folder) {
    bool is_run = tally_is_run(folder), has_runs = has_run_directly_in(folder);
    if (is_run && !has_runs)
        return true;
    tally_reader *reader;
    tally_error error;
    if (tally_reader_open(folder, &reader, &error) != TALLY_OK)
        return is_run;
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    bool is_table = !strcmp(info.format, "csv") || !strcmp(info.format, "jsonl");
    tally_reader_free(reader);
    if (has_runs && (is_table || !is_run))
        notify("%s holds a log of its own, which is read; for the runs in it, name them, as in "
               "%s%s*/",
               folder, folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    return true;
}

strings runs_in(const strings *operands) {
    strings paths = {0};
    for (size_t index = 0; index < operands->count; index++) {
        const char *path = operands->items[index];
        strings found = {0};
        if (is_folder(path) && !has_own_log(path))
            find_runs(path, &found);
        strings_sort(&found);
        for (size_t at = 0; at < found.count; at++)
            strings_add(&paths, found.items[at]);
        if (!found.count)
            strings_add(&paths, path);
        strings_free(&found);
    }
    return paths;
}

void leave_out_run(const char *path, const strings *operands, tally_status status,
                   const tally_error *error) {
    bool is_fatal = status != TALLY_FORMAT && status != TALLY_IO;
    for (size_t index = 0; index < operands->count; index++)
        is_fatal |= strcmp(operands->items[index], path) == 0;
    if (is_fatal)
        fail("%s", error->message);
    notify("left out the run %s: %s", path, error->message);
}

void require_some_run(size_t count) {
    if (!count)
        fail("none of the runs can be read");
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
