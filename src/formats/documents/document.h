/* What the kinds of JSON document have in common, as a table's records. */
#ifndef TALLY_FORMATS_DOCUMENTS_DOCUMENT_H
#define TALLY_FORMATS_DOCUMENTS_DOCUMENT_H

#include "formats/documents/stream.h"
#include "formats/json_scanner.h"

/* A row, or one of Sacred's values. */
enum { TALLY_MAX_ELEMENT_BYTES = 16 << 20 };

/* The first member of each kind's own struct. */
typedef struct tally_document {
    tally_records records;
    tally_json_scanner scanner;
} tally_document;

/* `own` has the lines, and the kind's `next`, `rewind` and `free`. */
tally_document *tally_document_begin(tally_document *document, tally_records own);
/* Frees it too. */
void tally_document_free(tally_records *records);

typedef enum tally_element { TALLY_ELEMENT, TALLY_LIST_END, TALLY_LIST_CUT } tally_element;

/* Within a list: makes its next element the text of the lines, and gives the line where it starts.
 * It stops before a list's end. */
tally_status tally_next_element(tally_lines *lines, tally_element *found, uint64_t *line,
                                tally_error *error);

/* Within an object: goes to the value of its next member, whose first character it gives, and
 * copies the member's key. That character is 0 if no member follows. */
tally_status tally_next_member(tally_document *document, tally_buffer *key, char *first,
                               tally_error *error);

/* `first` is the first character of the member's value. */
typedef bool tally_member_test(const tally_buffer *key, char first);

/* Within an object: goes to the value of the next member that `is_wanted`, which may be NULL for
 * none. It gives up at the object's end, or `limit` bytes into the file. */
tally_status tally_find_member(tally_document *document, tally_member_test *is_wanted,
                               uint64_t limit, bool *found, tally_error *error);

/* Within the outermost object: passes the rest of it. Any text after it counts as unreadable. */
tally_status tally_document_end_object(tally_document *document, tally_error *error);

/* Adds the cells of the value that is next in the scanner. `*is_sound` becomes false if it is not
 * JSON. */
tally_status tally_document_take_cells(tally_document *document, const char *name, bool *is_sound,
                                       tally_error *error);

#endif
