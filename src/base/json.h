/* Text, numbers and settings as strict JSON. When memory is short, `out` fails. */
#ifndef TALLY_BASE_JSON_H
#define TALLY_BASE_JSON_H

#include "base/buffer.h"

/* With its quotes. Whatever a terminal or a reader of lines might act on is escaped, and a byte
 * that is not UTF-8 becomes U+FFFD. */
void tally_json_put_string(tally_buffer *out, const char *text);
/* The same for one that may hold NULs, and then without the quotes. */
void tally_json_put_text(tally_buffer *out, const char *text, size_t length);
void tally_json_put_characters(tally_buffer *out, const char *text, size_t length);

/* A number, or one of the strings "NaN", "Infinity" and "-Infinity". */
void tally_json_put_value(tally_buffer *out, tally_value value);

/* The value of a setting, without its key. */
void tally_json_put_setting(tally_buffer *out, const tally_setting *setting);

#endif
