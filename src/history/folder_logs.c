#include "history/folder_logs.h"

#include "base/file.h"
#include "history/dvclive.h"
#include "runlog/parts.h"

bool tally_folder_holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat file;
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path &&
           stat(path, &file) == 0 && (S_ISREG(file.st_mode) || name[strlen(name) - 1] == '/');
}

static bool holds_any(const char *folder, const tally_words names) {
    while (*names && !tally_folder_holds(folder, *names))
        names++;
    return *names;
}

static bool is_any_tools_log(const char *name) {
    return tally_tool_with_log(name) || tally_is_part_log_name(name);
}

/* The files that one format reads together are one log, and so are a tool's copies of its log. */
static bool is_same_log(tally_found_log one, tally_found_log other) {
    return one.name == other.name ||
           (one.tool == other.tool &&
            (one.tool->format || one.pattern != other.pattern || strchr(one.path, '/')));
}

static tally_status consider(tally_folder_logs *logs, tally_found_log log, tally_error *error) {
    if (logs->count && is_same_log(logs->best[0], log))
        return TALLY_OK;
    snprintf(log.path, sizeof log.path, "%s%s", log.name, strchrnul(log.pattern, '/'));
    bool is_log = tally_folder_holds(logs->folder, log.path) &&
                  (!*log.tool->beside || holds_any(logs->folder, log.tool->beside));
    if (is_log && (log.tool->has_common_name || log.tool->has_metric_tables)) {
        TALLY_FREED char *path = tally_path_join(logs->folder, log.path);
        if (!path)
            return tally_fail_memory(error);
        TALLY_TRY(log.tool->has_metric_tables
                      ? tally_has_metric_table(path, &is_log, error)
                      : tally_table_has_axis(path, logs->root, &is_log, error));
    }
    if (is_log)
        logs->best[logs->count++] = log;
    return TALLY_OK;
}

static int by_version(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Of the names that fit one pattern the last is the best, since they have a date or a step. */
tally_status tally_find_logs(tally_folder_logs *logs, tally_error *error) {
    TALLY_TRY(tally_list_folder(logs->folder, is_any_tools_log, &logs->names, error));
    if (logs->names.count)
        qsort((void *)logs->names.texts, logs->names.count, sizeof(char *), by_version);
    for (const tally_tool *tool = tally_tools; tool < tally_tools + tally_tool_count; tool++)
        for (const char *const *log = tool->logs; *log; log++)
            for (size_t i = logs->names.count; i-- && logs->count < logs->wanted;)
                if (tally_fits_log(logs->names.texts[i], *log))
                    TALLY_TRY(consider(
                        logs, (tally_found_log){tool, *log, logs->names.texts[i], ""}, error));
    return TALLY_OK;
}

static bool has_part(const tally_folder_logs *logs) {
    for (size_t i = 0; i < logs->names.count; i++)
        if (tally_is_part_log_name(logs->names.texts[i]) &&
            tally_folder_holds(logs->folder, logs->names.texts[i]))
            return true;
    return false;
}

/* ---- What a folder is ---- */

/* One that cannot be listed has no logs. */
static tally_status find_best(tally_folder_logs *logs, tally_error *error) {
    logs->wanted = 1;
    return tally_find_logs(logs, NULL) == TALLY_NO_MEMORY ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_holds_run(const char *folder, bool *is_run, tally_error *error) {
    *is_run = tally_folder_holds(folder, TALLY_RUN_LOG_NAME);
    if (*is_run)
        return TALLY_OK;
    TALLY_SCOPED(tally_folder_logs_free) tally_folder_logs logs = {.folder = folder};
    TALLY_TRY(find_best(&logs, error));
    *is_run = logs.count || has_part(&logs);
    return TALLY_OK;
}

bool tally_is_run(const char *folder) {
    bool is_run = false;
    return tally_holds_run(folder, &is_run, NULL) == TALLY_OK && is_run;
}

/* Leaves `*is_by` as it is, unless the folder's best log is the tool's. */
static tally_status check_tool(const char *folder, const tally_tool *tool, bool *is_by,
                               tally_error *error) {
    TALLY_SCOPED(tally_folder_logs_free) tally_folder_logs logs = {.folder = folder};
    TALLY_TRY(find_best(&logs, error));
    *is_by |= logs.count && logs.best[0].tool == tool;
    return TALLY_OK;
}

static bool is_among(const char *name, const tally_words names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static bool is_checkpoint_name(const char *name, const tally_tool *tool) {
    for (const char *const *log = tool->logs; *log; log++)
        if (strchr(*log, '/') && strchr(*log, '*') && tally_fits_log(name, *log))
            return true;
    return false;
}

tally_status tally_kinship_of(const char *folder, const char *path, bool is_link,
                              tally_kinship *kinship, tally_error *error) {
    const char *name = basename(path);
    bool repeats_all = false, repeats_run = false;
    for (const tally_tool *tool = tally_tools; tool < tally_tools + tally_tool_count; tool++) {
        if (is_link && is_among(name, tool->links))
            TALLY_TRY(check_tool(path, tool, &repeats_all, error));
        if (is_among(name, tool->copies) && !tally_folder_holds(path, TALLY_RUN_LOG_NAME))
            TALLY_TRY(check_tool(folder, tool, &repeats_all, error));
        if (is_checkpoint_name(name, tool))
            TALLY_TRY(check_tool(path, tool, &repeats_run, error));
    }
    *kinship = repeats_all ? TALLY_REPEATS_ALL : repeats_run ? TALLY_REPEATS_RUN : TALLY_UNRELATED;
    return TALLY_OK;
}

tally_status tally_find_owner(const char *folder, char owner[PATH_MAX], bool *is_found,
                              tally_error *error) {
    *is_found = false;
    char *slash = realpath(folder, owner) ? strrchr(owner, '/') : NULL;
    if (!slash || slash == owner)
        return TALLY_OK;
    *slash = 0;
    for (const tally_tool *tool = tally_tools; tool < tally_tools + tally_tool_count; tool++)
        if (is_among(slash + 1, tool->copies))
            TALLY_TRY(check_tool(owner, tool, is_found, error));
    return TALLY_OK;
}
