/* Walking through a JSON document of any size, with no more than one of its values in memory.
 *
 * It only finds where values end. The scanner of json_scanner.h takes them apart. */
#ifndef TALLY_FORMATS_DOCUMENTS_STREAM_H
#define TALLY_FORMATS_DOCUMENTS_STREAM_H

#include "formats/table/lines.h"

/* The file and its encoding are those of `lines`, whose number is that of the line it stands on,
 * less 1. Save and restore its place as theirs. */

/* Passes remarks: comments, and other lines that start with no bracket and hold no digit, such as a
 * Markdown fence. It stops after TALLY_MAX_REMARK_LINES, and adds them to `passed` unless that is
 * NULL. */
tally_status tally_stream_pass_remarks(tally_lines *lines, tally_sightings *passed,
                                       tally_error *error);
/* Goes to where a document would start: after any byte-order mark, and any remarks. */
tally_status tally_stream_start(tally_lines *lines, tally_sightings *passed, tally_error *error);
/* After a value: whether only remarks follow. One that `may_be_row` is not alone if a line end
 * follows, as JSONL may go on there, unless a fence then closes it. */
tally_status tally_stream_is_alone(tally_lines *lines, bool may_be_row, bool *is_alone,
                                   tally_error *error);

/* Passes white space, and gives the next character: 0 at the end, and '?' for any beyond ASCII. */
tally_status tally_stream_peek(tally_lines *lines, char *next, tally_error *error);
/* Passes the character that was peeked. */
static inline void tally_stream_pass(tally_lines *lines) {
    lines->input.at += lines->encoding.width;
}
/* Passes the next character if it is this one. `taken` may be NULL. */
tally_status tally_stream_take(tally_lines *lines, char character, bool *taken, tally_error *error);

typedef enum tally_value_end {
    TALLY_VALUE_WHOLE,
    TALLY_VALUE_CUT,     /* The file ends within it. */
    TALLY_VALUE_TOO_LONG /* It is longer than the limit. */
} tally_value_end;

/* Each starts at a value's first character, and passes the value. Where that is not whole, the
 * place is somewhere within it. The second also makes a whole one the text of `lines`. */
tally_status tally_stream_skip(tally_lines *lines, uint64_t limit, tally_value_end *end,
                               tally_error *error);
tally_status tally_stream_read(tally_lines *lines, uint64_t limit, tally_value_end *end,
                               tally_error *error);

#endif
