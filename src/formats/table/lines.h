/* The lines of a text file, as UTF-8, whatever their encoding and their line ends. */
#ifndef TALLY_FORMATS_TABLE_LINES_H
#define TALLY_FORMATS_TABLE_LINES_H

#include "formats/encoding.h"
#include "formats/input.h"
#include "formats/text.h"

enum { TALLY_MAX_LINE_BYTES = 64 << 20 };
/* Of other text above JSON, and below a document. Blank ones do not count. */
enum { TALLY_MAX_REMARK_LINES = 31 };

typedef struct tally_line_place {
    uint64_t offset;
    uint64_t number; /* Of the line before it; the first line is 1. */
} tally_line_place;

typedef struct tally_lines {
    tally_input input;
    tally_encoding encoding;
    bool big_endian;
    tally_buffer converted;

    /* The line last read. Its text lives until the next call. */
    tally_text text;    /* `at` is NULL at the end. Without its line end or a byte-order mark. */
    const char *ending; /* "" for a last line that has none. */
    uint64_t number;
    bool has_nul;
} tally_lines;

tally_status tally_lines_open(tally_lines *lines, const char *path, tally_findings *findings,
                              tally_error *error);
void tally_lines_free(tally_lines *lines);
tally_status tally_lines_next(tally_lines *lines, tally_error *error);

/* For a reader that does not go by lines: a code unit of the file, and some of them as the text. */
uint32_t tally_unit_at(const tally_lines *lines, const uint8_t *bytes);
tally_status tally_lines_set_text(tally_lines *lines, const uint8_t *bytes, size_t length,
                                  tally_error *error);

static inline tally_line_place tally_lines_place(const tally_lines *lines) {
    return (tally_line_place){tally_input_offset(&lines->input), lines->number};
}

static inline void tally_lines_seek(tally_lines *lines, tally_line_place place) {
    tally_input_seek(&lines->input, place.offset);
    lines->number = place.number;
}

#endif
