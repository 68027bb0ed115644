/* The word for a run's state, which is the same in Python and in the program. */
#ifndef TALLY_BASE_RUN_STATE_H
#define TALLY_BASE_RUN_STATE_H

#include "steptally/read.h"

/* NULL for an unknown state. */
static inline const char *tally_run_state_name(tally_run_state state) {
    static const char *const names[] = {NULL, "running", "finished", "failed", "exited", "killed"};
    return names[state];
}

#endif
