/* Writing strict JSON. Text is escaped so that it is also inert in a terminal and in a page's
 * <script>, and a number that is not finite is a string, as in the JSONL sink. */
#ifndef CLI_BASE_JSON_H
#define CLI_BASE_JSON_H

#include "base/text.h"
#include "steptally/types.h"

/* All zeros is an empty document. */
typedef struct json {
    text text;
    bool needs_comma;
} json;

/* Each adds a member `key` to the open object, or with a NULL key an item to the open array. */
void json_open(json *document, const char *key, char bracket);
void json_close(json *document, char bracket);
void json_string(json *document, const char *key, const char *string); /* NULL is null. */
void json_int(json *document, const char *key, int64_t number);
void json_optional_int(json *document, const char *key, bool known, int64_t number);
void json_value(json *document, const char *key, tally_value value);
void json_time(json *document, const char *key, double wall_time); /* null if it is unknown. */
void json_bool(json *document, const char *key, bool truth);
/* `literal` is JSON already. */
void json_literal(json *document, const char *key, const char *literal);

/* Prints the document as a line of standard output, and frees it. */
void json_print(json *document);

#endif
