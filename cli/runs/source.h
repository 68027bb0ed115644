/* A run that is being read: the library's reader, with progress, and failures that end the
 * program. */
#ifndef CLI_RUNS_SOURCE_H
#define CLI_RUNS_SOURCE_H

#include "base/run_state.h"
#include "terminal/terminal.h"
#include "text/text.h"
#include "view/board/board.h"
#include "view/runs/overview.h"
#include "view/runs/search.h"

typedef struct source {
    const char *path;
    tally_reader *reader;
    size_t notes_told;
    tally_event *shown_event;
    tally_names attached; /* The names of the attachments that have been listed. */
} source;

source source_open(const char *path);
/* False at the end. An event has no secrets of the config. */
bool source_next(source *run, tally_item *item);
/* The next row, passing over events; NULL at the end. */
const tally_row *source_next_row(source *run);
tally_overview *source_overview(source *run, tally_overview_options options);
tally_run_info source_info(const source *run);
/* Adds the names of the series and the attachments that it has met. */
void source_add_names(const source *run, strings *names);
/* Ends the program unless each pattern matches one of them. */
void source_require_matches(source *run, const strings *patterns);
/* Tells the user of damage and of what was left out, each once. */
void source_tell_notes(source *run);
/* Tells the notes, and frees the reader. */
void source_close(source *run);

/* A board without runs, which shows its progress. */
tally_board *start_board(tally_choice choice);
void tell_loaded_notes(const tally_loaded_run *run);
/* For a list that will be sorted. */
void add_names(strings *all, const tally_names *names);

style state_style(tally_run_state state);
const char *format_title(const char *format);

/* Adds the runs under `root`, in no order. */
void find_runs(const char *root, strings *paths);
/* The operands, where a folder that is no run stands for the readable runs under it. */
strings runs_in(const strings *operands);
/* Short names for runs: their paths, without the folders that all of them share. */
strings label_runs(char *const *paths, size_t count);

#endif
