#include "base/utf8.h"

#include <string.h>

size_t tally_utf8_decode(const char *text, size_t length, uint32_t *code_point) {
    static const uint32_t least_of_width[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    size_t width = 2 + (size_t)(bytes[0] >= 0xE0) + (size_t)(bytes[0] >= 0xF0);
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || width > length)
        return 0;
    uint32_t point = bytes[0] & (0x7FU >> width);
    for (size_t i = 1; i < width; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    if (point < least_of_width[width] || point > 0x10FFFF || surrogate)
        return 0;
    *code_point = point;
    return width;
}

size_t tally_utf8_encode(uint32_t code_point, char bytes[TALLY_UTF8_MAX]) {
    static const uint8_t lead_of_width[] = {0, 0, 0xC0, 0xE0, 0xF0};
    if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point <= 0xDFFF))
        code_point = 0xFFFD;
    size_t width = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = width - 1; i; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3F));
    bytes[0] = (char)(lead_of_width[width] | code_point);
    return width;
}

bool tally_utf8_is_valid(const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t point = 0;
        size_t width = tally_utf8_decode(text + at, length - at, &point);
        if (!width || !point)
            return false;
        at += width;
    }
    return true;
}

void tally_utf8_make_printable(char *text) {
    size_t length = strlen(text);
    for (size_t at = 0; at < length;) {
        uint32_t point = 0;
        size_t width = tally_utf8_decode(text + at, length - at, &point);
        width = width ? width : 1;
        if (point < 0x20 || (point >= 0x7F && point < 0xA0))
            memset(text + at, '?', width);
        at += width;
    }
}
