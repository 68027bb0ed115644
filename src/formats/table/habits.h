/* What some tools do in their tables: settings among the numbers, validation lines with a count of
 * their own, and a count of steps that starts again with each epoch.
 *
 * In the logs of MMCV and MMEngine, a validation line lies at the training step before it, and a
 * name that training has too, such as "time", becomes "val/time" there. Ray's "config" and
 * MMCV's first line are the run's config. */
#ifndef TALLY_FORMATS_TABLE_HABITS_H
#define TALLY_FORMATS_TABLE_HABITS_H

#include "formats/table/columns.h"
#include "formats/tools.h"

typedef enum tally_line_kind {
    TALLY_LINE_TRAINING, /* Any line, where the tool has no other kind. */
    TALLY_LINE_VALIDATION,
    TALLY_LINE_SETTINGS
} tally_line_kind;

/* What one pass has met. */
typedef struct tally_habits_pass {
    /* Of the last training line, if there was one. */
    bool has_trained;
    int64_t epoch;
    int64_t count; /* As the line has it. */
    int64_t step;
    bool began_epoch;
    uint64_t epoch_steps; /* By how much the count was last raised. */

    tally_sightings restarts;
    tally_sightings moved; /* Validation lines. */
    tally_sightings renamed;
    uint64_t config_line;
    char config_refusal[80];
} tally_habits_pass;

typedef struct tally_habits {
    const tally_tool *tool; /* NULL unless the table is known to be by a tool with habits. */
    bool has_validation;    /* Some lines are known for training, so any others are validation. */
    size_t known_columns;
    tally_habits_pass pass;
} tally_habits;

/* The one that the table is by, going by its name and its columns so far; or NULL. */
const tally_tool *tally_tool_with_habits(const tally_records *records, const char *path);

/* Call it after a scan of the columns. It may read all the records again, from the first. */
tally_status tally_find_habits(tally_habits *habits, tally_columns *columns, tally_records *records,
                               const char *path, tally_error *error);

/* The metric's column in one of DVCLive's tables: the one that is named as the file is, or else the
 * last that is neither the step nor the time. NULL if there is none. */
const char *tally_find_metric(const tally_names *columns, const char *path);

/* Tells the kind of the record in hand, and takes any settings in it into the findings. */
tally_status tally_meet_line(tally_habits *habits, tally_columns *columns,
                             const tally_records *records, tally_findings *findings,
                             tally_line_kind *kind, tally_error *error);

/* The step of a line whose step column holds `count`. */
int64_t tally_step_of_line(tally_habits *habits, const tally_columns *columns, tally_line_kind kind,
                           int64_t count, int64_t epoch, uint64_t line);

void tally_report_habits(const tally_habits *habits, tally_findings *findings, const char *path);

#endif
