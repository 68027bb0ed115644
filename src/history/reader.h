/* The public reader: a source of some format, and its findings. */
#ifndef TALLY_HISTORY_READER_H
#define TALLY_HISTORY_READER_H

#include "formats/config/file.h"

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
    tally_config_file config_file;
    tally_reader_phase phase;
    bool is_resting;
    bool is_hasty; /* In the first attempt of tally_reader_pass. */

    bool has_begun;

    /* Optional: is called before each later pass, and before following. It may replace the source
     * with one that reads more of `folder`. */
    tally_status (*look_again)(tally_reader *reader, tally_error *error);
    char *folder;
    double folder_time; /* When that had last changed, as of a listing. */

    tally_attachments fetched; /* One at most. */
    uint64_t left_out;         /* The damaged attachments that this pass has met. */
    uint64_t not_exported;     /* Those that it has met in an export of scalars. */

    tally_row latest; /* For a summary. */
    tally_point *latest_points;
    size_t latest_capacity;
};

/* As tally_reader_open, with the findings' `root`, which must outlast the reader. */
tally_status tally_reader_open_within(const char *path, const char *root, tally_reader **reader,
                                      tally_error *error);

/* The same, for a path whose format is known. */
tally_status tally_reader_open_as(const tally_format *format, const char *path, const char *root,
                                  tally_reader **reader, tally_error *error);

/* Opening in two steps, between which the format and the path are set. NULL if memory is short. */
tally_reader *tally_reader_new(const char *root);
tally_status tally_reader_open_source(tally_reader *reader, tally_error *error);

/* Moves the source, which is awake, to a reader of its own, `*old`, where it keeps its place. The
 * caller opens the one that replaces it. */
tally_status tally_reader_replace_source(tally_reader *reader, const tally_format *format,
                                         const char *path, tally_reader **old, tally_error *error);

/* Before the first row: asks for the superseded rows too, each in its place. */
static inline void tally_reader_give_superseded(tally_reader *reader) {
    reader->findings.gives_superseded = true;
}

/* Of the row in hand. */
static inline bool tally_reader_is_superseded(const tally_reader *reader) {
    return reader->findings.row_is_superseded;
}

/* Reads to the end, into `context`, from which it first drops whatever an earlier call put there.
 */
typedef tally_status (*tally_pass)(tally_reader *reader, void *context, tally_error *error);

/* Runs a pass whose result can be thrown away. A new reader's format is then spared looking ahead,
 * and only if that turns out to have been needed does the pass run again. */
tally_status tally_reader_pass(tally_reader *reader, tally_pass pass, void *context,
                               tally_error *error);

/* Whether that is from beside the main log, whose own rows say where the run stands. */
static inline bool tally_reader_is_beside(const tally_reader *reader) {
    return reader->findings.row_is_beside;
}

/* Lets go of descriptors and buffers until the next call, which goes on at the same place. The row
 * in hand is lost. */
void tally_reader_rest(tally_reader *reader);

/* Decides what to read at `path` and how: sets the reader's format, its two paths, and where
 * to look for a config. */
tally_status tally_locate_run(tally_reader *reader, const char *path, tally_error *error);

/* Adds the attachment, with its content, to `fetched`. */
tally_status tally_reader_fetch_into(tally_reader *reader, const tally_attachment *listed,
                                     tally_attachments *fetched, tally_error *error);

/* For a conversion: fetches all of a row's attachments into `fetched`, and points the row at them.
 * A damaged one is left out, and becomes a note. */
tally_status tally_reader_fetch_row(tally_reader *reader, tally_row *row,
                                    tally_attachments *fetched, tally_error *error);

#endif
