/* Ending the program, and telling the user why. Messages go to standard error. */
#ifndef CLI_BASE_FAILURE_H
#define CLI_BASE_FAILURE_H

#include <stddef.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

/* As diff and grep have it. */
enum { EXIT_CLEAN = 0, EXIT_FOUND = 1, EXIT_TROUBLE = 2 };

void notify(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

/* These end the program when memory runs out. New memory is zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
char *duplicate(const char *string) __attribute__((returns_nonnull));
void *enlarge(void *items, size_t *capacity, size_t count, size_t size)
    __attribute__((returns_nonnull));

/* Makes the array `items`, which has room for `capacity`, hold at least `count`. */
#define RESERVE(items, capacity, count)                                                            \
    do {                                                                                           \
        if ((count) > (capacity))                                                                  \
            (items) = enlarge(items, &(capacity), count, sizeof(__typeof__(*(items))));            \
    } while (0)

#endif
