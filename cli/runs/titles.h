/* How a run's status and format are shown. */
#ifndef CLI_RUNS_TITLES_H
#define CLI_RUNS_TITLES_H

#include "base/run_state.h"
#include "terminal/terminal.h"

style state_style(tally_run_state state);
const char *format_title(const char *format);

#endif
