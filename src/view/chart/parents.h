/* The runs that a run came from, by loading their states.
 *
 * A parent is looked for beside its child, and counts up to the step at which it was left. */
#ifndef TALLY_VIEW_CHART_PARENTS_H
#define TALLY_VIEW_CHART_PARENTS_H

#include "view/board/board.h"
#include "view/chart/curves.h"

enum { TALLY_MOST_ANCESTORS = 32 };

/* Moves to the run's parent, which then counts only up to where it was left. False at the end. */
bool tally_go_to_parent(tally_board *board, tally_board_run **entry, tally_curve_options *options);

/* The path of the run log's folder that lies beside the run at `path` and has this id, as a new
 * string. NULL if there is none. */
char *tally_find_run_beside(const char *path, const char *run_id);

#endif
