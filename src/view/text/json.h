/* Building a JSON document, item by item. */
#ifndef TALLY_VIEW_TEXT_JSON_H
#define TALLY_VIEW_TEXT_JSON_H

#include "base/buffer.h"

/* All zeros is an empty document. When memory is short, its text fails. */
typedef struct tally_json {
    tally_buffer text;
    bool needs_comma;
} tally_json;

/* Each adds a member `key` to the open object, or with a NULL key an item to the open array. */
void tally_json_open(tally_json *document, const char *key, char bracket);
void tally_json_close(tally_json *document, char bracket);
void tally_json_string(tally_json *document, const char *key,
                       const char *string); /* NULL is null. */
/* Likewise, for one that may hold NULs. */
void tally_json_text(tally_json *document, const char *key, tally_string text);
void tally_json_int(tally_json *document, const char *key, int64_t number);
void tally_json_bool(tally_json *document, const char *key, bool truth);
void tally_json_value(tally_json *document, const char *key, tally_value value);
void tally_json_optional(tally_json *document, const char *key, bool known, tally_value value);
void tally_json_time(tally_json *document, const char *key,
                     double wall_time); /* null if it is unknown. */
/* `literal` is JSON already, or NULL for null. */
void tally_json_literal(tally_json *document, const char *key, const char *literal);
/* The caller writes the value, to the buffer that this gives. */
tally_buffer *tally_json_item(tally_json *document, const char *key);

/* These add members to an open object: a histogram's fields, and with `in_full` its "edges" and
 * "counts"; a table's "columns", and with `in_full` its "rows". */
void tally_json_add_histogram(tally_json *document, const tally_histogram *histogram, bool in_full);
void tally_json_add_table(tally_json *document, const tally_media_table *table, bool in_full);

/* Frees the document, and adds it to `out` as one line, escaped so that it is also inert in a
 * terminal and in a page's <script>. */
void tally_json_finish(tally_json *document, tally_buffer *out);

#endif
