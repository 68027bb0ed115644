/* Notes: what the user should hear about the files that were read. */
#ifndef TALLY_FORMATS_NOTES_H
#define TALLY_FORMATS_NOTES_H

#include <inttypes.h>

#include "formats/findings.h"

#define TALLY_NOTE_DAMAGE "damage"
#define TALLY_NOTE_CUT "cut"
#define TALLY_NOTE_SKIPPED "skipped"
#define TALLY_NOTE_TEXT "text"
#define TALLY_NOTE_INFO "info"

void tally_add_note(tally_findings *findings, const char *kind, const char *format, ...)
    TALLY_PRINTF(3);
void tally_clear_notes(tally_findings *findings);
/* Adds the note that counts those past the limit. Fails if any note was lost for want of memory. */
tally_status tally_finish_notes(tally_findings *findings, tally_error *error);

/* How often something was met, and where first: a note's content in constant memory. */
typedef struct tally_sightings {
    uint64_t count;
    uint64_t first;
    uint64_t last;
} tally_sightings;

static inline void tally_sight(tally_sightings *sightings, uint64_t place) {
    if (!sightings->count++)
        sightings->first = place;
    sightings->last = place;
}

/* If there are any, notes "PATH, line 7 and 2 more: " and then the message. */
void tally_note_lines(tally_findings *findings, const char *kind, const char *path,
                      tally_sightings lines, const char *format, ...) TALLY_PRINTF(5);
void tally_note_damage(tally_findings *findings, const char *path, tally_sightings places,
                       uint64_t bytes);
void tally_note_cut(tally_findings *findings, const char *kind, const char *path, uint64_t bytes);
void tally_note_oversized(tally_findings *findings, const char *path, tally_sightings records,
                          int limit_bytes);

static inline const char *tally_plural(uint64_t count) { return count == 1 ? "" : "s"; }

#endif
