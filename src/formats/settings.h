/* Another tool's settings, gathered for one merge into the config. */
#ifndef TALLY_FORMATS_SETTINGS_H
#define TALLY_FORMATS_SETTINGS_H

#include "base/buffer.h"
#include "base/config.h"

/* All zeros is none. */
typedef struct tally_setting_list {
    tally_setting *settings;
    size_t count;
    size_t capacity;
} tally_setting_list;

/* `value` gives the kind and the number. A key that is too long is cut. */
tally_status tally_list_setting(tally_setting_list *list, tally_cursor key, tally_setting value,
                                tally_cursor text, tally_error *error);
void tally_truncate_settings(tally_setting_list *list, size_t count);
/* Keeps, in order, those for which `rewrite` is true. It may shorten the key in place. */
void tally_filter_settings(tally_setting_list *list, bool (*rewrite)(char *key, const char *word),
                           const char *word);
void tally_setting_list_free(tally_setting_list *list);

#endif
