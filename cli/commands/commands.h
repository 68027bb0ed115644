/* The program's commands, each in the file of its name. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "arguments/arguments.h"

extern const command LS_COMMAND, SHOW_COMMAND, TAIL_COMMAND, PLOT_COMMAND, COMPARE_COMMAND,
    CHECK_COMMAND, EXPORT_COMMAND, IMPORT_COMMAND, SYNC_COMMAND, REPORT_COMMAND;

#endif
