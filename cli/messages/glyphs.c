#include "messages/glyphs.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "base/utf8.h"

int32_t next_character(const char **at) {
    uint32_t character; /* The string's NUL ends a character that is cut short. */
    size_t width = tally_utf8_decode(*at, TALLY_UTF8_MAX, &character);
    *at += width ? width : 1;
    return width ? (int32_t)character : NOT_A_CHARACTER;
}

/* The output is UTF-8 whatever the user's locale, which on a cluster is often unset. */
static int character_width(int32_t character) {
    static bool locale_is_set;
    if (character < 0x7F)
        return 1;
    if (!locale_is_set && !setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    locale_is_set = true;
    int width = wcwidth((wchar_t)character);
    return width < 0 ? 1 : width;
}

glyph next_glyph(const char **at) {
    const char *start = *at;
    int32_t character = next_character(at);
    glyph shown = {{0}, 0};
    if (!tally_is_control(character)) {
        memcpy(shown.bytes, start, (size_t)(*at - start));
        shown.width = character_width(character);
    } else if (character == '\n' || character == '\t') {
        shown.width = snprintf(shown.bytes, sizeof shown.bytes, character == '\n' ? "\\n" : "\\t");
    } else if (character < 0x80) {
        shown.width = snprintf(shown.bytes, sizeof shown.bytes, "\\x%02x", (unsigned char)*start);
    } else {
        shown.width = snprintf(shown.bytes, sizeof shown.bytes, "\\u%04x", (unsigned)character);
    }
    return shown;
}

int put_glyphs(const char *string, FILE *stream) {
    int width = 0;
    while (*string) {
        glyph shown = next_glyph(&string);
        if (stream)
            fputs(shown.bytes, stream);
        width += shown.width;
    }
    return width;
}
