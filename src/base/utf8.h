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

/* Turns control characters and invalid bytes into "?", since messages quote users' text and end up
 * on terminals. */
void tally_utf8_make_printable(char *text);

#endif
