#include "formats/mlflow_store/metadata.h"

#include "base/file.h"
#include "formats/settings.h"
#include "formats/table/numeral.h"

/* MLflow's own limits are 250 characters for a key and 8,000 for a value. */
enum { MAX_KEY_DEPTH = 128, MAX_FILE_BYTES = 1 << 20 };

/* ---- Folders of keys ---- */

typedef struct walk {
    size_t root_length;
    size_t depth;
    struct {
        dev_t device;
        ino_t inode;
    } above[MAX_KEY_DEPTH];
    tally_entry_visitor visit;
    void *context;
} walk;

static tally_status visit_entry(void *context, const tally_listed *entry, tally_error *error) {
    walk *state = context;
    if (S_ISREG(entry->file.st_mode) && state->depth) {
        tally_listed keyed = {entry->path, entry->path + state->root_length + 1, entry->file};
        return state->visit(state->context, &keyed, error);
    }
    if (!S_ISDIR(entry->file.st_mode))
        return TALLY_OK;
    for (size_t i = 0; i < state->depth; i++)
        if (state->above[i].device == entry->file.st_dev &&
            state->above[i].inode == entry->file.st_ino)
            return TALLY_OK; /* A link that leads back up. */
    if (state->depth == MAX_KEY_DEPTH)
        return tally_fail(error, TALLY_FORMAT, "folders are nested more than %d deep at %s",
                          MAX_KEY_DEPTH, entry->path);
    state->above[state->depth].device = entry->file.st_dev;
    state->above[state->depth++].inode = entry->file.st_ino;
    tally_status status = tally_visit_folder(entry->path, NULL, visit_entry, state, error);
    state->depth--;
    return status;
}

tally_status tally_mlflow_visit_keys(const char *run, const char *part, tally_entry_visitor visit,
                                     void *context, tally_error *error) {
    TALLY_FREED char *root = tally_path_join(run, part);
    if (!root)
        return tally_fail_memory(error);
    walk state = {.root_length = strlen(root), .visit = visit, .context = context};
    tally_listed folder = {.path = root, .name = part};
    return stat(root, &folder.file) == 0 ? visit_entry(&state, &folder, error) : TALLY_OK;
}

/* ---- meta.yaml ---- */

/* The value on the line that starts with `key`, without any quotes. */
static tally_text find_value(const char *yaml, const char *key) {
    for (const char *line = yaml; *line; line += strspn(line, "\r\n")) {
        tally_text value = {line, strcspn(line, "\r\n")};
        line += value.length;
        if (!tally_text_take(&value, key))
            continue;
        value = tally_text_trim(value);
        if (value.length >= 2 && (*value.at == '\'' || *value.at == '"'))
            value = (tally_text){value.at + 1, value.length - 2};
        return value;
    }
    return (tally_text){"", 0};
}

static void take_state(const char *yaml, tally_findings *findings) {
    /* By MLflow's numbers: running, scheduled, finished, failed, killed. */
    static const tally_run_state states[] = {TALLY_STATE_RUNNING, TALLY_STATE_UNKNOWN,
                                             TALLY_STATE_FINISHED, TALLY_STATE_FAILED,
                                             TALLY_STATE_KILLED};
    tally_text status = find_value(yaml, "status:");
    if (status.length == 1 && *status.at >= '1' && *status.at <= '5')
        findings->state = states[*status.at - '1'];

    tally_text id = find_value(yaml, "run_id:");
    if (!id.length)
        id = find_value(yaml, "run_uuid:");
    size_t length = 0;
    for (; length < id.length && length + 1 < sizeof findings->run_id; length++)
        findings->run_id[length] =
            (char)(id.at[length] >= ' ' && id.at[length] <= '~' ? id.at[length] : '?');
    findings->run_id[length] = 0;

    tally_numeral start;
    tally_scan_numeral(find_value(yaml, "start_time:"), &start);
    if (start.kind == TALLY_NUMERAL_DIGITS)
        findings->start_time = tally_to_double(start.value) / 1000;
}

tally_status tally_mlflow_read_state(const char *run, tally_findings *findings,
                                     tally_error *error) {
    TALLY_FREED char *path = tally_path_join(run, "meta.yaml");
    TALLY_SCOPED(tally_buffer_free) tally_buffer content = {0};
    bool found;
    if (path)
        TALLY_TRY(
            tally_read_file_within(path, findings->root, MAX_FILE_BYTES, &content, &found, error));
    if (!path || !tally_buffer_text(&content))
        return tally_fail_memory(error);
    take_state((const char *)content.data, findings);
    return TALLY_OK;
}

/* ---- Params ---- */

typedef struct params {
    tally_setting_list *list;
    const char *root;
} params;

static tally_status list_param(void *context, const tally_listed *entry, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer content = {0};
    const params *found = context;
    TALLY_TRY(
        tally_read_file_within(entry->path, found->root, MAX_FILE_BYTES, &content, NULL, error));
    return tally_list_setting(found->list, tally_cursor_over(entry->name, strlen(entry->name)),
                              (tally_setting){.kind = TALLY_SETTING_TEXT},
                              tally_cursor_of(&content), error);
}

tally_status tally_mlflow_read_params(const char *run, tally_findings *findings,
                                      tally_error *error) {
    TALLY_SCOPED(tally_setting_list_free) tally_setting_list list = {0};
    TALLY_TRY(tally_mlflow_visit_keys(run, "params", list_param, &(params){&list, findings->root},
                                      error));
    return tally_config_merge(&findings->config, list.settings, list.count, error);
}
