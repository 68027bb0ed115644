/* A source gives the rows of a run in one format, and records what it learns in the findings. */
#ifndef TALLY_FORMATS_SOURCE_H
#define TALLY_FORMATS_SOURCE_H

#include "formats/notes.h"

typedef struct tally_source tally_source;

/* The first member of each format's own struct. */
struct tally_source {
    tally_findings *findings;

    /* Called before the first `next`, and to start again. */
    tally_status (*start)(tally_source *self, tally_error *error);
    /* Sets the row or the event of an empty item, or neither at the end. */
    tally_status (*next)(tally_source *self, tally_item *item, tally_error *error);
    /* Called in place of `start` to go on after the end, with what has been written since. */
    tally_status (*follow)(tally_source *self, tally_error *error);
    /* At each end, with the notes cleared: adds all that there is to say since `start`. */
    void (*report)(tally_source *self);
    /* Optional: tally_reader_summarize, for a format that can do it without reading every row. */
    tally_status (*summarize)(tally_source *self, const tally_row **latest, tally_error *error);
    void (*free)(tally_source *self);
};

/* Each sets `*source` even when it then fails, unless memory was short; the caller frees it. */
typedef tally_status (*tally_source_opener)(const char *path, tally_findings *findings,
                                            tally_source **source, tally_error *error);

/* An event file, or a folder of them. */
tally_status tally_events_source_open(const char *path, tally_findings *findings,
                                      tally_source **source, tally_error *error);
/* A CSV or JSONL file. */
tally_status tally_table_source_open(const char *path, tally_findings *findings,
                                     tally_source **source, tally_error *error);
/* A run's folder in MLflow's file store. */
tally_status tally_mlflow_source_open(const char *path, tally_findings *findings,
                                      tally_source **source, tally_error *error);

#endif
