#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"

void text_add_bytes(text *target, const char *bytes, size_t count) {
    RESERVE(target->data, target->capacity, target->length + count + 1);
    memcpy(target->data + target->length, bytes, count);
    target->length += count;
    target->data[target->length] = '\0';
}

void text_add(text *target, const char *string) { text_add_bytes(target, string, strlen(string)); }

void text_format_list(text *target, const char *format, va_list arguments) {
    char *string;
    int length = vasprintf(&string, format, arguments);
    if (length < 0)
        fail("out of memory");
    text_add_bytes(target, string, (size_t)length);
    free(string);
}

void text_format(text *target, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_format_list(target, format, arguments);
    va_end(arguments);
}

void text_add_markup(text *target, const char *string) {
    while (*string) {
        if (strchr("&<>\"'", *string))
            text_format(target, "&#%d;", *string++);
        else
            text_add(target, next_glyph(&string).bytes);
    }
}

void text_clear(text *target) {
    target->length = 0;
    if (target->data)
        target->data[0] = '\0';
}

void text_free(text *target) {
    free(target->data);
    *target = (text){0};
}

char *formatted(const char *format, ...) {
    text result = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&result, format, arguments);
    va_end(arguments);
    return result.data;
}

void strings_add(strings *list, const char *string) {
    RESERVE(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = duplicate(string);
}

int compare_names(const char *left, const char *right) { return strverscmp(left, right); }

static int by_name(const void *left, const void *right) {
    return compare_names(*(char *const *)left, *(char *const *)right);
}

void strings_sort(strings *list) {
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, by_name);
    size_t kept = 1;
    for (size_t index = 1; index < list->count; index++) {
        if (strcmp(list->items[kept - 1], list->items[index]) == 0)
            free(list->items[index]);
        else
            list->items[kept++] = list->items[index];
    }
    list->count = kept;
}

bool strings_contain(const strings *list, const char *string) {
    return list->count && bsearch(&string, list->items, list->count, sizeof *list->items, by_name);
}

void strings_free(strings *list) {
    for (size_t index = 0; index < list->count; index++)
        free(list->items[index]);
    free(list->items);
    *list = (strings){0};
}
