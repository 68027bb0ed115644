/* A run's parts: the logs that other processes write beside the main one.
 *
 * The log of the part "eval" is DIR/run.eval.tally. It is an ordinary run log, with the main log's
 * run id and a start time of its own. One with another id was left by an earlier run, and is no
 * part of this one. A part that opens before the main run settles the id in a main log that is
 * only a header, which the main run takes over as a new run.
 *
 * So a folder where only parts have written is still free for a main run, and until there is one
 * its status is the parts'. A part that must not resume refuses a name that the run already has,
 * and it cannot take the next free folder. Its own config holds only its own settings. If only
 * run.tally is removed, the next run warns of the old parts, and neither includes nor changes them.
 */
#ifndef TALLY_RUNLOG_PARTS_H
#define TALLY_RUNLOG_PARTS_H

#include <string.h>

#include "base/error.h"
#include "base/names.h"

enum { TALLY_MAX_PART_BYTES = 64, TALLY_MAX_PARTS = 256 };

tally_status tally_check_part_name(const char *part, tally_error *error);
/* Whether a file of this name, without its folder, is a part's log. */
bool tally_is_part_log_name(const char *name);
/* That of the main log if `part` is NULL. The caller frees it. NULL if memory is short. */
char *tally_log_path(const char *dir, const char *part);
/* That of the file which has the main log's name now, or 0 if there is none. */
uint64_t tally_log_inode(const char *dir);

/* Fills `parts` with the names, such as "eval", as tally_names_sort leaves them. It opens no log,
 * so the caller compares their ids. */
tally_status tally_list_parts(const char *dir, tally_names *parts, tally_error *error);

/* Whether a log with a part's name is one. A copy of the main log has its start time too. */
static inline bool tally_is_part_of(const char *main_id, double main_start_time, const char *run_id,
                                    double start_time) {
    return strcmp(run_id, main_id) == 0 && start_time != main_start_time;
}

/* Turns the run's id into the one that a part's saved states carry. A state has a place in one
 * log, so to every other log it must be another run's. */
void tally_make_state_id(char id[TALLY_RUN_ID_SIZE], const char *part);

#endif
