/* What the files that make up a window share. A window has two parts: its values without ids, as
 * one value or a summary, and its samples with ids. */
#ifndef TALLY_REDUCE_WINDOW_PARTS_H
#define TALLY_REDUCE_WINDOW_PARTS_H

#include "reduce/ids.h"
#include "reduce/vector.h"
#include "reduce/window.h"

enum { TALLY_HOLDS_PLAIN = TALLY_HOLDS_ONE | TALLY_HOLDS_SUMMARY };

/* These two add to the first part, and leave the ids alone. */
bool tally_window_add_plain(tally_window *window, tally_value value, tally_value weight,
                            bool came_later);
bool tally_window_add_summary(tally_window *window, const tally_summary *summary, bool came_later);

/* A change of the second part can be undone until it ends, which keeps it or returns false. */
bool tally_window_begin_ids(tally_window *window, tally_ids_extent *before);
bool tally_window_end_ids(tally_window *window, tally_ids_extent before, bool keep);

/* tally_window_add_samples, by a path of the caller's choice. */
bool tally_window_add_samples_by(tally_vector_path path, tally_window *window,
                                 const tally_samples *samples, tally_samples_form form,
                                 tally_value weight, bool skip_nonfinite, bool *met_nonfinite);

#endif
