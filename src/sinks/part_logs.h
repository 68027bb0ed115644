/* The logs of a run's parts, as one sink reads them, each from a position of its own. */
#ifndef TALLY_SINKS_PART_LOGS_H
#define TALLY_SINKS_PART_LOGS_H

#include "runlog/parts.h"
#include "sinks/follower.h"
#include "sinks/position.h"

typedef struct tally_followed_log {
    const char *part; /* NULL for the main log. */
    tally_log_reader *reader;
    tally_position given;
    tally_numbers series; /* The sink's number for each of the reader's. */
} tally_followed_log;

/* All zeros has none. The readers rest between uses, so that many parts need no descriptors. */
typedef struct tally_part_logs {
    tally_followed_log *items;
    size_t count, capacity;
    tally_names names;  /* Numbered as the items are. */
    const char *turn;   /* Whose rows the sink was last given, or NULL for the main log's. */
    double folder_time; /* For tally_folder_may_have_changed. */

    tally_names series; /* Of all logs, the main one too. */
    tally_point *points;
    size_t point_capacity;
} tally_part_logs;

void tally_part_logs_free(tally_part_logs *logs);

/* Opens the run's parts in place of any that it had. */
tally_status tally_part_logs_open(tally_part_logs *logs, const tally_followed *run,
                                  tally_error *error);
/* Whether a part has come, gone or been replaced since. Without `surely` it trusts the folder's
 * time of change, which on a network can be late. */
bool tally_part_logs_changed(tally_part_logs *logs, const tally_followed *run, bool surely);

/* Their positions, as the end of a position file holds them: nothing if there is no part. */
void tally_put_part_positions(tally_buffer *out, const tally_part_logs *logs);
/* Goes to such positions as tally_position_seek does, but never clears `*superseded`. */
tally_status tally_part_logs_seek(tally_part_logs *logs, tally_cursor saved, bool *superseded,
                                  tally_error *error);
/* How many bytes of that part's log the sink had been given. */
uint64_t tally_part_bytes_given(tally_cursor saved, const char *part, double start_time);

/* Gives the row of `log` series numbers that hold for all logs. The points last until the next
 * call. False if memory is short. */
bool tally_part_logs_renumber(tally_part_logs *logs, tally_followed_log *log, tally_row *row);

#endif
