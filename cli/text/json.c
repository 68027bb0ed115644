#include "text/json.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "messages/glyphs.h"
#include "messages/progress.h"

tally_buffer *json_item(json *document, const char *key) {
    if (document->needs_comma)
        tally_put_u8(&document->text, ',');
    document->needs_comma = true;
    if (key) {
        tally_json_put_string(&document->text, key);
        tally_put_u8(&document->text, ':');
    }
    return &document->text;
}

void json_open(json *document, const char *key, char bracket) {
    tally_put_u8(json_item(document, key), (uint8_t)bracket);
    document->needs_comma = false;
}

void json_close(json *document, char bracket) {
    tally_put_u8(&document->text, (uint8_t)bracket);
    document->needs_comma = true;
}

void json_literal(json *document, const char *key, const char *literal) {
    tally_put_text(json_item(document, key), literal ? literal : "null");
}

void json_string(json *document, const char *key, const char *string) {
    if (string)
        tally_json_put_string(json_item(document, key), string);
    else
        json_literal(document, key, NULL);
}

void json_value(json *document, const char *key, tally_value value) {
    tally_json_put_value(json_item(document, key), value);
}

void json_int(json *document, const char *key, int64_t number) {
    json_value(document, key, tally_int(number));
}

void json_optional(json *document, const char *key, bool known, tally_value value) {
    if (known)
        json_value(document, key, value);
    else
        json_literal(document, key, NULL);
}

void json_time(json *document, const char *key, double wall_time) {
    json_optional(document, key, wall_time > 0 && isfinite(wall_time), tally_float(wall_time));
}

char *json_finish(json *document) {
    tally_buffer inert = {0};
    tally_buffer_reserve(&inert, document->text.length + 1);
    for (const char *at = text_of(&document->text); *at;) {
        const char *start = at;
        int32_t character = next_character(&at);
        if (character == '\n' || character == '\r' || character == '\t')
            continue; /* In JSON these stand only between tokens. */
        if (character == NOT_A_CHARACTER)
            tally_put_text(&inert, "\\ufffd");
        else if (is_control(character) || character == '<')
            tally_put_format(&inert, "\\u%04x", (unsigned)character);
        else
            tally_put_bytes(&inert, start, (size_t)(at - start));
    }
    tally_buffer_free(&document->text);
    return text_of(&inert);
}

void json_print(json *document) {
    char *line = json_finish(document);
    progress_clear();
    puts(line);
    free(line);
}
