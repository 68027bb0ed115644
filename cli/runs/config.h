/* A run's config as text, and the configs of several runs side by side. */
#ifndef CLI_RUNS_CONFIG_H
#define CLI_RUNS_CONFIG_H

#include "base/buffer.h"
#include "steptally/read.h"

/* The setting without its secrets, as all output shows it. It lasts until `space` is used again. */
tally_setting shown_setting(const tally_setting *setting, tally_buffer *space);

/* The value as people read it, in a new string. */
char *setting_text(const tally_setting *setting);

typedef struct config_line {
    char *key;
    char **texts; /* By run, and NULL where a run lacks the key. */
    char **jsons; /* Likewise. */
    char *first;  /* The first text with its secrets, which may be all that differs. */
    bool differs;
} config_line;

/* Set `run_count`, and leave the rest zero. Once the last run is added, the lines are sorted. */
typedef struct config_table {
    size_t run_count, runs_added;
    config_line *lines;
    size_t count, capacity;
} config_table;

void config_table_add(config_table *configs, const tally_run_info *info);

#endif
