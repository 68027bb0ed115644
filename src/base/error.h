/* Filling the caller's error. Reporting never allocates. */
#ifndef TALLY_BASE_ERROR_H
#define TALLY_BASE_ERROR_H

#include <stdlib.h>

#include "steptally/types.h"

#define TALLY_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the calling function unless `call` gives TALLY_OK. */
#define TALLY_TRY(call)                                                                            \
    do {                                                                                           \
        tally_status tried_ = (call);                                                              \
        if (tried_ != TALLY_OK)                                                                    \
            return tried_;                                                                         \
    } while (0)

/* Before a local variable: `release` gets its address however the block is left, so that TALLY_TRY
 * leaks nothing. TALLY_FREED is for a pointer that needs only free(); the static analyser takes it
 * for a leak if the same file called malloc. */
#define TALLY_SCOPED(release) __attribute__((cleanup(release)))
#define TALLY_FREED TALLY_SCOPED(tally_free_pointer_at)
static inline void tally_free_pointer_at(void *address) { free(*(void **)address); }

/* With an `errno_value` other than 0, ": " and its description follow the message. */
void tally_set_error(tally_error *error, tally_status status, int errno_value, const char *format,
                     ...) TALLY_PRINTF(4) __attribute__((cold));

/* Each fills `error` and yields the status. Macros, so that analysers see which status that is. */
#define tally_fail(error, status, ...) (tally_set_error(error, status, 0, __VA_ARGS__), (status))
#define tally_fail_errno(error, errno_value, ...)                                                  \
    (tally_set_error(error, TALLY_IO, errno_value, __VA_ARGS__), TALLY_IO)
#define tally_fail_memory(error) tally_fail(error, TALLY_NO_MEMORY, "out of memory")

#endif
