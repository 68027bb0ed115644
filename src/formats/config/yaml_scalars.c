#include "formats/config/yaml_scalars.h"

#include <errno.h>

#include "base/base64.h"
#include "base/json.h"
#include "base/number.h"

#define DIGITS "0123456789"

static const char *meaning_of_word(const char *text) {
    static const struct {
        const char *json;
        const char *spellings[10];
    } words[] = {
        {"null", {"", "~", "null", "Null", "NULL"}},
        {"true", {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"}},
        {"false", {"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"}},
        {"NaN", {".nan", ".NaN", ".NAN"}},
        {"Infinity", {".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"}},
        {"-Infinity", {"-.inf", "-.Inf", "-.INF"}},
    };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        for (const char *const *spelling = words[i].spellings; *spelling; spelling++)
            if (strcmp(text, *spelling) == 0)
                return words[i].json;
    return NULL;
}

static const char *after_sign(const char *text) { return text + (*text == '-' || *text == '+'); }

static bool is_decimal(const char *text) {
    const char *at = after_sign(text);
    size_t digits = strspn(at, DIGITS);
    at += digits;
    if (*at == '.') {
        size_t fraction = strspn(++at, DIGITS);
        at += fraction;
        digits += fraction;
    }
    if ((*at == 'e' || *at == 'E') && strspn(after_sign(at + 1), DIGITS))
        at = after_sign(at + 1) + strspn(after_sign(at + 1), DIGITS);
    return digits && !*at;
}

/* `text` has no underscores. An int that starts with 0 is in another base, or is no number. */
static bool put_number(tally_buffer *out, const char *text) {
    const char *digits = after_sign(text);
    if (*digits != '0' || !digits[1] || (strpbrk(digits, ".eE") && digits[1] != 'x')) {
        if (is_decimal(text))
            tally_put_text(out, text + (*text == '+'));
        return is_decimal(text);
    }
    int base = digits[1] == 'x' ? 16 : digits[1] == 'b' ? 2 : 8;
    digits += base == 8 ? 1 : 2;
    const char *allowed = base == 16 ? DIGITS "abcdefABCDEF" : base == 2 ? "01" : "01234567";
    errno = 0;
    long long size = strtoll(digits, NULL, base);
    if (!*digits || digits[strspn(digits, allowed)] || errno)
        return false;
    tally_put_value_text(out, tally_int(*text == '-' ? -size : size));
    return true;
}

void tally_yaml_put_plain(tally_buffer *out, const char *text) {
    const char *word = meaning_of_word(text);
    if (word) {
        tally_put_text(out, word);
        return;
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer bare = {0};
    bool may_be_number = strspn(after_sign(text), DIGITS ".");
    for (const char *at = text; may_be_number && *at; at++)
        tally_put_bytes(&bare, at, *at != '_');
    const char *number = tally_buffer_text(&bare);
    out->failed |= !number;
    if (!number || !put_number(out, number))
        tally_json_put_string(out, text);
}

bool tally_yaml_put_numpy(tally_buffer *out, const char *type, const char *base64) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer bytes = {0};
    bool is_sound = tally_get_base64(base64, &bytes);
    out->failed |= bytes.failed;
    if (!is_sound || strlen(type) != 2 || bytes.length != (size_t)(type[1] - '0'))
        return false;
    tally_cursor cursor = tally_cursor_of(&bytes);
    if (strcmp(type, "f8") == 0 || strcmp(type, "f4") == 0)
        tally_put_value_text(out, tally_float(bytes.length == 8 ? tally_get_f64(&cursor)
                                                                : (double)tally_get_f32(&cursor)));
    else if (strcmp(type, "i8") == 0 || strcmp(type, "i4") == 0)
        tally_put_value_text(out, tally_int(bytes.length == 8 ? (int64_t)tally_get_u64(&cursor)
                                                              : (int32_t)tally_get_u32(&cursor)));
    else if (strcmp(type, "b1") == 0)
        tally_put_text(out, tally_get_u8(&cursor) ? "true" : "false");
    else
        return false;
    return true;
}
