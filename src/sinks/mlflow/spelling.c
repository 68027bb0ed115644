#include "sinks/mlflow/spelling.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fnv.h"
#include "base/utf8.h"

enum { FILE_NAME_BYTES = 255, SUFFIX_LENGTH = 9 };

/* MLflow takes what the server's Python calls a letter or a digit, which grows with each release of
 * Unicode. These have been so for decades. Adding to them would change the keys of existing runs.
 */
static const uint16_t allowed[][2] = {
    {' ', ' '},       {'-', ':'},       {'A', 'Z'},       {'_', '_'},       {'a', 'z'},
    {0x00AA, 0x00AA}, {0x00B2, 0x00B3}, {0x00B5, 0x00B5}, {0x00B9, 0x00BA}, {0x00BC, 0x00BE},
    {0x00C0, 0x00D6}, {0x00D8, 0x00F6}, {0x00F8, 0x02C1}, {0x1E00, 0x1EFF}, /* Latin */
    {0x0386, 0x0386}, {0x0388, 0x038A}, {0x038C, 0x038C}, {0x038E, 0x03A1}, /* Greek */
    {0x03A3, 0x03F5}, {0x0400, 0x0481}, {0x048A, 0x0523},                   /* and Cyrillic */
    {0x0531, 0x0556}, {0x0561, 0x0587}, {0x10D0, 0x10FA},                   /* Armenian, Georgian */
    {0x05D0, 0x05EA}, {0x0620, 0x064A}, {0x0660, 0x0669}, {0x0671, 0x06D3}, /* Hebrew, Arabic */
    {0x0904, 0x0939}, {0x0E01, 0x0E30},                                     /* Devanagari, Thai */
    {0x2074, 0x2079}, {0x2080, 0x2089}, {0x2113, 0x2113},                   /* As in formulas */
    {0x3005, 0x3007}, {0x3041, 0x3096}, {0x30A1, 0x30FA}, {0x30FC, 0x30FF}, /* Kana */
    {0x3400, 0x4DB5}, {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3},                   /* Han, Hangul */
};

/* The bytes of the character at `text`, of which there is at least one. */
static size_t next_character(const char *text, bool *is_allowed) {
    uint32_t point = 0;
    size_t width = tally_utf8_decode(text, strnlen(text, 4), &point);
    *is_allowed = false;
    for (size_t i = 0; width && !*is_allowed && i < sizeof allowed / sizeof *allowed; i++)
        *is_allowed = point >= allowed[i][0] && point <= allowed[i][1];
    return width ? width : 1;
}

/* A key is also a path: none of its levels may be empty, "." or "..", or too long for a file. */
static bool is_plain_path(const char *key, size_t reserve) {
    if (strncmp(key, "..", 2) == 0)
        return false;
    for (const char *level = key;; level++) {
        size_t length = strcspn(level, "/");
        if ((length <= 2 && strspn(level, ".") == length) || length + reserve > FILE_NAME_BYTES)
            return false;
        level += length;
        if (!*level)
            return true;
    }
}

bool tally_mlflow_is_legal(const char *key, size_t reserve) {
    size_t characters = reserve;
    bool is_allowed = true;
    for (const char *at = key; *at && is_allowed; characters++)
        at += next_character(at, &is_allowed);
    return is_allowed && characters <= TALLY_MLFLOW_KEY_CHARACTERS && is_plain_path(key, reserve);
}

/* The mix makes the high half depend on the last bytes too. */
uint64_t tally_mlflow_digest(const char *name) {
    uint64_t hash = tally_fnv1a(name);
    return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
}

void tally_mlflow_respell(const char *name, uint32_t suffix, bool flat, size_t reserve,
                          char key[TALLY_MLFLOW_KEY_SIZE]) {
    size_t length = 0, room = TALLY_MLFLOW_KEY_CHARACTERS - reserve - SUFFIX_LENGTH;
    for (const char *at = name; *at;) {
        bool keep = false, starts_level = !length || key[length - 1] == '/';
        size_t width = next_character(at, &keep);
        if ((*at == '/' && (flat || starts_level)) || (*at == '.' && starts_level))
            keep = false;
        size_t written = keep ? width : 1;
        if (length + written > room)
            break;
        memcpy(key + length, keep ? at : "_", written);
        length += written;
        at += width;
    }
    snprintf(key + length, SUFFIX_LENGTH + 1, "-%08" PRIx32, suffix);
}
