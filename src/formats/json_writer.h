/* Writing strict JSON. When memory is short, `out` fails. */
#ifndef TALLY_FORMATS_JSON_WRITER_H
#define TALLY_FORMATS_JSON_WRITER_H

#include "formats/labels.h"

/* With its quotes. Whatever a terminal or a reader of lines might act on is escaped, and a byte
 * that is not UTF-8 becomes U+FFFD. */
void tally_json_put_string(tally_buffer *out, const char *text);

/* A number, or one of the strings "NaN", "Infinity" and "-Infinity". */
void tally_json_put_value(tally_buffer *out, tally_value value);

/* The value of a setting, without its key. */
void tally_json_put_setting(tally_buffer *out, const tally_setting *setting);

/* A line of JSONL: a flat object of step, epoch, wall_time and the row's series. */
void tally_json_put_row(tally_buffer *out, tally_labels *labels, const tally_row *row);

/* A config as one object, nested as its keys say. */
void tally_json_put_config(tally_buffer *out, const tally_setting *settings, size_t count);

#endif
