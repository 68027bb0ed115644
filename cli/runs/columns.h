/* The results and settings that a user asks for: NAME, min:NAME, max:NAME and KEY, as globs.
 *
 * A series that is really named min:NAME or max:NAME stands for itself. */
#ifndef CLI_RUNS_COLUMNS_H
#define CLI_RUNS_COLUMNS_H

#include "text/text.h"
#include "view/runs/results.h"
#include "view/runs/settings.h"

typedef struct result_column {
    char *title;
    const char *series; /* The end of the title. */
    tally_result_kind kind;
} result_column;

typedef struct result_columns {
    result_column *items;
    size_t count, capacity;
} result_columns;

/* A pattern that starts with min: or max: asks for best values, unless it matches one of the
 * series `names` as it stands. Gives the patterns of the series to read, which are more than were
 * given if any asks for best values. While the names are unknown, pass none. */
strings series_patterns(const strings *patterns, const strings *names);

/* In the order of the patterns, and then of `names`. Ends the program if one matches nothing. */
result_columns choose_results(const strings *patterns, const strings *names);

/* Whether the pattern chooses this column. */
bool is_named(const result_column *column, const char *pattern, const strings *names);

/* The lines of `configs` whose keys match, likewise, and then NULL. `option` is for the message. */
const tally_config_line **choose_settings(const char *option, const strings *patterns,
                                          const tally_config_table *configs);

/* Ends the program unless a run has exactly this key. */
void require_setting(const char *option, const char *key, const tally_config_table *configs);

#endif
