#include "base/json.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/unicode.h"

static void add_character(text *target, const char **at) {
    const char *start = *at;
    int32_t character = next_character(at);
    if (character == NOT_A_CHARACTER)
        text_add(target, "\\ufffd");
    else if (is_control(character) || character == '<')
        text_format(target, "\\u%04x", (unsigned)character);
    else
        text_add_bytes(target, start, (size_t)(*at - start));
}

static void add_quoted(text *target, const char *string) {
    text_add(target, "\"");
    while (*string) {
        if (*string == '"' || *string == '\\')
            text_add(target, "\\");
        add_character(target, &string);
    }
    text_add(target, "\"");
}

static void begin_item(json *document, const char *key) {
    if (document->needs_comma)
        text_add(&document->text, ",");
    document->needs_comma = true;
    if (key) {
        add_quoted(&document->text, key);
        text_add(&document->text, ":");
    }
}

void json_open(json *document, const char *key, char bracket) {
    begin_item(document, key);
    text_add_bytes(&document->text, &bracket, 1);
    document->needs_comma = false;
}

void json_close(json *document, char bracket) {
    text_add_bytes(&document->text, &bracket, 1);
    document->needs_comma = true;
}

void json_literal(json *document, const char *key, const char *literal) {
    begin_item(document, key);
    while (*literal) {
        /* In JSON these stand only between tokens. */
        if (*literal == '\n' || *literal == '\r' || *literal == '\t')
            literal++;
        else
            add_character(&document->text, &literal);
    }
}

void json_string(json *document, const char *key, const char *string) {
    begin_item(document, key);
    if (string)
        add_quoted(&document->text, string);
    else
        text_add(&document->text, "null");
}

void json_value(json *document, const char *key, tally_value value) {
    double number = tally_to_double(value);
    if (isfinite(number))
        json_literal(document, key, exact(value).text);
    else
        json_string(document, key, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

void json_int(json *document, const char *key, int64_t number) {
    json_value(document, key, tally_int(number));
}

void json_optional_int(json *document, const char *key, bool known, int64_t number) {
    json_literal(document, key, known ? exact(tally_int(number)).text : "null");
}

void json_time(json *document, const char *key, double wall_time) {
    if (wall_time > 0 && isfinite(wall_time))
        json_value(document, key, tally_float(wall_time));
    else
        json_string(document, key, NULL);
}

void json_bool(json *document, const char *key, bool truth) {
    json_literal(document, key, truth ? "true" : "false");
}

void json_print(json *document) {
    progress_clear();
    puts(text_string(&document->text));
    text_free(&document->text);
    document->needs_comma = false;
}
