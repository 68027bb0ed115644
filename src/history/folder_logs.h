/* Which tool's logs a folder holds, by the table of tools, and so whether it is a run.
 *
 * A run's checkpoints, its copies of its logs and the links to it are no runs of their own. */
#ifndef TALLY_HISTORY_FOLDER_LOGS_H
#define TALLY_HISTORY_FOLDER_LOGS_H

#include <limits.h>

#include "formats/tools.h"

/* A file, or a folder if the name ends in "/". */
bool tally_folder_holds(const char *folder, const char *name);

typedef struct tally_found_log {
    const tally_tool *tool;
    const char *pattern;
    const char *name;        /* In the folder. */
    char path[2 * NAME_MAX]; /* From the folder: longer for a log in a subfolder. */
} tally_found_log;

/* The best of the logs in a folder. Set the first three, and leave the rest zero. */
typedef struct tally_folder_logs {
    const char *folder;
    const char *root; /* As in the findings. */
    size_t wanted;    /* One or two. */
    size_t count;
    tally_found_log best[2];
    tally_names names; /* Those in the folder that some tool gives its log. */
} tally_folder_logs;

tally_status tally_find_logs(tally_folder_logs *logs, tally_error *error);

static inline void tally_folder_logs_free(tally_folder_logs *logs) {
    tally_names_free(&logs->names);
}

/* ---- These fail only for want of memory ---- */

/* As tally_is_run. */
tally_status tally_holds_run(const char *folder, bool *is_run, tally_error *error);

typedef enum tally_kinship {
    TALLY_UNRELATED,
    TALLY_REPEATS_RUN, /* Its log is that of the folder's run, as a checkpoint's is. */
    TALLY_REPEATS_ALL  /* So is all below it, or it is another name for a run beside it. */
} tally_kinship;

/* Of a subfolder or a link at `path` in a folder, so that a search finds each run once. */
tally_status tally_kinship_of(const char *folder, const char *path, bool is_link,
                              tally_kinship *kinship, tally_error *error);

/* The run's folder, if this one holds its copies, as the folder that W&B calls run.dir does. */
tally_status tally_find_owner(const char *folder, char owner[PATH_MAX], bool *is_found,
                              tally_error *error);

#endif
