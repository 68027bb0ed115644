/* Making strings, and a list of them. */
#ifndef CLI_TEXT_TEXT_H
#define CLI_TEXT_TEXT_H

#include <stdarg.h>

#include "base/buffer.h"
#include "messages/failure.h"
#include "view/runs/choice.h"

/* The buffer's own memory as a string. The program ends if the buffer ran out of memory. */
char *text_of(tally_buffer *buffer);
/* Adds `string` with controls spelled out and &, <, > and quotes as entities: for HTML and SVG. */
void put_markup(tally_buffer *target, const char *string);

/* The number that is all of `text`, else NaN. Takes NULL. */
double number_in(const char *text);

/* New strings, which the caller frees. */
char *formatted(const char *format, ...) TALLY_PRINTF(1);
char *formatted_list(const char *format, va_list arguments);

/* It owns its strings. All zeros is empty. */
typedef struct strings {
    char **items;
    size_t count;
    size_t capacity;
} strings;

void strings_add(strings *list, const char *string);
/* Sorts the list by tally_compare_names, and leaves each string in it once. */
void strings_sort(strings *list);
/* For a list that will be sorted in the end, before `count` more are added. It sorts a list that is
 * full, so that repeats neither pile up nor cost a sort each time. */
void strings_make_room(strings *list, size_t count);
/* Makes room in that way, and adds them. */
void strings_add_names(strings *all, const tally_names *names);
/* In a sorted list. */
bool strings_contain(const strings *list, const char *string);
void strings_free(strings *list);

#endif
