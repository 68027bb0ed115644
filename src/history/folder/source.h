/* A folder's run log, its parts and other writers' event files, as one run. */
#ifndef TALLY_HISTORY_FOLDER_SOURCE_H
#define TALLY_HISTORY_FOLDER_SOURCE_H

#include "history/reader.h"

extern const tally_format tally_run_folder_format;

/* Whether the folder needs that format: it has a part, or such event files beside a run log. One
 * that cannot be listed does not. It fails only for want of memory. */
tally_status tally_needs_joining(const char *folder, bool *is_needed, tally_error *error);

/* For a reader that has just been located in `folder`. If that reads a lone run log, it will take
 * up what appears beside it. If it reads event files, a run log that appears is a rollback. */
tally_status tally_watch_folder(tally_reader *reader, const char *folder, tally_error *error);

/* Whether it reads a log of the main one's name, alone or with others. */
bool tally_reads_main_log(const tally_reader *reader);

/* Whether `file` is the one at `path`, or one of the run logs in that folder. */
bool tally_is_read_at(const char *path, const struct stat *file);

#endif
