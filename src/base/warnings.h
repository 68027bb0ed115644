/* Warnings, which any thread may raise and the training thread hands to the user. */
#ifndef TALLY_BASE_WARNINGS_H
#define TALLY_BASE_WARNINGS_H

#include "base/error.h"

/* Counted by reference, because a thread that hangs in a write outlives its run. */
typedef struct tally_warnings tally_warnings;

typedef void (*tally_warning_hook)(void *context, const char *message);

/* NULL if memory is short. */
tally_warnings *tally_warnings_new(void);
tally_warnings *tally_warnings_retain(tally_warnings *warnings);
void tally_warnings_release(tally_warnings *warnings);

/* Queues a warning. When memory is short, it goes to standard error at once. */
void tally_warn(tally_warnings *warnings, const char *format, ...) TALLY_PRINTF(2);

/* Empties the queue into `hook`, oldest first, or to standard error if that is NULL. */
void tally_warnings_deliver(tally_warnings *warnings, tally_warning_hook hook, void *context);

#endif
