/* How a run and its parts come to have one id, whichever of them opens first.
 *
 * A part that finds no id writes a header into run.tally, under that file's lock and with the
 * process id 0. A run.tally that is only a header holds no run yet: the first writer keeps the
 * header, and starts a new run after it. With resume="new", that is the one which creates the
 * empty file .claimed. */
#ifndef TALLY_RUNLOG_JOINING_H
#define TALLY_RUNLOG_JOINING_H

#include "base/warnings.h"

/* For a part that is about to open in the folder `dir`: the run's id, which it settles if the main
 * run has yet to start. It refuses one part too many. */
tally_status tally_join_run(const char *dir, const char *part, tally_warnings *warnings,
                            char run_id[TALLY_RUN_ID_SIZE], tally_error *error);

/* Warns of each part's log in `dir` that is not of this run. */
void tally_warn_of_strange_parts(const char *dir, const char *run_id, tally_warnings *warnings);

#endif
