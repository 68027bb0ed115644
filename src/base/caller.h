/* The program that called the library: how it hears of warnings and of waits. */
#ifndef TALLY_BASE_CALLER_H
#define TALLY_BASE_CALLER_H

#include "base/warnings.h"

/* The hooks are those of tally_run_options, and each may be NULL. */
typedef struct tally_caller {
    tally_warnings *warnings;
    void *context;
    tally_warning_hook on_warning;
    void (*before_wait)(void *context);
    void (*after_wait)(void *context);
} tally_caller;

static inline void tally_before_wait(const tally_caller *caller) {
    if (caller->before_wait)
        caller->before_wait(caller->context);
}

static inline void tally_after_wait(const tally_caller *caller) {
    if (caller->after_wait)
        caller->after_wait(caller->context);
}

static inline void tally_deliver_warnings(const tally_caller *caller) {
    tally_warnings_deliver(caller->warnings, caller->on_warning, caller->context);
}

#endif
