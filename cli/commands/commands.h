/* The program's commands, each in the file of its name.
 *
 * One command runs, once. What it needs until its end is static, and is left to the exit. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "arguments/arguments.h"

extern const command LS_COMMAND, SHOW_COMMAND, TAIL_COMMAND, PLOT_COMMAND, COMPARE_COMMAND,
    CHECK_COMMAND, EXPORT_COMMAND, IMPORT_COMMAND, SYNC_COMMAND, REPORT_COMMAND, SERVE_COMMAND;

#endif
