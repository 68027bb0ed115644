#include "messages/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"
#include "messages/glyphs.h"
#include "messages/progress.h"

/* Allocates nothing, since it also reports that memory ran out. */
void notify(const char *format, ...) {
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    progress_clear();
    fflush(stdout);
    fputs("steptally: ", stderr);
    put_glyphs(message, stderr);
    fputc('\n', stderr);
}

void *allocated(void *memory) {
    if (!memory)
        fail("out of memory");
    return memory;
}

void *enlarge(void *items, size_t *capacity, size_t count, size_t size) {
    size_t had = *capacity;
    char *grown = allocated(tally_array_grow((void *)&items, capacity, count, size) ? items : NULL);
    memset(grown + had * size, 0, (*capacity - had) * size);
    return grown;
}
