#include "formats/config/file.h"

#include <limits.h>

#include "base/crc32c.h"
#include "base/file.h"
#include "formats/config/json.h"
#include "formats/config/yaml.h"
#include "formats/table/lines.h"

/* ---- One file ---- */

/* As UTF-8 with plain line ends, whatever an editor saved it as. */
static tally_status read_text(const char *path, const char *root, tally_buffer *text,
                              tally_error *error) {
    tally_findings findings = {.root = root};
    TALLY_SCOPED(tally_lines_free) tally_lines lines = {0};
    TALLY_TRY(tally_lines_open(&lines, path, &findings, error));
    if (lines.input.size > TALLY_MAX_CONFIG_FILE_BYTES)
        return tally_fail(error, TALLY_FORMAT, "it is larger than 4 MiB");
    for (;;) {
        TALLY_TRY(tally_lines_next(&lines, error));
        if (!lines.text.at)
            return tally_buffer_text(text) ? TALLY_OK : tally_fail_memory(error);
        if (lines.has_nul)
            return tally_fail(error, TALLY_FORMAT, "it is not text");
        TALLY_TRY(tally_put_repaired(text, lines.text.at, lines.text.length, error));
        tally_put_text(text, *lines.ending ? "\n" : "");
    }
}

static tally_status list_file(const char *path, const char *root, tally_setting_list *list,
                              tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0}, converted = {0};
    TALLY_TRY(read_text(path, root, &text, error));
    tally_text json = tally_text_of(&text);
    if (strspn(json.at, " \t\n") == json.length)
        return TALLY_OK;
    if (strcmp(strrchr(path, '.'), ".json") != 0) {
        TALLY_TRY(tally_yaml_to_json(tally_text_of(&text), &converted, error));
        json = tally_text_of(&converted);
    }
    return !json.length || tally_text_is(json, "null")
               ? TALLY_OK
               : tally_list_json(list, (tally_text){0}, json, error);
}

/* ---- W&B's form, in which "lr" is {"desc": ..., "value": 0.1} ---- */

static bool is_from_wandb(const tally_setting_list *list) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->settings[i].key, "wandb_version") == 0 ||
            strcmp(list->settings[i].key, "_wandb/value") == 0)
            return true;
    return false;
}

/* Takes the second level out of a key. False if it is not one of the user's settings. */
static bool unwrap_key(char *key, const char *level) {
    char *slash = key;
    for (; *slash && *slash != '/'; slash++)
        slash += *slash == '\\' && slash[1];
    size_t length = strlen(level);
    if (strncmp(key, "_wandb/", strlen("_wandb/")) == 0 || strncmp(slash, level, length) != 0 ||
        (slash[length] && slash[length] != '/'))
        return false;
    memmove(slash, slash + length, strlen(slash + length) + 1);
    return true;
}

/* ---- Choosing one ---- */

static void forget(tally_config_file *file) {
    free(file->path);
    free(file->refusal);
    file->path = file->refusal = NULL;
    file->stamp = 0;
    tally_config_free(&file->config);
}

void tally_config_file_free(tally_config_file *file) {
    forget(file);
    free(file->folder);
}

/* One without settings is passed over: Lightning writes such an hparams.yaml beside config.yaml. */
static tally_status try_file(tally_config_file *file, const char *name, const char *root,
                             tally_error *error) {
    TALLY_SCOPED(tally_setting_list_free) tally_setting_list list = {0};
    TALLY_FREED char *path = tally_path_join(file->folder, name);
    tally_error cause;
    tally_status status = path ? list_file(path, root, &list, &cause) : TALLY_NO_MEMORY;
    if (status == TALLY_OK && !list.count)
        return TALLY_OK;
    file->path = path;
    path = NULL;
    if (status == TALLY_OK && is_from_wandb(&list))
        tally_filter_settings(&list, unwrap_key, "/value");
    if (status == TALLY_OK)
        return tally_config_merge(&file->config, list.settings, list.count, error);
    if (status != TALLY_NO_MEMORY)
        file->refusal = strdup(cause.message);
    return file->refusal ? TALLY_OK : tally_fail_memory(error);
}

typedef struct candidates {
    const char *names[2 * TALLY_MOST_WORDS];
    size_t count;
    uint32_t stamp;
} candidates;

static void add_candidates(candidates *found, const char *folder, const tally_words names) {
    for (; *names; names++) {
        char path[PATH_MAX];
        struct stat file;
        if (snprintf(path, sizeof path, "%s/%s", folder, *names) >= (int)sizeof path ||
            stat(path, &file) != 0 || !S_ISREG(file.st_mode))
            continue;
        const int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
        found->stamp = tally_crc32c(found->stamp, facts, sizeof facts) | 1;
        found->names[found->count++] = *names;
    }
}

static tally_status refresh(tally_config_file *file, const char *root, tally_error *error) {
    candidates found = {0};
    add_candidates(&found, file->folder, file->tool->configs);
    add_candidates(&found, file->folder, tally_any_tool()->configs);
    if (found.stamp == file->stamp)
        return TALLY_OK;
    forget(file);
    for (size_t i = 0; i < found.count && !file->path; i++)
        TALLY_TRY(try_file(file, found.names[i], root, error));
    file->stamp = found.stamp;
    return TALLY_OK;
}

tally_status tally_config_file_apply(tally_config_file *file, tally_findings *findings,
                                     tally_error *error) {
    if (!file->tool)
        return TALLY_OK;
    TALLY_TRY(refresh(file, findings->root, error));
    for (size_t i = 0; i < file->config.count; i++) {
        const tally_setting *setting = &file->config.settings[i];
        const tally_setting *held = tally_config_find(&findings->config, setting->key);
        if (!held || !tally_setting_equal(held, setting))
            return tally_config_merge(&findings->config, file->config.settings, file->config.count,
                                      error);
    }
    return TALLY_OK;
}

void tally_config_file_report(const tally_config_file *file, tally_findings *findings) {
    if (file->refusal)
        tally_add_note(findings, TALLY_NOTE_TEXT, "%s is left out of the config: %s", file->path,
                       file->refusal);
    else if (file->path)
        tally_add_note(findings, TALLY_NOTE_INFO, "%s is taken as the run's config", file->path);
}
