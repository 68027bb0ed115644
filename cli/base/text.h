/* A string that grows, and a list of strings. */
#ifndef CLI_BASE_TEXT_H
#define CLI_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>

#include "base/failure.h"

/* All zeros is empty. */
typedef struct text {
    char *data;
    size_t length;
    size_t capacity;
} text;

void text_add(text *target, const char *string);
void text_add_bytes(text *target, const char *bytes, size_t count);
void text_format(text *target, const char *format, ...) PRINTF_LIKE(2);
void text_format_list(text *target, const char *format, va_list arguments);
/* Adds `string` with controls spelled out and &, <, > and quotes as entities: for HTML and SVG. */
void text_add_markup(text *target, const char *string);
void text_clear(text *target);
void text_free(text *target);

static inline const char *text_string(const text *source) {
    return source->data ? source->data : "";
}

/* A new string, which the caller frees. */
char *formatted(const char *format, ...) PRINTF_LIKE(1);

/* It owns its strings. All zeros is empty. */
typedef struct strings {
    char **items;
    size_t count;
    size_t capacity;
} strings;

void strings_add(strings *list, const char *string);
/* Sorts the list by compare_names, and leaves each string in it once. */
void strings_sort(strings *list);
/* In a sorted list. */
bool strings_contain(const strings *list, const char *string);
void strings_free(strings *list);

/* The order in which names are listed: "run2" comes before "run10". */
int compare_names(const char *left, const char *right);

#endif
