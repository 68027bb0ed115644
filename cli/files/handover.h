/* Handing a command over to the Python package that is installed beside the program. */
#ifndef CLI_FILES_HANDOVER_H
#define CLI_FILES_HANDOVER_H

#include "text/text.h"

/* Becomes the process that calls the `job` of python/steptally/_handover.py with `words`. Without
 * the package it ends the program, saying that `purpose`, such as "serve", needs it. */
_Noreturn void hand_over(const char *purpose, const char *job, const strings *words);

#endif
