/* tally_sync, for a program that can hand sinks over to the Python package. */
#ifndef TALLY_SINKS_SYNC_H
#define TALLY_SINKS_SYNC_H

#include "base/names.h"
#include "steptally/sink.h"

/* As tally_sync, but the sinks that need Python and have work to do are added to `for_python`, and
 * are no failure. With NULL for that, it is tally_sync. */
tally_status tally_sync_without_python(const char *dir, const tally_sync_options *options,
                                       tally_names *for_python, tally_error *error);

#endif
