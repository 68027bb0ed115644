#include "base/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/progress.h"
#include "base/unicode.h"

/* Allocates nothing, since it also reports that memory ran out. */
static void print_message(const char *format, va_list arguments) {
    char message[8192];
    vsnprintf(message, sizeof message, format, arguments);
    progress_clear();
    fflush(stdout);
    fputs("steptally: ", stderr);
    for (const char *at = message; *at;)
        fputs(next_glyph(&at).bytes, stderr);
    fputc('\n', stderr);
}

void notify(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(EXIT_TROUBLE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

char *duplicate(const char *string) {
    size_t size = strlen(string) + 1;
    return memcpy(allocate(size, 1), string, size);
}

void *enlarge(void *items, size_t *capacity, size_t count, size_t size) {
    size_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
    size_t bytes;
    char *memory = __builtin_mul_overflow(wanted, size, &bytes) ? NULL : realloc(items, bytes);
    if (!memory)
        fail("out of memory");
    memset(memory + *capacity * size, 0, bytes - *capacity * size);
    *capacity = wanted;
    return memory;
}
