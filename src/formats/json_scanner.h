/* Takes JSON apart into named leaves, without building a tree.
 *
 * Logs are not strict JSON: Python writes NaN and Infinity bare, and ints of any size, and print()
 * puts single quotes around strings. A function that returns false has met something else, or the
 * end of the text, unless `past_limit` or `out_of_memory` is set. */
#ifndef TALLY_FORMATS_JSON_SCANNER_H
#define TALLY_FORMATS_JSON_SCANNER_H

#include "formats/table/records.h"

enum { TALLY_MAX_JSON_DEPTH = 64, TALLY_MAX_LIST_LENGTH = 256 };

/* All zeros is ready to start. */
typedef struct tally_json_scanner {
    tally_text rest;
    const char *past_limit; /* Why what may well be JSON was refused. */
    bool out_of_memory;

    tally_buffer name;    /* Of the value that is being taken. */
    tally_buffer strings; /* Those that had escapes. It has room for all, so it never moves. */
} tally_json_scanner;

void tally_json_scanner_free(tally_json_scanner *scanner);
/* The text is borrowed. Strings and leaves live as long as it does, and until the next start. */
void tally_json_start(tally_json_scanner *scanner, tally_text text);

/* The next character that is not white space, or 0 at the end. */
static inline char tally_json_peek(tally_json_scanner *scanner) {
    for (tally_text *rest = &scanner->rest; rest->length; tally_text_drop(rest, 1)) {
        char next = *rest->at;
        if (next > ' ' || (next != ' ' && next != '\t' && next != '\n' && next != '\r'))
            return next;
    }
    return 0;
}

static inline bool tally_json_take(tally_json_scanner *scanner, char character) {
    if (tally_json_peek(scanner) != character)
        return false;
    tally_text_drop(&scanner->rest, 1);
    return true;
}

/* Without its quotes and escapes. It holds no NUL. */
bool tally_json_take_string(tally_json_scanner *scanner, tally_text *string);
/* False for any other value. */
bool tally_json_take_number(tally_json_scanner *scanner, double *number);
/* Of any depth. Within brackets, only the strings and the brackets' balance are checked. */
bool tally_json_skip_value(tally_json_scanner *scanner);

/* Is given a leaf, whose column is not set. The name lives until it returns; false stops the scan.
 */
typedef bool (*tally_leaf_visitor)(void *context, tally_text name, const tally_cell *leaf);

/* Visits the leaves of any value, which is called `name`; that may be empty. Levels are joined by
 * "/". A list of up to TALLY_MAX_LIST_LENGTH numbers gives name/0, name/1 and so on, and any other
 * list is one leaf. An empty string is none. */
bool tally_json_take_value(tally_json_scanner *scanner, tally_text name, tally_leaf_visitor visit,
                           void *context);
/* The same, but the leaves are added to the record's cells, and their names to its columns. */
bool tally_json_take_cells(tally_json_scanner *scanner, tally_text name, tally_records *records);

#endif
