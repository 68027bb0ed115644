#include "view/text/json.h"

#include <math.h>

#include "base/utf8.h"
#include "formats/json_writer.h"

tally_buffer *tally_json_item(tally_json *document, const char *key) {
    if (document->needs_comma)
        tally_put_u8(&document->text, ',');
    document->needs_comma = true;
    if (key) {
        tally_json_put_string(&document->text, key);
        tally_put_u8(&document->text, ':');
    }
    return &document->text;
}

void tally_json_open(tally_json *document, const char *key, char bracket) {
    tally_put_u8(tally_json_item(document, key), (uint8_t)bracket);
    document->needs_comma = false;
}

void tally_json_close(tally_json *document, char bracket) {
    tally_put_u8(&document->text, (uint8_t)bracket);
    document->needs_comma = true;
}

void tally_json_literal(tally_json *document, const char *key, const char *literal) {
    tally_put_text(tally_json_item(document, key), literal ? literal : "null");
}

void tally_json_string(tally_json *document, const char *key, const char *string) {
    if (string)
        tally_json_put_string(tally_json_item(document, key), string);
    else
        tally_json_literal(document, key, NULL);
}

void tally_json_value(tally_json *document, const char *key, tally_value value) {
    tally_json_put_value(tally_json_item(document, key), value);
}

void tally_json_text(tally_json *document, const char *key, tally_string text) {
    if (text.bytes)
        tally_json_put_text(tally_json_item(document, key), text.bytes, text.length);
    else
        tally_json_literal(document, key, NULL);
}

void tally_json_int(tally_json *document, const char *key, int64_t number) {
    tally_json_value(document, key, tally_int(number));
}

void tally_json_optional(tally_json *document, const char *key, bool known, tally_value value) {
    if (known)
        tally_json_value(document, key, value);
    else
        tally_json_literal(document, key, NULL);
}

void tally_json_time(tally_json *document, const char *key, double wall_time) {
    tally_json_optional(document, key, wall_time > 0 && isfinite(wall_time),
                        tally_float(wall_time));
}

void tally_json_bool(tally_json *document, const char *key, bool truth) {
    tally_json_literal(document, key, truth ? "true" : "false");
}

void tally_json_add_histogram(tally_json *document, const tally_histogram *histogram,
                              bool in_full) {
    tally_json_put_histogram_members(tally_json_item(document, NULL), histogram, in_full);
}

void tally_json_add_table(tally_json *document, const tally_media_table *table, bool in_full) {
    tally_json_put_columns(tally_json_item(document, "columns"), table);
    if (in_full)
        tally_json_put_cells(tally_json_item(document, "rows"), table, true);
}

static bool is_plain(char byte) { return byte >= ' ' && byte <= '~' && byte != '<'; }

void tally_json_finish(tally_json *document, tally_buffer *out) {
    const char *at = tally_buffer_text(&document->text);
    out->failed |= !at;
    while (at && *at) {
        size_t width = 0;
        while (is_plain(at[width]))
            width++;
        uint32_t character = ' ';
        if (!width)
            width = tally_utf8_decode(at, TALLY_UTF8_MAX, &character);
        if (!width)
            tally_put_text(out, "\\ufffd");
        else if (!tally_is_control((int32_t)character) && character != '<')
            tally_put_bytes(out, at, width);
        else if (!strchr("\n\r\t", *at)) /* In JSON these stand only between tokens. */
            tally_put_format(out, "\\u%04x", character);
        at += width ? width : 1;
    }
    tally_buffer_free(&document->text);
}
