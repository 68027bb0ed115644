/* The config as params. Those are write-once, so a value that changes becomes a tag. */
#include <stdlib.h>

#include "base/number.h"
#include "sinks/mlflow/keys.h"

#define CHANGE_PREFIX "config."
enum { PREFIX_LENGTH = sizeof CHANGE_PREFIX - 1, VALUE_CHARACTERS = 6000 };

typedef struct config_update {
    tally_mlflow_api *api;
    tally_reply run;
    tally_mlflow_keys keys;
    uint32_t *key_of;  /* By setting. */
    const char **held; /* By key: the value that the server shows, or NULL. */
    tally_mlflow_pairs params;
    tally_mlflow_pairs changes;
} config_update;

/* A key without its escapes reads best, though another setting may have it already. */
static const char *unescaped(tally_buffer *out, const char *key) {
    for (const char *at = key; *at; at++) {
        at += *at == '\\' && at[1];
        tally_put_u8(out, (uint8_t)*at);
    }
    return tally_buffer_text(out);
}

static void put_cut_text(tally_buffer *out, const char *text) {
    size_t length = 0;
    for (size_t characters = 0; text[length]; length++)
        if ((text[length] & 0xC0) != 0x80 && ++characters > VALUE_CHARACTERS)
            break;
    tally_put_bytes(out, text, length);
}

/* Spelled as by Python, so that a search matches the runs of MLflow's own client too. */
static const char *value_text(tally_buffer *out, const tally_setting *setting) {
    if (setting->kind == TALLY_SETTING_NULL)
        tally_put_text(out, "None");
    else if (setting->kind == TALLY_SETTING_BOOL)
        tally_put_text(out, setting->number.as_int ? "True" : "False");
    else if (setting->kind == TALLY_SETTING_NUMBER)
        tally_put_value_text(out, setting->number);
    else
        put_cut_text(out, setting->text);
    return tally_buffer_text(out);
}

static tally_status choose_keys(config_update *update, const tally_setting *settings, size_t count,
                                tally_error *error) {
    update->key_of = calloc(count + 1, sizeof *update->key_of);
    if (!update->key_of)
        return tally_fail_memory(error);
    TALLY_TRY(tally_mlflow_keys_load(&update->keys, update->run, "params", PREFIX_LENGTH, error));
    for (size_t i = 0; i < count; i++) {
        TALLY_SCOPED(tally_buffer_free) tally_buffer plain = {0};
        const char *wanted = unescaped(&plain, settings[i].key);
        if (!wanted)
            return tally_fail_memory(error);
        TALLY_TRY(tally_mlflow_key_for(&update->keys, update->api, settings[i].key, wanted,
                                       &update->key_of[i], error));
    }
    return tally_mlflow_pairs_send(&update->keys.unsent_tags, update->api, error);
}

static void note_held(config_update *update, const char *list, const char *prefix) {
    tally_reply items = tally_mlflow_run_list(update->run, list);
    size_t skip = strlen(prefix);
    for (size_t i = 0; i < tally_reply_count(items); i++) {
        tally_reply item = tally_reply_item(items, i);
        const char *text = tally_reply_text(item, "key");
        if (strncmp(text, prefix, skip) != 0)
            continue;
        uint32_t key = tally_names_find(&update->keys.keys, text + skip, strlen(text + skip));
        if (key != TALLY_NO_NAME && (!skip || update->held[key]))
            update->held[key] = tally_reply_text(item, "value");
    }
}

static tally_status add_setting(config_update *update, const tally_setting *setting, uint32_t key,
                                tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0}, text = {0};
    const char *held = update->held[key], *value = value_text(&text, setting);
    tally_put_format(&name, "%s%s", held ? CHANGE_PREFIX : "", update->keys.keys.texts[key]);
    const char *key_text = tally_buffer_text(&name);
    if (!value || !key_text)
        return tally_fail_memory(error);
    if (held && strcmp(held, value) == 0)
        return TALLY_OK;
    return tally_mlflow_pairs_add(held ? &update->changes : &update->params, update->api, key_text,
                                  value, error);
}

static tally_status send_differences(config_update *update, const tally_setting *settings,
                                     size_t count, tally_error *error) {
    TALLY_TRY(tally_mlflow_get_run(update->api, &update->run, error));
    TALLY_TRY(choose_keys(update, settings, count, error));
    update->held = (const char **)calloc(update->keys.keys.count + 1, sizeof *update->held);
    if (!update->held)
        return tally_fail_memory(error);
    note_held(update, "params", "");
    note_held(update, "tags", CHANGE_PREFIX);
    for (size_t i = 0; i < count; i++)
        TALLY_TRY(add_setting(update, &settings[i], update->key_of[i], error));
    TALLY_TRY(tally_mlflow_pairs_send(&update->params, update->api, error));
    return tally_mlflow_pairs_send(&update->changes, update->api, error);
}

tally_status tally_mlflow_send_config(tally_mlflow_api *api, const tally_setting *settings,
                                      size_t count, tally_error *error) {
    config_update update = {.api = api, .params.field = "params", .changes.field = "tags"};
    tally_status status = send_differences(&update, settings, count, error);
    tally_reply_free(&update.run);
    tally_mlflow_keys_free(&update.keys);
    free(update.key_of);
    free((void *)update.held);
    tally_buffer_free(&update.params.json);
    tally_buffer_free(&update.changes.json);
    return status;
}
