/* Reading a run: as a stream of rows in bounded memory, or whole, as series.
 *
 * A path is a run log, TensorBoard event files, a CSV or JSONL table, or a run in MLflow's file
 * store, or the folder that holds one of these. Files are told apart by their content. A run
 * log's folder is read with the run's parts, and with the event files of other writers.
 *
 * Calls on one reader or history must not overlap. Separate ones share nothing. For a struct that
 * a call fills, the caller sets `size`. */
#ifndef STEPTALLY_READ_H
#define STEPTALLY_READ_H

#include <stdio.h>

#include "steptally/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally_reader tally_reader;
typedef struct tally_history tally_history;
struct ArrowArrayStream; /* Of Arrow's C stream interface. */

/* ---- Opening ---- */

/* Whether the folder itself holds a log that docs/reading.md lists. It goes by the files' names,
 * and reads only the start of one whose name other files have too, such as results.csv. */
TALLY_API bool tally_is_run(const char *folder);

/* Finds the format, and reads little else. The caller frees `*reader`. TALLY_IO if the path cannot
 * be opened; TALLY_FORMAT if it is empty or of no known format. */
TALLY_API tally_status tally_reader_open(const char *path, tally_reader **reader,
                                         tally_error *error);

/* Takes NULL. */
TALLY_API void tally_reader_free(tally_reader *reader);

/* Is told, many times a second, how far the pass over the files has come, from 0 to 1. Some work
 * takes several passes. False stops the call in progress with TALLY_INTERRUPTED. */
typedef bool (*tally_progress_hook)(void *context, double fraction);

/* Sets the reader's hook, or with NULL removes it. */
TALLY_API void tally_reader_on_progress(tally_reader *reader, tally_progress_hook hook,
                                        void *context);

/* ---- Rows and events ---- */

/* At most one is set, and lives until the next call on the reader. Neither: the end, for now. */
typedef struct tally_item {
    const tally_row *row;
    const tally_event *event;
} tally_item;

/* Gives the next row or event, in the order written, without the superseded rows. Series are
 * numbered from 0 as they first appear. A source without epochs gives 0, and one without wall times
 * NaN. Damage is no error, but a note; a table that could be read in two ways is TALLY_FORMAT.
 * After a failure the reader needs only tally_reader_free. Where a run has several files, each
 * one's items keep their order, and the row with the lowest step comes next.
 *
 * To follow a live run, call again after the end: it gives what has been written since. A row that
 * was given is not taken back when it is superseded. */
TALLY_API tally_status tally_reader_next(tally_reader *reader, tally_item *item,
                                         tally_error *error);

/* Goes back to the first row of the run as it is now. Series keep their numbers. */
TALLY_API tally_status tally_reader_restart(tally_reader *reader, tally_error *error);

/* ---- Attachments ---- */

/* From the next row on, lists the attachments of these kinds, which are tally_attachment_kind bits.
 * Listing reads none of their content. A row may then have attachments and no points. Their names
 * live as long as the reader. */
TALLY_API void tally_reader_list_attachments(tally_reader *reader, unsigned kinds);

/* Sets the content of a copy of an attachment that this reader has listed, at any time before. The
 * content lives until the next fetch, and the row in hand stays valid. TALLY_FORMAT if the content
 * is damaged; the reader can go on after any failure of this call. */
TALLY_API tally_status tally_reader_fetch(tally_reader *reader, tally_attachment *attachment,
                                          tally_error *error);

/* ---- What the reader has learnt: complete at the end, and valid until it reads on ---- */

typedef enum tally_run_state {
    TALLY_STATE_UNKNOWN = 0, /* The format does not say. */
    TALLY_STATE_RUNNING = 1,
    TALLY_STATE_FINISHED = 2,
    TALLY_STATE_FAILED = 3,
    TALLY_STATE_EXITED = 4, /* As TALLY_EXITED. */
    TALLY_STATE_KILLED = 5  /* Its writer is gone, and recorded no end. */
} tally_run_state;

/* Something about the files that their user should hear. */
typedef struct tally_note {
    /* "damage": bytes that cannot be read. "cut": a file that ends in mid-record. "skipped": cells
     * or lines that were left out. "text": a whole column of text, also left out. "info": an
     * assumption, or what is no scalar, such as images. */
    const char *kind;
    const char *message; /* Names the file and the place. Safe to print on a terminal. */
} tally_note;

