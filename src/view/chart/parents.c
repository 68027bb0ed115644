#include "view/chart/parents.h"

#include <unistd.h>

#include "base/file.h"

bool tally_go_to_parent(tally_board *board, tally_board_run **entry, tally_curve_options *options) {
    tally_board_run *parent = tally_board_parent(board, *entry);
    TALLY_LOOK_AT(&(*entry)->loader, run);
    if (!options->has_end || run->parent_step < options->end_step)
        options->end_step = run->parent_step;
    options->has_end = true;
    *entry = parent;
    return parent != NULL;
}

static bool has_id(const char *folder, const char *run_id) {
    TALLY_FREED char *log = tally_path_join(folder, TALLY_RUN_LOG_NAME);
    tally_reader *reader;
    tally_error error;
    if (!log || access(log, F_OK) != 0 || tally_reader_open(log, &reader, &error) != TALLY_OK)
        return false;
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    bool same = info.run_id && strcmp(info.run_id, run_id) == 0;
    tally_reader_free(reader);
    return same;
}

/* As the user would write it, where the path has its name. */
static char *folder_above(char *folder) {
    size_t end = strlen(folder);
    while (end > 1 && folder[end - 1] == '/')
        folder[--end] = '\0';
    while (end && folder[end - 1] != '/')
        end--;
    return folder[end] == '.' ? tally_path_join(folder, "..") : strndup(folder, end);
}

char *tally_find_run_beside(const char *path, const char *run_id) {
    TALLY_FREED char *folder = tally_folder_of(path);
    char *above = folder ? folder_above(folder) : NULL, *found = NULL;
    TALLY_SCOPED(tally_names_free) tally_names names = {0};
    if (above)
        tally_list_folder(*above ? above : ".", tally_is_visible, &names, NULL);
    for (size_t index = 0; index < names.count && !found; index++) {
        char *other = tally_path_join(above, names.texts[index]);
        if (other && has_id(other, run_id))
            found = other;
        else
            free(other);
    }
    free(above);
    return found;
}
