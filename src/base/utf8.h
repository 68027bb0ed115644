/* Checking and writing UTF-8. */
#ifndef TALLY_BASE_UTF8_H
#define TALLY_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character at `text`, or 0 if it is not valid. `length` is at least 1. */
size_t tally_utf8_decode(const char *text, size_t length, uint32_t *code_point);

enum { TALLY_UTF8_MAX = 4 };

/* Returns how many bytes it wrote. A surrogate, or a number beyond Unicode, becomes U+FFFD. */
size_t tally_utf8_encode(uint32_t code_point, char bytes[TALLY_UTF8_MAX]);

/* Valid UTF-8 with no NUL in it. */
bool tally_utf8_is_valid(const char *text, size_t length);

/* Whether a terminal, or a reader of lines, might act on the character. True of a negative one. */
static inline bool tally_is_control(int32_t character) {
    return character < 0x20 || (character >= 0x7F && character <= 0x9F) ||
           (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069) || character == 0xFFFE ||
           character == 0xFFFF;
}

/* Turns control characters and invalid bytes into "?", since messages quote users' text and end up
 * on terminals. */
void tally_utf8_make_printable(char *text);

#endif
