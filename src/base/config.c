#include "base/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/utf8.h"

/* An update with more new keys than this is worth building the config anew. */
enum { FEW_SETTINGS = 16 };

void tally_config_free(tally_config *config) {
    for (size_t i = 0; i < config->count; i++)
        free((void *)config->settings[i].text);
    free(config->settings);
    tally_names_free(&config->keys);
    *config = (tally_config){0};
}

/* What is wrong with a setting that has a key, or NULL. */
static const char *find_fault(const tally_setting *setting) {
    size_t length = strlen(setting->key);
    if (length > TALLY_MAX_KEY_BYTES)
        return "its key is longer than 4096 bytes";
    if (!tally_utf8_is_valid(setting->key, length))
        return "its key is not UTF-8";
    switch (setting->kind) {
    case TALLY_SETTING_NULL:
        return NULL;
    case TALLY_SETTING_BOOL:
        return setting->number.kind == TALLY_INT && (uint64_t)setting->number.as_int <= 1
                   ? NULL
                   : "a bool must be the int 0 or 1";
    case TALLY_SETTING_NUMBER:
        return setting->number.kind == TALLY_INT || setting->number.kind == TALLY_FLOAT
                   ? NULL
                   : "its number is of an unknown kind";
    case TALLY_SETTING_TEXT:
    case TALLY_SETTING_JSON:
        if (!setting->text)
            return "its text is NULL";
        return tally_utf8_is_valid(setting->text, strlen(setting->text)) ? NULL
                                                                         : "its text is not UTF-8";
    }
    return "it is of an unknown kind";
}

tally_status tally_config_check(const tally_setting *settings, size_t count, tally_error *error) {
    if (count && !settings)
        return tally_fail(error, TALLY_INVALID, "the config's settings are NULL");
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const tally_setting *setting = &settings[i];
        if (!setting->key)
            return tally_fail(error, TALLY_INVALID, "setting %zu of the config has no key", i);
        const char *fault = find_fault(setting);
        if (fault)
            return tally_fail(error, TALLY_INVALID, "cannot record the setting \"%.200s\": %s",
                              setting->key, fault);
        bytes += strlen(setting->key) + 1;
        bytes += tally_setting_has_text(setting) ? strlen(setting->text) : 0;
        if (bytes > TALLY_MAX_CONFIG_BYTES)
            return tally_fail(error, TALLY_INVALID,
                              "the config passes 64 MiB at \"%.200s\"; keep data in a file, and "
                              "its path in the config",
                              setting->key);
    }
    return TALLY_OK;
}

/* The last setting that a key was given. */
typedef struct claim {
    const tally_setting *setting;
    size_t time;
    bool replaced;
} claim;

/* Of a leaf and a key below it, the later replaces the earlier. */
static void settle_levels(const tally_names *keys, claim *claims, claim *below) {
    const char *key = below->setting->key;
    for (size_t at = 0; key[at]; at++) {
        if (key[at] == '\\' && key[at + 1]) {
            at++;
        } else if (key[at] == '/') {
            uint32_t above = tally_names_find(keys, key, at);
            if (above != TALLY_NO_NAME)
                (claims[above].time < below->time ? &claims[above] : below)->replaced = true;
        }
    }
}

/* All but the key. The caller frees `text`. */
static bool copy_value(tally_setting *copy, const tally_setting *setting) {
    *copy = (tally_setting){NULL, setting->kind, tally_int(0), NULL};
    if (tally_setting_has_text(setting))
        return (copy->text = strdup(setting->text)) != NULL;
    if (setting->kind != TALLY_SETTING_NULL)
        copy->number = setting->number;
    return true;
}

static bool append_copy(tally_config *config, const tally_setting *setting) {
    uint32_t number = tally_names_add(&config->keys, setting->key, strlen(setting->key));
    if (number == TALLY_NO_NAME || !copy_value(&config->settings[number], setting))
        return false;
    config->settings[config->count++].key = config->keys.texts[number];
    return true;
}

