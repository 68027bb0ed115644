/* Writing TensorBoard's event files. Each function puts whole records; when memory is short, `out`
 * fails. */
#ifndef TALLY_FORMATS_EVENTS_WRITER_H
#define TALLY_FORMATS_EVENTS_WRITER_H

#include "formats/events/records.h"
#include "formats/labels.h"

/* The first record of a file. */
void tally_events_put_version(tally_buffer *out, double wall_time);

/* One event: the row's points, and perhaps its epoch under the tag "epoch", each as a float32. */
void tally_events_put_row(tally_buffer *out, tally_labels *labels, const tally_row *row,
                          bool with_epoch);

/* The config, for the hyperparameter dashboard. Readers heed only a run's first such record. */
void tally_events_put_config(tally_buffer *out, const tally_setting *settings, size_t count,
                             double wall_time);

/* Makes TensorBoard's Python readers forget the points that they hold at or after `step`. */
void tally_events_put_purge(tally_buffer *out, int64_t step, double wall_time);

#endif
