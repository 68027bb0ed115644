/* What is known of the tools that write training logs: one table, with a line for each. */
#ifndef TALLY_FORMATS_TOOLS_H
#define TALLY_FORMATS_TOOLS_H

#include "formats/source.h"

enum { TALLY_MOST_WORDS = 8 };

/* It ends with NULL. */
typedef const char *tally_words[TALLY_MOST_WORDS + 1];

/* Any field but the name may be left out. */
typedef struct tally_tool {
    const char *name;

    /* ---- Its folder ---- */
    /* Names of its log, the best first. One may have a "*", and a subfolder's ends in "/". After
     * a subfolder with a "*", a path to the log in it may follow. */
    tally_words logs;
    tally_words beside; /* The folder must also hold one of these paths. */
    /* Other files have such names too, so this one must start as a table with steps or epochs. */
    bool has_common_name;
    /* Reads the whole folder. Without one the log is read, in the format that its content shows. */
    const tally_format *format;
    tally_words copies;     /* Subfolders with copies of the run's other logs, which are no runs. */
    tally_words links;      /* Symbolic links to a run, which lie beside it. */
    bool has_metric_tables; /* The log is a subfolder of tables, which are read as one run. */
    tally_words configs;    /* Paths from the log's folder. They come before any tool's. */

    /* ---- Its keys, which count in any table: the best first, and in lower case ----
     * One that ends in "?" has other meanings too, so its values must bear it out. */
    tally_words steps;
    tally_words epochs;
    tally_words counts; /* Series that are the step too, where no other key tells lines apart. */
    tally_words times;
    tally_words names; /* In a table with a line a point: the series' name, and its value. */
    tally_words values;

    /* ---- Its habits ----
     * They count in a table with all of these keys, or with the first and the name of its log. */
    tally_words usual_keys;
    bool writes_only_jsonl;
    const char *config_key;  /* What the keys of its settings start with, in any line. */
    const char *config_line; /* A line with this key is all settings. */
    /* A training line has one of these keys, with the value after any "=". Others are validation.
     */
    tally_words training;
} tally_tool;

/* In order of preference, for a folder with several logs and a table with several such keys. */
extern const tally_tool tally_tools[];
extern const size_t tally_tool_count;

/* The last line, which has what many tools share. */
static inline const tally_tool *tally_any_tool(void) { return &tally_tools[tally_tool_count - 1]; }

/* Whether a name in a folder fits one of a tool's `logs`. */
bool tally_fits_log(const char *name, const char *log);
bool tally_is_log_of(const tally_tool *tool, const char *path);
/* The first that gives its log such a name, or NULL. */
const tally_tool *tally_tool_with_log(const char *path);

#endif
