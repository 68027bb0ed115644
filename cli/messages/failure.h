/* Ending the program, and telling the user why. Messages go to standard error. */
#ifndef CLI_MESSAGES_FAILURE_H
#define CLI_MESSAGES_FAILURE_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

/* As diff and grep have it. */
enum { EXIT_CLEAN = 0, EXIT_FOUND = 1, EXIT_TROUBLE = 2 };

void notify(const char *format, ...) TALLY_PRINTF(1);
#define fail(...) (notify(__VA_ARGS__), exit(EXIT_TROUBLE))

static inline void require_ok(tally_status status, const tally_error *error) {
    if (status != TALLY_OK)
        fail("%s", error->message);
}

static inline void require_memory(bool had_enough) {
    if (!had_enough)
        fail("out of memory");
}

/* These end the program when memory runs out. New memory is zeroed. */
void *allocated(void *memory) __attribute__((returns_nonnull));
static inline void *allocate(size_t count, size_t size) {
    return allocated(calloc(count ? count : 1, size));
}
static inline char *duplicate(const char *string) { return allocated(strdup(string)); }
void *enlarge(void *items, size_t *capacity, size_t count, size_t size)
    __attribute__((returns_nonnull));

/* Makes the array `items`, which has room for `capacity`, hold at least `count`. */
#define RESERVE(items, capacity, count)                                                            \
    do {                                                                                           \
        if ((count) > (capacity))                                                                  \
            (items) = enlarge(items, &(capacity), count, sizeof(__typeof__(*(items))));            \
    } while (0)

#endif
