/* The config of another tool's run, from a YAML or JSON file beside its log.
 *
 * It is the first that has any settings, of the tool's own files and then those of any tool, as
 * tools.c lists them. A log that is opened as a file takes one only if that table has its name. */
#ifndef TALLY_FORMATS_CONFIG_FILE_H
#define TALLY_FORMATS_CONFIG_FILE_H

#include "formats/tools.h"

enum { TALLY_MAX_CONFIG_FILE_BYTES = 4 << 20 };

/* All zeros is for a run that has none to look for. */
typedef struct tally_config_file {
    const tally_tool *tool; /* That wrote the log. */
    char *folder;

    uint32_t stamp; /* Of the sizes and times of all the files that might be it; 0 for none. */
    char *path;     /* Of the one that was read or refused, or NULL. */
    char *refusal;  /* Why, or NULL. */
    tally_config config;
} tally_config_file;

void tally_config_file_free(tally_config_file *file);

/* Reads it if it is new or has changed, and lays its settings over those in the findings. It fails
 * only for want of memory. */
tally_status tally_config_file_apply(tally_config_file *file, tally_findings *findings,
                                     tally_error *error);

/* Notes where the config is from, or why it was left out. */
void tally_config_file_report(const tally_config_file *file, tally_findings *findings);

#endif
