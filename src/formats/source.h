/* A source gives the rows of a run in one format, and records what it learns in the findings. */
#ifndef TALLY_FORMATS_SOURCE_H
#define TALLY_FORMATS_SOURCE_H

#include "base/attachments.h"
#include "formats/notes.h"

/* The first member of each format's own struct. */
typedef struct tally_source {
    const char *path;
    tally_findings *findings;
} tally_source;

typedef struct tally_format {
    size_t size; /* Of that struct, which is otherwise zeros when it is opened. */
    tally_status (*open)(tally_source *self, tally_error *error);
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
    /* For a format that lists attachments: adds this one, with its content, to `fetched`. */
    tally_status (*fetch)(tally_source *self, const tally_attachment *listed,
                          tally_attachments *fetched, tally_error *error);
    /* Frees what the struct holds, also after a failure to open. */
    void (*close)(tally_source *self);
    /* Closes the files and frees the buffers, but keeps the place. */
    void (*rest)(tally_source *self);
    /* Optional: is called after `rest`, before anything else reads. */
    tally_status (*wake)(tally_source *self, tally_error *error);
} tally_format;

extern const tally_format tally_events_format; /* An event file, or a folder of them. */
extern const tally_format tally_table_format;  /* A CSV, JSONL or JSON file. */
extern const tally_format tally_wandb_format;  /* A .wandb file. */
extern const tally_format tally_mlflow_format; /* A run's folder in MLflow's file store. */
/* A table of one metric, whose column may be called anything, even "epoch". A row has one point. */
extern const tally_format tally_metric_table_format;
/* A folder's event files, without those that steptally wrote. */
extern const tally_format tally_foreign_events_format;

/* Whether the file starts as a table with steps or epochs, as a data set or prose does not. It
 * fails only for want of memory. `root` is as in the findings. */
tally_status tally_table_has_axis(const char *path, const char *root, bool *has_axis,
                                  tally_error *error);

#endif
