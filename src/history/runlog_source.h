/* A run log as a source, and what a join asks of it beyond a format's calls. */
#ifndef TALLY_HISTORY_RUNLOG_SOURCE_H
#define TALLY_HISTORY_RUNLOG_SOURCE_H

#include "formats/source.h"

extern const tally_format tally_runlog_format;

/* For the fields of the last row that it gave; zeros if there was none. */
const tally_row *tally_runlog_last_row(const tally_source *source);

/* How far the log's steps had come at the last live point of a series, or INT64_MIN if it has none.
 * It reads back from the end, about as far as that point. */
tally_status tally_runlog_last_step(const tally_source *source, const char *name, int64_t *step,
                                    tally_error *error);

#endif
