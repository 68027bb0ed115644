#include "text/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "messages/glyphs.h"

char *text_of(tally_buffer *buffer) { return allocated((char *)tally_buffer_text(buffer)); }

void put_markup(tally_buffer *target, const char *string) {
    while (*string) {
        if (strchr("&<>\"'", *string))
            tally_put_format(target, "&#%d;", *string++);
        else
            tally_put_text(target, next_glyph(&string).bytes);
    }
}

char *formatted_list(const char *format, va_list arguments) {
    char *string;
    return allocated(vasprintf(&string, format, arguments) < 0 ? NULL : string);
}

double number_in(const char *text) {
    char *end = NULL;
    double number = text && *text ? strtod(text, &end) : NAN;
    return end && *end ? NAN : number;
}

char *formatted(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *string = formatted_list(format, arguments);
    va_end(arguments);
    return string;
}

void strings_add(strings *list, const char *string) {
    RESERVE(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = duplicate(string);
}

void strings_sort(strings *list) {
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, tally_by_name);
    size_t kept = 1;
    for (size_t index = 1; index < list->count; index++) {
        if (strcmp(list->items[kept - 1], list->items[index]) == 0)
            free(list->items[index]);
        else
            list->items[kept++] = list->items[index];
    }
    list->count = kept;
}

void strings_make_room(strings *list, size_t count) {
    if (list->count + count <= list->capacity)
        return;
    strings_sort(list);
    RESERVE(list->items, list->capacity, 2 * list->count + count);
}

void strings_add_names(strings *all, const tally_names *names) {
    strings_make_room(all, names->count);
    for (size_t index = 0; index < names->count; index++)
        strings_add(all, names->texts[index]);
}

bool strings_contain(const strings *list, const char *string) {
    return list->count &&
           bsearch(&string, list->items, list->count, sizeof *list->items, tally_by_name);
}

void strings_free(strings *list) {
    for (size_t index = 0; index < list->count; index++)
        free(list->items[index]);
    free(list->items);
    *list = (strings){0};
}
