/* A run that is being read: the library's reader, with progress, and failures that end the
 * program. */
#ifndef CLI_RUNS_SOURCE_H
#define CLI_RUNS_SOURCE_H

#include "text/text.h"
#include "view/runs/overview.h"

typedef struct source {
    const char *path;
    tally_reader *reader;
    size_t notes_told;
    tally_event *shown_event;
    tally_names attached; /* The names of the attachments that have been listed. */
} source;

/* The hook for progress. It stops the reading after a signal that is held. */
bool show_reading(void *context, double fraction);

source source_open(const char *path);
tally_status source_try_open(const char *path, source *run, tally_error *error);
/* False at the end. An event has no secrets of the config. */
bool source_next(source *run, tally_item *item);
/* The next row, passing over events; NULL at the end. */
const tally_row *source_next_row(source *run);
tally_overview *source_overview(source *run, tally_overview_options options);
/* The same, but a failure is the caller's. */
tally_status source_try_overview(source *run, tally_overview_options options, tally_overview **seen,
                                 tally_error *error);
tally_run_info source_info(const source *run);
/* Adds the names of the series and the attachments that it has met. */
void source_add_names(const source *run, strings *names);
/* Ends the program unless each pattern matches one of them. */
void source_require_matches(source *run, const strings *patterns);
/* Tells the user of damage and of what was left out, each once. */
void source_tell_notes(source *run);
/* Tells the notes, and frees the reader. */
void source_close(source *run);

#endif
