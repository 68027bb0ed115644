#include "base/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void tally_put_base64(tally_buffer *out, const uint8_t *bytes, size_t count) {
    for (size_t at = 0; at < count; at += 3) {
        size_t left = count - at;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < left ? bytes[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            tally_put_u8(out, i <= left ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
}

bool tally_get_base64(const char *text, tally_buffer *out) {
    size_t length = strspn(text, digits);
    size_t padding = strspn(text + length, "=");
    if (text[length + padding] || padding > 2 || (length + padding) % 4)
        return false;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t at = 0; at < length; at++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[at]) - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            tally_put_u8(out, (uint8_t)(bits >> bit_count));
        }
    }
    return true;
}
