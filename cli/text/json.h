/* Building a JSON document, item by item. */
#ifndef CLI_TEXT_JSON_H
#define CLI_TEXT_JSON_H

#include "text/text.h"

/* All zeros is an empty document. */
typedef struct json {
    tally_buffer text;
    bool needs_comma;
} json;

/* Each adds a member `key` to the open object, or with a NULL key an item to the open array. */
void json_open(json *document, const char *key, char bracket);
void json_close(json *document, char bracket);
void json_string(json *document, const char *key, const char *string); /* NULL is null. */
void json_int(json *document, const char *key, int64_t number);
void json_value(json *document, const char *key, tally_value value);
void json_optional(json *document, const char *key, bool known, tally_value value);
void json_time(json *document, const char *key, double wall_time); /* null if it is unknown. */
/* `literal` is JSON already, or NULL for null. */
void json_literal(json *document, const char *key, const char *literal);
/* The caller writes the value, to the buffer that this gives. */
tally_buffer *json_item(json *document, const char *key);

/* Frees the document, and gives it as a new string of one line, escaped so that it is also inert in
 * a terminal and in a page's <script>. */
char *json_finish(json *document);
/* Finishes it as a line of standard output. */
void json_print(json *document);

#endif
