/* A run's config: settings in the order that their keys first came, with their text owned. */
#ifndef TALLY_BASE_CONFIG_H
#define TALLY_BASE_CONFIG_H

#include "base/error.h"
#include "base/names.h"

enum {
    TALLY_MAX_KEY_BYTES = 4096,
    TALLY_MAX_CONFIG_BYTES = 64 << 20 /* Of the keys and texts in one update. */
};

/* All zeros is an empty config. No key is there twice, and none is a level above another. */
typedef struct tally_config {
    tally_setting *settings; /* Valid until the next merge. `text` is NULL for kinds without. */
    size_t count;
    size_t capacity;
    tally_names keys; /* Numbered as the settings are. */
} tally_config;

void tally_config_free(tally_config *config);

/* TALLY_INVALID, naming the key, unless each setting is well formed and within the limits. */
tally_status tally_config_check(const tally_setting *settings, size_t count, tally_error *error);

/* Copies checked settings in, one after the other. A key that exists keeps its place and takes the
 * new value. "a" replaces "a/b" and "a/c", and "a/b" replaces "a". A failure changes nothing. */
tally_status tally_config_merge(tally_config *config, const tally_setting *settings, size_t count,
                                tally_error *error);

/* False only if merging these would replace no key. It is true of any large update with new keys.
 */
bool tally_config_may_lose_keys(const tally_config *config, const tally_setting *settings,
                                size_t count);

/* NULL if there is none. */
const tally_setting *tally_config_find(const tally_config *config, const char *key);

/* Whether two settings have the same kind and value. A NaN equals a NaN, and 1 is not 1.0. */
bool tally_setting_equal(const tally_setting *a, const tally_setting *b);

static inline bool tally_setting_has_text(const tally_setting *setting) {
    return setting->kind == TALLY_SETTING_TEXT || setting->kind == TALLY_SETTING_JSON;
}

#endif
