/* Runs that are loaded whole, for drawing. */
#ifndef CLI_RUNS_LOADING_H
#define CLI_RUNS_LOADING_H

#include "view/board/board.h"

/* A board without runs, which shows its progress. */
tally_board *start_board(tally_choice choice);
void tell_loaded_notes(const tally_loaded_run *run);

#endif
