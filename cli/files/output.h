/* Files that the program writes: never over another without --force, and never half. */
#ifndef CLI_FILES_OUTPUT_H
#define CLI_FILES_OUTPUT_H

#include "base/file.h"
#include "text/text.h"

bool is_folder(const char *path);
/* Whether `path` is a device or a pipe, such as /dev/stdout, which is written and not replaced. */
bool is_stream(const char *path);

/* Ends the program if `path` may not be written. For before the work. NULL is standard output. */
void check_output(const char *path, bool force, const strings *inputs);
void write_output(const char *path, bool force, tally_buffer *content);

/* From hold_signals on, Ctrl-C and its like are only noted, so that work can stop and tidy up.
 * release_signals then ends the program as the signal would have, or if the work failed. */
void hold_signals(void);
bool is_interrupted(void);
void release_signals(tally_status status, const tally_error *error);

#endif
