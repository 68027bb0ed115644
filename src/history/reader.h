/* The public reader: a source of some format, and its findings. */
#ifndef TALLY_HISTORY_READER_H
#define TALLY_HISTORY_READER_H

#include "formats/source.h"

typedef enum tally_reader_phase {
    TALLY_READER_FRESH,
    TALLY_READER_READING,
    TALLY_READER_AT_END
} tally_reader_phase;

struct tally_reader {
    tally_findings findings;
    const tally_format *format;
    tally_source *source;
    char *path;        /* Of the file or folder that the source reads. */
    char *passed_over; /* Of another log in the same folder, or NULL. */
    tally_reader_phase phase;

    tally_attachments fetched; /* One at most. */
    uint64_t left_out;         /* The damaged attachments that this pass has met. */

    tally_row latest; /* For a summary. */
    tally_point *latest_points;
    size_t latest_capacity;
};

/* Decides what to read at `path` and how: sets the reader's format and its two paths. */
tally_status tally_locate_run(tally_reader *reader, const char *path, tally_error *error);

/* For a conversion: fetches all of a row's attachments into `fetched`, and points the row at them.
 * A damaged one is left out, and becomes a note. */
tally_status tally_reader_fetch_row(tally_reader *reader, tally_row *row,
                                    tally_attachments *fetched, tally_error *error);

extern const tally_format tally_runlog_format;

#endif