/* Whether `key` and one of the others differ only by what follows a slash. */
static bool nests_with_any(const char *key, const tally_setting *others, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *mine = key, *other = others[i].key;
        for (; *mine && *mine == *other; mine++)
            other++;
        if ((!*mine && *other == '/') || (!*other && *mine == '/'))
            return true;
    }
    return false;
}

bool tally_config_may_lose_keys(const tally_config *config, const tally_setting *settings,
                                size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *key = settings[i].key;
        if (tally_names_find(&config->keys, key, strlen(key)) == TALLY_NO_NAME &&
            (count > FEW_SETTINGS || nests_with_any(key, config->settings, config->count) ||
             nests_with_any(key, settings, count)))
            return true;
    }
    return false;
}

/* For an update that replaces no key. The copies wait beyond the config's end until all are made.
 */
static bool merge_in_place(tally_config *config, const tally_setting *settings, size_t count) {
    if (!TALLY_RESERVE(config->settings, config->capacity, config->count + count))
        return false;
    tally_setting *copies = config->settings + config->count;
    size_t made = 0;
    while (made < count &&
           tally_names_add(&config->keys, settings[made].key, strlen(settings[made].key)) !=
               TALLY_NO_NAME &&
           copy_value(&copies[made], &settings[made]))
        made++;
    if (made < count) {
        while (made--)
            free((void *)copies[made].text);
        tally_names_truncate(&config->keys, config->count);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t number = tally_names_find(&config->keys, settings[i].key, strlen(settings[i].key));
        tally_setting copy = copies[i];
        copy.key = config->keys.texts[number];
        if (number < config->count)
            free((void *)config->settings[number].text);
        else
            config->count++;
        config->settings[number] = copy;
    }
    return true;
}

static bool merge_anew(tally_config *config, const tally_setting *settings, size_t count) {
    size_t total = config->count + count;
    tally_names keys = {0};
    claim *claims = calloc(total, sizeof *claims);
    tally_config merged = {.settings = calloc(total, sizeof *merged.settings), .capacity = total};
    bool ok = claims && merged.settings;
    for (size_t i = 0; ok && i < total; i++) {
        const tally_setting *setting =
            i < config->count ? &config->settings[i] : &settings[i - config->count];
        uint32_t number = tally_names_add(&keys, setting->key, strlen(setting->key));
        ok = number != TALLY_NO_NAME;
        if (ok)
            claims[number] = (claim){setting, i, false};
    }
    for (size_t i = 0; ok && i < keys.count; i++)
        settle_levels(&keys, claims, &claims[i]);
    for (size_t i = 0; ok && i < keys.count; i++)
        ok = claims[i].replaced || append_copy(&merged, claims[i].setting);
    free(claims);
    tally_names_free(&keys);
    if (!ok) {
        tally_config_free(&merged);
        return false;
    }
    tally_config_free(config);
    *config = merged;
    return true;
}

tally_status tally_config_merge(tally_config *config, const tally_setting *settings, size_t count,
                                tally_error *error) {
    if (!count)
        return TALLY_OK;
    bool merged = !config->count || tally_config_may_lose_keys(config, settings, count)
                      ? merge_anew(config, settings, count)
                      : merge_in_place(config, settings, count);
    return merged ? TALLY_OK : tally_fail_memory(error);
}

const tally_setting *tally_config_find(const tally_config *config, const char *key) {
    uint32_t number = tally_names_find(&config->keys, key, strlen(key));
    return number == TALLY_NO_NAME ? NULL : &config->settings[number];
}

bool tally_setting_equal(const tally_setting *a, const tally_setting *b) {
    if (a->kind != b->kind)
        return false;
    if (a->kind == TALLY_SETTING_NULL)
        return true;
    if (tally_setting_has_text(a))
        return strcmp(a->text, b->text) == 0;
    if (a->number.kind != b->number.kind)
        return false;
    return a->number.as_int == b->number.as_int ||
           (a->number.kind == TALLY_FLOAT && isnan(a->number.as_float) &&
            isnan(b->number.as_float));
}
