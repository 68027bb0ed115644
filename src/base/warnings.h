/* Warnings, which any thread may raise and the training thread hands to the user: when its call
 * ends, or during a long wait, which the user may then end. */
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

/* `hook` may deliver the warnings, and gives false if the user wants the wait to end. */
void tally_warnings_on_wait(tally_warnings *warnings, bool (*hook)(void *context), void *context);
/* For the training thread, between the slices of a long wait. True if there is no hook. */
bool tally_keep_waiting(tally_warnings *warnings);

#endif
