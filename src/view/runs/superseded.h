/* The rows that a rollback hid, for a display that streams a run. */
#ifndef TALLY_VIEW_RUNS_SUPERSEDED_H
#define TALLY_VIEW_RUNS_SUPERSEDED_H

#include "steptally/read.h"

/* Before the first row: the reader then gives them too, each in its place. */
void tally_include_superseded(tally_reader *reader);
/* Of the row that it gave last. */
bool tally_was_superseded(const tally_reader *reader);

#endif
