#include "formats/findings.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/utf8.h"

#define PROGRESS_SECONDS 0.05
enum { NOTE_BYTES = 1024 };

void tally_findings_free(tally_findings *findings) {
    tally_clear_notes(findings);
    tally_names_free(&findings->names);
    tally_config_free(&findings->config);
}

void tally_note_change_time(tally_findings *findings, const struct stat *file) {
    double changed = (double)file->st_mtim.tv_sec + (double)file->st_mtim.tv_nsec * 1e-9;
    if (changed > findings->update_time)
        findings->update_time = changed;
}

tally_status tally_report_progress(tally_findings *findings, uint64_t done, uint64_t total,
                                   tally_error *error) {
    if (!findings->on_progress || tally_steady_time() < findings->progress_due)
        return TALLY_OK;
    findings->progress_due = tally_steady_time() + PROGRESS_SECONDS;
    double fraction = done < total ? (double)done / (double)total : 1;
    if (!findings->on_progress(findings->progress_context, fraction))
        return tally_fail(error, TALLY_INTERRUPTED, "reading was interrupted");
    return TALLY_OK;
}

/* ---- Names ---- */

static uint32_t from_windows_1252(uint8_t byte) {
    static const uint16_t from_0x80[32] = {
        0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD, 0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178};
    return byte < 0x80 ? 0xFFFD : byte < 0xA0 ? from_0x80[byte - 0x80] : byte;
}

void tally_put_repaired(tally_buffer *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t point = 0;
        size_t width = tally_utf8_decode(text + at, length - at, &point);
        if (!width || !point)
            point = from_windows_1252((uint8_t)text[at]);
        char bytes[TALLY_UTF8_MAX];
        tally_put_bytes(out, bytes, tally_utf8_encode(point, bytes));
        at += width ? width : 1;
    }
}

static bool is_row_field(const char *text, size_t length) {
    static const char *const fields[] = {"step", "epoch", "wall_time"};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (length == strlen(fields[i]) && memcmp(text, fields[i], length) == 0)
            return true;
    return false;
}

static tally_status add_series(tally_names *names, tally_buffer *name, uint32_t *series,
                               tally_error *error) {
    const char *text = tally_buffer_text(name);
    if (!text)
        return tally_fail_memory(error);
    if (name->length > TALLY_MAX_SERIES_BYTES)
        return tally_fail(error, TALLY_FORMAT, "the name \"%.60s...\" is longer than %d bytes",
                          text, TALLY_MAX_SERIES_BYTES);
    *series = tally_names_add(names, text, name->length);
    if (*series == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (names->count > TALLY_MAX_SERIES)
        return tally_fail(error, TALLY_FORMAT, "the run has more than %d series", TALLY_MAX_SERIES);
    return TALLY_OK;
}

tally_status tally_find_series(tally_findings *findings, const char *text, size_t length,
                               uint32_t *series, tally_error *error) {
    tally_buffer name = {0};
    if (!length)
        tally_put_text(&name, "unnamed");
    else if (is_row_field(text, length))
        tally_put_text(&name, "logged/");
    tally_put_repaired(&name, text, length);
    tally_status status = add_series(&findings->names, &name, series, error);
    tally_buffer_free(&name);
    return status;
}

/* ---- Notes ---- */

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

/* ---- Settings ---- */

/* A string that the caller frees, or NULL. */
static char *repaired_copy(tally_cursor text, size_t limit) {
    tally_buffer copy = {0};
    tally_put_repaired(&copy, (const char *)text.at, tally_cursor_left(&text));
    if (!copy.failed && copy.length > limit)
        for (copy.length = limit; (copy.data[copy.length] & 0xC0) == 0x80;)
            copy.length--;
    tally_put_u8(&copy, 0);
    if (copy.failed)
        tally_buffer_free(&copy);
    return (char *)copy.data;
}

bool tally_list_setting(tally_setting_list *list, tally_cursor key, tally_setting value,
                        tally_cursor text) {
    if (!TALLY_RESERVE(list->settings, list->capacity, list->count + 1))
        return false;
    value.key = repaired_copy(key, TALLY_MAX_KEY_BYTES);
    value.text = repaired_copy(text, TALLY_MAX_CONFIG_BYTES);
    list->settings[list->count++] = value;
    return value.key && value.text;
}

tally_status tally_adopt_settings(tally_findings *findings, tally_setting_list *list,
                                  tally_status status, tally_error *error) {
    if (status == TALLY_OK)
        status = tally_config_merge(&findings->config, list->settings, list->count, error);
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->settings[i].key);
        free((void *)list->settings[i].text);
    }
    free(list->settings);
    *list = (tally_setting_list){0};
    return status;
}
