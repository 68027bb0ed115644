#include "runlog/settings.h"

#include <stdlib.h>

typedef enum stored_kind {
    STORED_NULL = 0,
    STORED_FALSE = 1,
    STORED_TRUE = 2,
    STORED_INT = 3,
    STORED_FLOAT = 4,
    STORED_TEXT = 5,
    STORED_JSON = 6
} stored_kind;

void tally_put_settings(tally_buffer *buffer, const tally_setting *settings, size_t count) {
    tally_put_varint(buffer, count);
    for (size_t i = 0; i < count; i++) {
        const tally_setting *setting = &settings[i];
        tally_put_sized(buffer, setting->key, strlen(setting->key));
        if (setting->kind == TALLY_SETTING_NULL) {
            tally_put_u8(buffer, STORED_NULL);
        } else if (setting->kind == TALLY_SETTING_BOOL) {
            tally_put_u8(buffer, setting->number.as_int ? STORED_TRUE : STORED_FALSE);
        } else if (tally_setting_has_text(setting)) {
            tally_put_u8(buffer, setting->kind == TALLY_SETTING_TEXT ? STORED_TEXT : STORED_JSON);
            tally_put_sized(buffer, setting->text, strlen(setting->text));
        } else if (setting->number.kind == TALLY_INT) {
            tally_put_u8(buffer, STORED_INT);
            tally_put_signed(buffer, setting->number.as_int);
        } else {
            tally_put_u8(buffer, STORED_FLOAT);
            tally_put_f64(buffer, setting->number.as_float);
        }
    }
}

/* Copies text to `*spare`, with a NUL that takes the room of its length. */
static const char *get_text(tally_cursor *cursor, char **spare) {
    tally_cursor text = tally_get_sized(cursor);
    size_t length = tally_cursor_left(&text);
    if (text.failed || memchr(text.at, 0, length)) {
        tally_cursor_fail(cursor);
        return "";
    }
    char *copy = memcpy(*spare, text.at, length);
    copy[length] = 0;
    *spare += length + 1;
    return copy;
}

static tally_setting get_setting(tally_cursor *cursor, char **spare) {
    tally_setting setting = {get_text(cursor, spare), TALLY_SETTING_NULL, tally_int(0), NULL};
    uint8_t kind = tally_get_u8(cursor);
    if (kind == STORED_FALSE || kind == STORED_TRUE) {
        setting.kind = TALLY_SETTING_BOOL;
        setting.number = tally_int(kind == STORED_TRUE);
    } else if (kind == STORED_INT || kind == STORED_FLOAT) {
        setting.kind = TALLY_SETTING_NUMBER;
        setting.number = kind == STORED_INT ? tally_int(tally_get_signed(cursor))
                                            : tally_float(tally_get_f64(cursor));
    } else if (kind == STORED_TEXT || kind == STORED_JSON) {
        setting.kind = kind == STORED_TEXT ? TALLY_SETTING_TEXT : TALLY_SETTING_JSON;
        setting.text = get_text(cursor, spare);
    } else if (kind != STORED_NULL) {
        tally_cursor_fail(cursor);
    }
    return setting;
}

tally_status tally_get_settings(tally_cursor *cursor, tally_config *config) {
    uint64_t count = tally_get_varint(cursor);
    if (cursor->failed || count > tally_cursor_left(cursor) / 2)
        return TALLY_FORMAT;
    if (!count)
        return TALLY_OK;
    TALLY_FREED tally_setting *settings =
        malloc(count * sizeof *settings + tally_cursor_left(cursor));
    if (!settings)
        return TALLY_NO_MEMORY;
    char *spare = (char *)(settings + count);
    for (size_t i = 0; i < count; i++) {
        settings[i] = get_setting(cursor, &spare);
        if (cursor->failed || tally_config_check(&settings[i], 1, NULL) != TALLY_OK)
            return TALLY_FORMAT;
    }
    return tally_config_merge(config, settings, count, NULL);
}
