#include "formats/notes.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/utf8.h"

enum { NOTE_BYTES = 1024 };

static void keep_note(tally_findings *findings, const char *kind, char *message) {
    tally_utf8_make_printable(message);
    char *copy = strdup(message);
    if (copy)
        findings->notes[findings->note_count++] = (tally_note){kind, copy};
    else
        findings->notes_failed = true;
}

void tally_add_note(tally_findings *findings, const char *kind, const char *format, ...) {
    if (findings->note_count >= TALLY_MAX_NOTES) {
        findings->unlisted_notes++;
        return;
    }
    char message[NOTE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    keep_note(findings, kind, message);
}

void tally_note_lines(tally_findings *findings, const char *kind, const char *path,
                      tally_sightings lines, const char *format, ...) {
    if (!lines.count)
        return;
    char message[NOTE_BYTES], more[40] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (lines.count > 1)
        snprintf(more, sizeof more, " and %" PRIu64 " more", lines.count - 1);
    tally_add_note(findings, kind, "%s, line %" PRIu64 "%s: %s", path, lines.first, more, message);
}

void tally_note_damage(tally_findings *findings, const char *path, tally_sightings places,
                       uint64_t bytes) {
    if (places.count)
        tally_add_note(findings, TALLY_NOTE_DAMAGE,
                       "%s is damaged: left out %" PRIu64 " byte%s in %" PRIu64
                       " place%s, from byte %" PRIu64 " on",
                       path, bytes, tally_plural(bytes), places.count, tally_plural(places.count),
                       places.first);
}

void tally_note_cut(tally_findings *findings, const char *kind, const char *path, uint64_t bytes) {
    tally_add_note(findings, kind,
                   "%s is cut short or still being written: left out an incomplete record of "
                   "%" PRIu64 " byte%s at its end",
                   path, bytes, tally_plural(bytes));
}

void tally_note_oversized(tally_findings *findings, const char *path, tally_sightings records,
                          int limit_bytes) {
    if (records.count)
        tally_add_note(
            findings, TALLY_NOTE_INFO,
            "%s: left out %" PRIu64 " record%s of more than %d MiB, from byte %" PRIu64 " on", path,
            records.count, tally_plural(records.count), limit_bytes >> 20, records.first);
}

void tally_clear_notes(tally_findings *findings) {
    while (findings->note_count)
        free((void *)findings->notes[--findings->note_count].message);
    findings->unlisted_notes = 0;
    findings->notes_failed = false;
}

tally_status tally_finish_notes(tally_findings *findings, tally_error *error) {
    if (findings->unlisted_notes) {
        char message[NOTE_BYTES];
        snprintf(message, sizeof message, "and %" PRIu64 " more note%s about the run's files",
                 findings->unlisted_notes, tally_plural(findings->unlisted_notes));
        keep_note(findings, TALLY_NOTE_SKIPPED, message);
    }
    return findings->notes_failed ? tally_fail_memory(error) : TALLY_OK;
}
