#include "base/json.h"

#include <math.h>

#include "base/number.h"
#include "base/utf8.h"

void tally_json_put_characters(tally_buffer *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t point = 0;
        size_t width = tally_utf8_decode(text + at, length - at, &point);
        if (!width)
            tally_put_text(out, "\\ufffd");
        else if (point == '"' || point == '\\')
            tally_put_text(out, point == '"' ? "\\\"" : "\\\\");
        else if (point == '\n' || point == '\t')
            tally_put_text(out, point == '\n' ? "\\n" : "\\t");
        else if (point < 0x20 || (point >= 0x7F && point < 0xA0) || (point | 1) == 0x2029)
            tally_put_format(out, "\\u%04x", point);
        else
            tally_put_bytes(out, text + at, width);
        at += width ? width : 1;
    }
}

void tally_json_put_text(tally_buffer *out, const char *text, size_t length) {
    tally_put_u8(out, '"');
    tally_json_put_characters(out, text, length);
    tally_put_u8(out, '"');
}

void tally_json_put_string(tally_buffer *out, const char *text) {
    tally_json_put_text(out, text, strlen(text));
}

void tally_json_put_value(tally_buffer *out, tally_value value) {
    if (value.kind == TALLY_INT || isfinite(value.as_float))
        tally_put_value_text(out, value);
    else if (isnan(value.as_float))
        tally_put_text(out, "\"NaN\"");
    else
        tally_put_text(out, value.as_float > 0 ? "\"Infinity\"" : "\"-Infinity\"");
}

void tally_json_put_setting(tally_buffer *out, const tally_setting *setting) {
    switch (setting->kind) {
    case TALLY_SETTING_BOOL:
        tally_put_text(out, setting->number.as_int ? "true" : "false");
        break;
    case TALLY_SETTING_NUMBER:
        tally_json_put_value(out, setting->number);
        break;
    case TALLY_SETTING_TEXT:
        tally_json_put_string(out, setting->text);
        break;
    case TALLY_SETTING_JSON:
        tally_put_text(out, setting->text);
        break;
    default:
        tally_put_text(out, "null");
    }
}
