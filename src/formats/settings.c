#include "formats/settings.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "formats/encoding.h"

/* The caller frees `*copy`, also after a failure. */
static tally_status copy_repaired(tally_cursor text, size_t limit, const char **copy,
                                  tally_error *error) {
    tally_buffer out = {0};
    tally_status status =
        tally_put_repaired(&out, (const char *)text.at, tally_cursor_left(&text), error);
    if (status == TALLY_OK && out.length > limit) {
        while ((out.data[limit] & 0xC0) == 0x80)
            limit--;
        out.data[limit] = 0;
    }
    *copy = (const char *)out.data;
    return status;
}

tally_status tally_list_setting(tally_setting_list *list, tally_cursor key, tally_setting value,
                                tally_cursor text, tally_error *error) {
    if (!TALLY_RESERVE(list->settings, list->capacity, list->count + 1))
        return tally_fail_memory(error);
    tally_setting *setting = &list->settings[list->count++];
    *setting = (tally_setting){.kind = value.kind, .number = value.number};
    TALLY_TRY(copy_repaired(key, TALLY_MAX_KEY_BYTES, &setting->key, error));
    return copy_repaired(text, TALLY_MAX_CONFIG_BYTES, &setting->text, error);
}

void tally_truncate_settings(tally_setting_list *list, size_t count) {
    for (; list->count > count; list->count--) {
        free((void *)list->settings[list->count - 1].key);
        free((void *)list->settings[list->count - 1].text);
    }
}

void tally_filter_settings(tally_setting_list *list, bool (*rewrite)(char *key, const char *word),
                           const char *word) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        tally_setting setting = list->settings[i];
        if (rewrite((char *)setting.key, word)) {
            list->settings[i] = list->settings[kept];
            list->settings[kept++] = setting;
        }
    }
    tally_truncate_settings(list, kept);
}

void tally_setting_list_free(tally_setting_list *list) {
    tally_truncate_settings(list, 0);
    free(list->settings);
}
