/* What reading has found out about a run, other than its rows: names, config, state and notes. */
#ifndef TALLY_FORMATS_FINDINGS_H
#define TALLY_FORMATS_FINDINGS_H

#include <inttypes.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/config.h"
#include "steptally/read.h"

enum { TALLY_MAX_NOTES = 100, TALLY_FOREIGN_ID_SIZE = 128 };

#define TALLY_NOTE_DAMAGE "damage"
#define TALLY_NOTE_CUT "cut"
#define TALLY_NOTE_SKIPPED "skipped"
#define TALLY_NOTE_TEXT "text"
#define TALLY_NOTE_INFO "info"

typedef struct tally_findings {
    const char *format;
    char run_id[TALLY_FOREIGN_ID_SIZE]; /* Empty if the format has none. */
    tally_run_state state;
    double start_time;
    double update_time;
    bool has_epochs;
    bool has_wall_times;
    tally_names names;
    tally_config config;

    tally_note notes[TALLY_MAX_NOTES + 1];
    size_t note_count;
    uint64_t unlisted_notes;
    bool notes_failed; /* Memory was short for one. */

    /* Points that a format stores one by one share a row only if their times are the same. */
    bool exact_times;
    tally_progress_hook on_progress;
    void *progress_context;
    double progress_due;
} tally_findings;

void tally_findings_free(tally_findings *findings);

/* The number of the series that a file calls `text`, which is first made a name that a run log can
 * hold: UTF-8, not empty, and not that of a row's field. */
tally_status tally_find_series(tally_findings *findings, const char *text, size_t length,
                               uint32_t *series, tally_error *error);

/* Appends `text` as UTF-8, taking any byte that is not to be Windows-1252, and a NUL as U+FFFD. */
void tally_put_repaired(tally_buffer *out, const char *text, size_t length);

void tally_note_change_time(tally_findings *findings, const struct stat *file);

/* TALLY_INTERRUPTED if the caller's hook asks to stop. It reads a clock, so call it by the block.
 */
tally_status tally_report_progress(tally_findings *findings, uint64_t done, uint64_t total,
                                   tally_error *error);

/* ---- Notes ---- */

void tally_add_note(tally_findings *findings, const char *kind, const char *format, ...)
    TALLY_PRINTF(3);
void tally_clear_notes(tally_findings *findings);
/* Adds the note that counts those past the limit. Fails if any note was lost for want of memory. */
tally_status tally_finish_notes(tally_findings *findings, tally_error *error);

/* How often something was met, and where first: a note's content in constant memory. */
typedef struct tally_sightings {
    uint64_t count;
    uint64_t first;
} tally_sightings;

static inline void tally_sight(tally_sightings *sightings, uint64_t place) {
    if (!sightings->count++)
        sightings->first = place;
}

/* If there are any, notes "PATH, line 7 and 2 more: " and then the message. */
void tally_note_lines(tally_findings *findings, const char *kind, const char *path,
                      tally_sightings lines, const char *format, ...) TALLY_PRINTF(5);

static inline const char *tally_plural(uint64_t count) { return count == 1 ? "" : "s"; }

/* ---- Settings, gathered for one merge into the config. All zeros is none. ---- */

typedef struct tally_setting_list {
    tally_setting *settings;
    size_t count;
    size_t capacity;
} tally_setting_list;

/* `value` gives the kind and the number. A key that is too long is cut. False if memory is short.
 */
bool tally_list_setting(tally_setting_list *list, tally_cursor key, tally_setting value,
                        tally_cursor text);
/* Empties the list, into the config if `status` is TALLY_OK. Returns the first failure. */
tally_status tally_adopt_settings(tally_findings *findings, tally_setting_list *list,
                                  tally_status status, tally_error *error);

#endif
