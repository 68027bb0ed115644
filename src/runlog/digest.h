/* All that a run log's records add up to. The writer keeps one, and restates it in the file from
 * time to time, so that whoever opens the log needs only its tail.
 *
 * A reader that searches back from the end for a sound digest (F7 C1 09) and reads on from there
 * has every name, every cut, the config and the last values. One follows each of the first 16
 * cuts, and one may precede an end. Later cuts mostly get a standing instead. The other digests
 * are at least 32 KiB apart, and take at most about a 64th of the file.
 *
 * A digest's payload, in the terms of docs/format.md:
 *
 *   as in an opening       with the highest sequence number so far, and the time of the last row,
 *                          event, opening or end
 *   counters
 *   u8 stale               1 if the live rows and last values below may not reflect the last cut
 *   varint, 3 signed       the count of live rows, the step and the epoch of the last, and the
 *                          highest step. A row aside with a lower step does not count as the last
 *   varint count, cuts     all cuts, oldest first
 *   settings               the whole config
 *   varint count, series   from series 0: a text name, a u8 form, and its last live value. Bits 0
 *                          and 1 of the form: 0 no value, 1 f64, 2 signed. Bit 2: a running total
 *   varint count, loads    the payloads of all load records; left out if there are none
 *
 * A standing lets a reader sum up the run after a cut without going through the rows. It has two
 * of those fields: that of the live rows, and then the series, without their names.
 *
 * A load record is written when a run first loads a state of another run. It names the state as
 * RUN ID:PLACE:CRC, with the place in decimal and the crc of its text in hexadecimal, and gives
 * the place that the loading run had then. Loading that state again is a restore to there. The
 * run's parent is that of the last load which no restore has gone back past, and the "resume"
 * event before the record has the step. */
#ifndef TALLY_RUNLOG_DIGEST_H
#define TALLY_RUNLOG_DIGEST_H

#include "base/rows.h"
#include "runlog/cuts.h"
#include "runlog/format.h"
#include "runlog/series.h"
#include "runlog/writer.h"

/* The live rows in brief. With the series' last points, this is what a cut makes stale. */
typedef struct tally_live_rows {
    int64_t count;
    int64_t last_step;
    int64_t last_epoch;
    int64_t top_step;
} tally_live_rows;

/* The states of other runs that this one has loaded. */
typedef struct tally_loads {
    tally_names states; /* Each as "run id:place". */
    int64_t *places;    /* Where this run stood when it first loaded each. */
    size_t capacity;
} tally_loads;

/* All zeros is that of an empty log. */
typedef struct tally_digest {
    tally_identity identity;
    int64_t sequence; /* The highest so far. */
    tally_counters counters;
    double last_time;
    bool ended; /* Since the last opening. */
    tally_outcome outcome;
    bool stale;
    tally_live_rows live;
    tally_cuts cuts;
    tally_loads loads;
    tally_config config;
    tally_series_table series;
} tally_digest;

void tally_digest_free(tally_digest *digest);

static inline void tally_digest_note_sequence(tally_digest *digest, int64_t sequence) {
    if (sequence > digest->sequence)
        digest->sequence = sequence;
}

static inline tally_counters tally_counters_after(const tally_row *row) {
    return (tally_counters){row->step < INT64_MAX ? row->step + 1 : INT64_MAX, row->epoch,
                            row->step};
}

/* Before the live rows are counted anew. */
void tally_digest_forget_rows(tally_digest *digest);

/* Counts a live row, apart from its points. */
static inline void tally_digest_count_row(tally_digest *digest, const tally_row *row) {
    tally_live_rows *live = &digest->live;
    if (!live->count || row->step > live->top_step)
        live->top_step = row->step;
    if (tally_row_leads(row, live->count++, live->last_step)) {
        live->last_step = row->step;
        live->last_epoch = row->epoch;
    }
}

/* Takes in the newest row, apart from its points. */
static inline void tally_digest_note_row(tally_digest *digest, const tally_row *row) {
    tally_digest_count_row(digest, row);
    tally_digest_note_sequence(digest, row->sequence);
    if (!row->is_aside)
        digest->counters = tally_counters_after(row);
    digest->last_time = row->wall_time;
}

static inline void tally_digest_note_point(tally_digest *digest, uint32_t number,
                                           const tally_point *point) {
    tally_log_series *series = &digest->series.items[number];
    series->last = point->value;
    series->flags = point->flags & TALLY_POINT_TOTAL;
    series->has_last = true;
}

void tally_put_log_counters(tally_buffer *buffer, const tally_counters *counters);
tally_counters tally_get_log_counters(tally_cursor *cursor);
/* The last field of a counters record or an end, which the first release did not write. */
int64_t tally_get_place(tally_cursor *cursor, int64_t otherwise);

/* Ignores a state that is known. False if memory is short. */
bool tally_loads_add(tally_loads *loads, const char *state, size_t length, int64_t place);
void tally_put_load(tally_buffer *buffer, const tally_loads *loads, size_t number);
tally_status tally_get_load(tally_cursor *cursor, tally_loads *loads);

/* The part of a digest that a cut makes stale: the live rows and the series' last points. */
void tally_put_standing(tally_buffer *buffer, const tally_digest *digest);
tally_status tally_get_standing(tally_cursor *cursor, tally_digest *digest);

/* What an opening record and a digest start with: the version, the identity, a sequence number and
 * a time. They stand in for a damaged header. */
void tally_put_opening(tally_buffer *buffer, const tally_digest *digest);
tally_status tally_get_opening(tally_cursor *cursor, tally_digest *digest);

void tally_put_digest(tally_buffer *buffer, const tally_digest *digest);
/* Brings `digest` up to that one. Names that it has given out stay valid. */
tally_status tally_get_digest(tally_cursor *cursor, tally_digest *digest);

#endif
