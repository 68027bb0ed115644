#include "sinks/mlflow/keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "sinks/mlflow/spelling.h"

/* A tag is "steptally.<list>.<the name's digest>", with the value "<key> = <name>". No key holds an
 * equals sign. */
#define SEPARATOR " = "
enum { TAG_KEY_SIZE = 48, TAG_VALUE_SIZE = 5000 };

static uint32_t index_find(const tally_key_index *index, const char *text) {
    return tally_number_at(&index->keys, tally_names_find(&index->texts, text, strlen(text)));
}

static bool index_add(tally_key_index *index, const char *text, uint32_t key) {
    return tally_set_number(&index->keys, tally_names_add(&index->texts, text, strlen(text)), key);
}

static void index_free(tally_key_index *index) {
    tally_names_free(&index->texts);
    free(index->keys.items);
}

static bool has(const tally_names *set, const char *text, size_t length) {
    return tally_names_find(set, text, length) != TALLY_NO_NAME;
}

/* TALLY_NO_NAME if memory is short. */
static uint32_t add_key(tally_mlflow_keys *keys, const char *key, size_t length) {
    for (size_t at = 0; at < length; at++)
        if (key[at] == '/' && tally_names_add(&keys->folders, key, at) == TALLY_NO_NAME)
            return TALLY_NO_NAME;
    return tally_names_add(&keys->keys, key, length);
}

static bool is_taken(const tally_mlflow_keys *keys, const char *key) {
    return has(&keys->keys, key, strlen(key));
}

/* Whether, as paths, this key and another would need the same name for a file and a folder. */
static bool nests(const tally_mlflow_keys *keys, const char *key) {
    for (const char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/'))
        if (has(&keys->keys, key, (size_t)(slash - key)))
            return true;
    return has(&keys->folders, key, strlen(key));
}

static bool load_tags(tally_mlflow_keys *keys, tally_reply tags) {
    char prefix[TAG_KEY_SIZE];
    int prefix_length = snprintf(prefix, sizeof prefix, "steptally.%s.", keys->list);
    for (size_t i = 0; i < tally_reply_count(tags); i++) {
        const char *tag = tally_reply_text(tally_reply_item(tags, i), "key");
        const char *value = tally_reply_text(tally_reply_item(tags, i), "value");
        const char *key_end = strstr(value, SEPARATOR);
        if (strncmp(tag, prefix, (size_t)prefix_length) == 0 && key_end &&
            !index_add(&keys->by_tag, tag, add_key(keys, value, (size_t)(key_end - value))))
            return false;
    }
    return true;
}

tally_status tally_mlflow_keys_load(tally_mlflow_keys *keys, tally_reply run, const char *list,
                                    size_t reserve, tally_error *error) {
    tally_mlflow_keys_free(keys);
    *keys = (tally_mlflow_keys){.list = list, .reserve = reserve, .unsent_tags.field = "tags"};
    if (!load_tags(keys, tally_mlflow_run_list(run, "tags")))
        return tally_fail_memory(error);
    tally_reply items = tally_mlflow_run_list(run, list);
    for (size_t i = 0; i < tally_reply_count(items); i++) {
        const char *key = tally_reply_text(tally_reply_item(items, i), "key");
        if (!is_taken(keys, key) &&
            !index_add(&keys->by_name, key, add_key(keys, key, strlen(key))))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

static tally_status has_refused_colon(tally_mlflow_api *api, const char *key, bool *has_one,
                                      tally_error *error) {
    if (strchr(key, ':'))
        TALLY_TRY(tally_mlflow_probe_colons(api, error));
    *has_one = api->colons == TALLY_MLFLOW_REFUSED && strchr(key, ':');
    return TALLY_OK;
}

static tally_status can_use(const tally_mlflow_keys *keys, tally_mlflow_api *api, const char *key,
                            bool *usable, tally_error *error) {
    *usable = tally_mlflow_is_legal(key, keys->reserve) && !is_taken(keys, key);
    if (*usable && nests(keys, key)) {
        TALLY_TRY(tally_mlflow_probe_nesting(api, error));
        *usable = api->nesting == TALLY_MLFLOW_ALLOWED;
    }
    return TALLY_OK;
}

static tally_status make_key(tally_mlflow_keys *keys, tally_mlflow_api *api, const char *name,
                             const char *wanted, const char *tag, uint32_t *key,
                             tally_error *error) {
    char respelled[TALLY_MLFLOW_KEY_SIZE];
    const char *chosen = wanted;
    uint32_t suffix = (uint32_t)(tally_mlflow_digest(name) >> 32);
    bool usable = false, drops_colons = false;
    TALLY_TRY(has_refused_colon(api, wanted, &drops_colons, error));
    if (!drops_colons)
        TALLY_TRY(can_use(keys, api, chosen, &usable, error));
    for (uint32_t tries = 0; !usable; tries++) {
        /* The first keeps its slashes, by which MLflow groups charts. */
        tally_mlflow_respell(wanted, suffix + tries / 2, tries % 2, keys->reserve, respelled);
        for (char *colon = respelled; drops_colons && (colon = strchr(colon, ':'));)
            *colon = '_';
        chosen = respelled;
        TALLY_TRY(can_use(keys, api, chosen, &usable, error));
    }
    *key = add_key(keys, chosen, strlen(chosen));
    if (*key == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (strcmp(chosen, name) == 0)
        return TALLY_OK;
    char value[TAG_VALUE_SIZE];
    snprintf(value, sizeof value, "%s" SEPARATOR "%s", chosen, name);
    return tally_mlflow_pairs_add(&keys->unsent_tags, api, tag, value, error);
}

tally_status tally_mlflow_key_for(tally_mlflow_keys *keys, tally_mlflow_api *api, const char *name,
                                  const char *wanted, uint32_t *key, tally_error *error) {
    *key = index_find(&keys->by_name, name);
    if (*key != TALLY_NO_NAME)
        return TALLY_OK;
    char tag[TAG_KEY_SIZE];
    snprintf(tag, sizeof tag, "steptally.%s.%016" PRIx64, keys->list, tally_mlflow_digest(name));
    *key = index_find(&keys->by_tag, tag);
    /* The first release recorded such a key, and was then refused. */
    bool is_refused = false;
    if (*key != TALLY_NO_NAME)
        TALLY_TRY(has_refused_colon(api, keys->keys.texts[*key], &is_refused, error));
    if (*key == TALLY_NO_NAME || is_refused)
        TALLY_TRY(make_key(keys, api, name, wanted, tag, key, error));
    return index_add(&keys->by_name, name, *key) ? TALLY_OK : tally_fail_memory(error);
}

void tally_mlflow_keys_free(tally_mlflow_keys *keys) {
    tally_names_free(&keys->keys);
    tally_names_free(&keys->folders);
    index_free(&keys->by_name);
    index_free(&keys->by_tag);
    tally_buffer_free(&keys->unsent_tags.json);
    *keys = (tally_mlflow_keys){0};
}