typedef struct tally_run_info {
    size_t size;
    const char *format; /* "runlog", "tensorboard", "wandb", "csv", "jsonl", "json" or "mlflow". */
    const char *run_id; /* NULL if the format has none. */
    tally_run_state state;
    double start_time;  /* NaN if unknown. */
    double update_time; /* When the files were last changed. */
    bool has_epochs;
    bool has_wall_times;
    const char *const *names; /* By series number. The texts live as long as the reader. */
    size_t name_count;
    const tally_setting *config; /* The latest value of each key. */
    size_t config_count;
    const tally_note
        *notes; /* Each once, however often it is read. Past 100, one counts the rest. */
    size_t note_count;
    /* The run whose state this one loaded, and the step at which it went on from there. NULL if
     * there is none, and until the rows have been read. */
    const char *parent_id;
    int64_t parent_step;
    size_t running_parts; /* How many of its parts are being written. `state` is the main log's. */
} tally_run_info;

/* Fills `info`, whose `size` the caller sets, with what has been read so far. */
TALLY_API void tally_reader_info(tally_reader *reader, tally_run_info *info);

/* Gives the step, epoch and wall time of the last row, with the last point of every series; NULL
 * if there is no row. The row lives until the next call on the reader, tally_reader_info aside,
 * which then has the run's state. A run log is read from its end, so the time does not grow with
 * its length. Restart before reading rows. */
TALLY_API tally_status tally_reader_summarize(tally_reader *reader, const tally_row **latest,
                                              tally_error *error);

/* ---- Converting: each reads the whole run, from its start, in bounded memory ---- */

/* `format` is "csv" (the sink's columns), "jsonl" or "tensorboard" (one event file). A failed write
 * is TALLY_IO, with errno set. The stream is flushed and stays open. */
TALLY_API tally_status tally_export_stream(tally_reader *reader, const char *format, FILE *stream,
                                           tally_error *error);

/* The same, to a file that appears whole or not at all. One that exists is TALLY_INVALID, unless
 * `replace`. For "tensorboard", a `path` whose last part lacks "tfevents" is a folder, made if
 * missing, to put the event file in. */
TALLY_API tally_status tally_export(tally_reader *reader, const char *format, const char *path,
                                    bool replace, tally_error *error);

/* Writes the rows, config and events as a new run log in `dir`, whole or not at all. A run log that
 * is there is TALLY_INVALID, unless `replace`; a live one is TALLY_BUSY. */
TALLY_API tally_status tally_import(tally_reader *reader, const char *dir, bool replace,
                                    tally_error *error);

/* ---- A whole run in memory ---- */

/* Reads the run from its start. The history does not need the reader afterwards. */
TALLY_API tally_status tally_history_load(tally_reader *reader, tally_history **history,
                                          tally_error *error);

/* Takes NULL. */
TALLY_API void tally_history_free(tally_history *history);

/* The run's events in the order written, and NULL past the last. */
TALLY_API const tally_event *tally_history_event(const tally_history *history, size_t index);

/* Arrays of `count` elements, which live as long as the history. */
typedef struct tally_series {
    size_t size;
    size_t count;
    tally_kind kind;    /* TALLY_INT if every point is an int. */
    const void *values; /* int64_t or double, by `kind`. */
    const int64_t *steps;
    const int64_t *epochs;
    const double *wall_times;
} tally_series;

/* How many points the series that the reader numbered `number` has. It may have none. */
TALLY_API size_t tally_history_count(const tally_history *history, uint32_t number);

/* Fills `series`, whose `size` the caller sets, with the points of that series. */
TALLY_API tally_status tally_history_series(tally_history *history, uint32_t number,
                                            tally_series *series, tally_error *error);

/* The history as a table has a line a row, where neighbouring rows of one step share a line unless
 * a series repeats. */
TALLY_API size_t tally_history_line_count(const tally_history *history);

/* Fills an element a line, from the line's first row. Each array may be NULL. */
TALLY_API void tally_history_fill_lines(const tally_history *history, int64_t *steps,
                                        int64_t *epochs, double *wall_times);

/* Fills 8 bytes a line with a series' values, and returns their kind: TALLY_INT for ints without a
 * gap, else TALLY_FLOAT, with NaN in the gaps. */
TALLY_API tally_kind tally_history_fill_column(const tally_history *history, uint32_t number,
                                               void *column);

/* Every point, series by series, as the columns name, step, epoch, wall_time and value (a double).
 * The stream and its batches may outlive the history, and be used on another thread. */
TALLY_API tally_status tally_history_arrow(tally_history *history, struct ArrowArrayStream *stream,
                                           tally_error *error);

#ifdef __cplusplus
}
#endif

#endif
