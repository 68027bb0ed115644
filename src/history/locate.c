/* Finding what to read: the log within a folder by its name, and a file's format by its content. */
#include <errno.h>
#include <limits.h>

#include "base/file.h"
#include "formats/events/frames.h"
#include "formats/wandb/chunks.h"
#include "history/dvclive.h"
#include "history/folder/source.h"
#include "history/folder_logs.h"
#include "history/runlog_source.h"
#include "runlog/reader.h"

enum { PROBE_BYTES = 16 << 10 };
/* How far to look for a run to suggest, below a folder that holds none. */
enum { SUGGESTION_DEPTH = 4, SUGGESTION_FOLDERS = 200 };

/* ---- Folders ---- */

typedef struct census {
    size_t count;
    char first[NAME_MAX + 1];
} census;

static tally_status count_file(void *context, const tally_listed *entry, tally_error *error) {
    (void)error;
    census *found = context;
    if (S_ISREG(entry->file.st_mode) && !found->count++)
        snprintf(found->first, sizeof found->first, "%s", entry->name);
    return TALLY_OK;
}

static bool is_log_name(const char *name) {
    static const char *const endings[] = {".tally", ".csv", ".tsv", ".jsonl", ".ndjson"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return tally_is_visible(name);
    return false;
}

typedef struct search {
    int depth;
    int folders;
    char found[512];
} search;

static tally_status look_for_run(void *context, const tally_listed *entry, tally_error *error) {
    search *state = context;
    if (!S_ISDIR(entry->file.st_mode) || *state->found || state->folders++ >= SUGGESTION_FOLDERS)
        return TALLY_OK;
    if (tally_is_run(entry->path)) {
        snprintf(state->found, sizeof state->found, "%s", entry->path);
    } else if (state->depth < SUGGESTION_DEPTH) {
        state->depth++;
        tally_visit_folder(entry->path, tally_is_visible, look_for_run, state, error);
        state->depth--;
    }
    return TALLY_OK;
}

static tally_status refuse_folder(const char *folder, const census *logs, tally_error *error) {
    if (logs->count)
        return tally_fail(error, TALLY_FORMAT, "%s holds %zu logs; name one, such as %s", folder,
                          logs->count, logs->first);
    search state = {.depth = 1};
    tally_visit_folder(folder, tally_is_visible, look_for_run, &state, NULL);
    if (*state.found)
        return tally_fail(error, TALLY_FORMAT,
                          "%s is not a run, but has runs below it; name one, such as %s", folder,
                          state.found);
    return tally_fail(
        error, TALLY_FORMAT,
        "%s holds no run: no file in it has a known log's name; name the file to read", folder);
}

/* Sets the path of a file in the folder, or that of the folder itself for no name. */
static tally_status set_path(char **path, const char *folder, const char *name,
                             tally_error *error) {
    *path = name ? tally_path_join(folder, name) : strdup(folder);
    return *path ? TALLY_OK : tally_fail_memory(error);
}

static tally_status choose_only_file(tally_reader *reader, const char *folder, tally_error *error) {
    census files = {0};
    TALLY_TRY(tally_visit_folder(folder, is_log_name, count_file, &files, error));
    return files.count == 1 ? set_path(&reader->path, folder, files.first, error)
                            : refuse_folder(folder, &files, error);
}

/* A newer checkpoint, or a resumed job's log, takes the place of the one that is being read. A
 * subfolder gets its log some time after it is made, which does not change the folder's time. */
static tally_status look_for_better_log(tally_reader *reader, tally_error *error) {
    bool is_in_subfolder = strchr(reader->path + strlen(reader->folder) + 1, '/');
    if (!is_in_subfolder && !tally_folder_may_have_changed(reader->folder, &reader->folder_time))
        return TALLY_OK;
    TALLY_SCOPED(tally_folder_logs_free)
    tally_folder_logs logs = {reader->folder, reader->findings.root, .wanted = 1};
    TALLY_TRY(tally_find_logs(&logs, error));
    if (!logs.count)
        return TALLY_OK;
    TALLY_FREED char *best = NULL;
    TALLY_TRY(set_path(&best, reader->folder, logs.best[0].path, error));
    if (strcmp(best, reader->path) != 0) {
        reader->look_again = NULL;
        reader->findings.rollbacks++;
    }
    return TALLY_OK;
}

/* Sets the format if the folder itself is to be read, and else the path of a file in it. */
static tally_status choose_in_folder(tally_reader *reader, const char *folder, tally_error *error) {
    bool is_joined = false;
    TALLY_TRY(tally_needs_joining(folder, &is_joined, error));
    if (is_joined) {
        reader->format = &tally_run_folder_format;
        return set_path(&reader->path, folder, NULL, error);
    }
    if (tally_folder_holds(folder, TALLY_RUN_LOG_NAME))
        return set_path(&reader->path, folder, TALLY_RUN_LOG_NAME, error);
    TALLY_SCOPED(tally_folder_logs_free)
    tally_folder_logs logs = {folder, reader->findings.root, .wanted = 2};
    TALLY_TRY(tally_find_logs(&logs, error));
    reader->config_file.tool = logs.count ? logs.best[0].tool : tally_any_tool();
    if (!logs.count) {
        char owner[PATH_MAX];
        bool has_owner = false;
        TALLY_TRY(tally_find_owner(folder, owner, &has_owner, error));
        return has_owner ? choose_in_folder(reader, owner, error)
                         : choose_only_file(reader, folder, error);
    }
    const tally_tool *tool = logs.best[0].tool;
    reader->format = tool->has_metric_tables ? &tally_dvclive_format : tool->format;
    TALLY_TRY(set_path(&reader->path, folder, tool->format ? NULL : logs.best[0].path, error));
    if (!reader->format) {
        reader->look_again = look_for_better_log;
        TALLY_TRY(set_path(&reader->folder, folder, NULL, error));
    }
    return logs.count > 1 ? set_path(&reader->passed_over, folder, logs.best[1].path, error)
                          : TALLY_OK;
}

/* ---- Files ---- */

/* Kinds of file that people keep metrics in, and that are not read. */
static const char *explain_refusal(const uint8_t *bytes, size_t count) {
    static const struct {
        const char *magic;
        const char *advice;
    } kinds[] = {
        {"\x1F\x8B\x08", "is compressed with gzip; unpack it first"},
        {"\x28\xB5\x2F\xFD", "is compressed with zstd; unpack it first"},
        {"\xFD\x37zXZ", "is compressed with xz; unpack it first"},
        {"PK\x03\x04", "is a zip archive or a workbook; unpack it, or save the sheet as CSV"},
        {"\xD0\xCF\x11\xE0", "is an Office file; save the sheet as CSV"},
        {"PAR1\x15", "is a Parquet file; save the table as CSV"},
        {"SQLite format 3",
         "is an SQLite database; of MLflow's stores, only the file store is read"},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t length = strlen(kinds[i].magic);
        if (count >= length && memcmp(bytes, kinds[i].magic, length) == 0)
            return kinds[i].advice;
    }
    return NULL;
}

static tally_status choose_by_content(tally_reader *reader, tally_input *input,
                                      tally_error *error) {
    TALLY_TRY(tally_input_open(input, reader->path, &reader->findings, error));
    if (input->size > PROBE_BYTES)
        input->size = PROBE_BYTES;
    TALLY_TRY(tally_input_need(input, PROBE_BYTES, error));
    size_t count = tally_input_ready(input);
    const char *name = basename(input->path);
    if (tally_is_wandb_file(name, input->window.data, count)) {
        reader->format = &tally_wandb_format;
        return TALLY_OK;
    }
    if (!count)
        return tally_fail(error, TALLY_FORMAT, "%s is empty", input->path);
    const uint8_t *bytes = tally_input_bytes(input);
    const char *refusal = explain_refusal(bytes, count);
    bool is_binary = memchr(bytes, 0, count);
    /* One whose start is damaged may have a sound record further on. */
    bool is_named_run_log = is_binary && !refusal && strcmp(name, TALLY_RUN_LOG_NAME) == 0;
    if (is_named_run_log || tally_is_run_log(bytes, count))
        reader->format = &tally_runlog_format;
    else if (refusal)
        return tally_fail(error, TALLY_FORMAT, "%s %s", input->path, refusal);
    else if (is_binary && (tally_has_frame(bytes, count) || tally_is_event_file_name(name)))
        reader->format = &tally_events_format;
    else
        reader->format = &tally_table_format;
    return TALLY_OK;
}

/* A run log has its own config. A file of any other name than a tool's may lie among strangers. */
static tally_status locate_config(tally_reader *reader, const char *path, bool is_folder,
                                  tally_error *error) {
    tally_config_file *config = &reader->config_file;
    if (reader->format == &tally_runlog_format)
        config->tool = NULL;
    else if (!is_folder)
        config->tool = tally_tool_with_log(path);
    if (!config->tool)
        return TALLY_OK;
    config->folder = tally_folder_of(path);
    return config->folder ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_locate_run(tally_reader *reader, const char *path, tally_error *error) {
    struct stat file;
    if (stat(path, &file) != 0)
        return tally_fail_errno(error, errno, "cannot read %s", path);
    if (S_ISDIR(file.st_mode))
        TALLY_TRY(choose_in_folder(reader, path, error));
    else
        reader->path = strdup(path);
    if (!reader->path)
        return tally_fail_memory(error);
    TALLY_SCOPED(tally_input_free) tally_input input = {0};
    if (!reader->format)
        TALLY_TRY(choose_by_content(reader, &input, error));
    TALLY_TRY(locate_config(reader, path, S_ISDIR(file.st_mode), error));
    return S_ISDIR(file.st_mode) ? tally_watch_folder(reader, path, error) : TALLY_OK;
}
