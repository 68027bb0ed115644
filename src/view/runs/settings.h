/* A run's config as text and without its secrets, and the configs of several runs side by side. */
#ifndef TALLY_VIEW_RUNS_SETTINGS_H
#define TALLY_VIEW_RUNS_SETTINGS_H

#include "base/buffer.h"

/* The value as people read it, in a new string. NULL if memory is short. */
char *tally_setting_text(const tally_setting *setting);
/* As tally_event_copy, but an event that tells of a changed setting loses its secrets. */
tally_event *tally_shown_event(const tally_event *event);

typedef struct tally_config_line {
    char *key;
    char **texts; /* By run, and NULL where a run lacks the key. */
    char **jsons; /* Likewise. */
    /* By run: a checksum of the text with its secrets, which may be all that differs. */
    uint64_t *checksums;
    bool differs;
} tally_config_line;

/* Set `run_count`, and leave the rest zero. The lines are in order of key. */
typedef struct tally_config_table {
    size_t run_count, runs_added;
    tally_config_line *lines;
    size_t count, capacity;
} tally_config_table;

/* Adds the next run. False if memory is short; the table is then only to be freed. */
bool tally_config_table_add(tally_config_table *configs, const tally_setting *settings,
                            size_t count);
void tally_config_table_free(tally_config_table *configs);

/* Whether two runs have the same value, or both have none. */
static inline bool tally_same_setting(const tally_config_line *line, size_t left, size_t right) {
    return line->checksums[left] == line->checksums[right];
}

#endif
