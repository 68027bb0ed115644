#include "view/runs/search.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "history/folder/source.h"
#include "history/folder_logs.h"

typedef struct search {
    tally_names *paths;
    tally_search_hook hook;
    void *context;
} search;

static tally_status add_path(const search *state, const char *path, tally_error *error) {
    return tally_names_add(state->paths, path, strlen(path)) == TALLY_NO_NAME
               ? tally_fail_memory(error)
               : TALLY_OK;
}

static tally_status add_if_run(const search *state, const char *folder, tally_error *error) {
    bool is_run = false;
    TALLY_TRY(tally_holds_run(folder, &is_run, error));
    return is_run ? add_path(state, folder, error) : TALLY_OK;
}

static tally_status look_in(const search *state, const char *folder, tally_error *error);

static tally_status look_at(const search *state, const char *folder, const struct dirent *entry,
                            tally_error *error) {
    TALLY_FREED char *path = tally_path_join(strcmp(folder, ".") == 0 ? "" : folder, entry->d_name);
    if (!path)
        return tally_fail_memory(error);
    struct stat file;
    bool is_folder = entry->d_type == DT_DIR || (lstat(path, &file) == 0 && S_ISDIR(file.st_mode));
    tally_kinship kinship = TALLY_UNRELATED;
    TALLY_TRY(tally_kinship_of(folder, path, !is_folder, &kinship, error));
    if (kinship == TALLY_UNRELATED)
        TALLY_TRY(add_if_run(state, path, error));
    return is_folder && kinship != TALLY_REPEATS_ALL ? look_in(state, path, error) : TALLY_OK;
}

static tally_status look_in(const search *state, const char *folder, tally_error *error) {
    DIR *entries = tally_open_folder(folder);
    tally_status status = TALLY_OK;
    if (!entries && errno == ENOMEM)
        return tally_fail_memory(error);
    if (state->hook && !state->hook(state->context, folder, entries ? 0 : errno))
        status = tally_fail(error, TALLY_INTERRUPTED, "the search for runs was interrupted");
    if (!entries)
        return status;
    for (const struct dirent *entry; status == TALLY_OK && (entry = readdir(entries));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            status = look_at(state, folder, entry, error);
    closedir(entries);
    return status;
}

tally_status tally_find_runs(const char *root, tally_names *paths, tally_search_hook hook,
                             void *context, tally_error *error) {
    search state = {paths, hook, context};
    struct stat file;
    if (stat(root, &file) != 0)
        return tally_fail_errno(error, errno, "cannot open %s", root);
    if (!S_ISDIR(file.st_mode))
        return add_path(&state, root, error);
    TALLY_TRY(add_if_run(&state, root, error));
    return look_in(&state, root, error);
}

bool tally_is_run_file(const char *path, const struct stat *file) {
    return tally_is_read_at(path, file);
}
