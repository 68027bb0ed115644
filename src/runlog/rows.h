/* The payload of a row record. Neighbouring points of one kind, whose series count up, form a group
 * that shares one head, so that a point seldom costs more than its value. */
#ifndef TALLY_RUNLOG_ROWS_H
#define TALLY_RUNLOG_ROWS_H

#include "runlog/format.h"
#include "runlog/series.h"

/* `numbers` has the log's series for each point. */
void tally_put_row(tally_buffer *buffer, const tally_row *row, const uint32_t *numbers);

/* The fields before the points. False if they are malformed. */
bool tally_get_row_head(tally_cursor *cursor, tally_row *row);

/* The points, from the record at `offset`. Series that `table` lacks are added to it; their points'
 * names are NULL. */
tally_status tally_get_points(tally_cursor *cursor, uint64_t offset, tally_series_table *table,
                              tally_point_array *points);

#endif
