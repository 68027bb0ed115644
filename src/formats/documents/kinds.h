/* The kinds of JSON document. Each function gives records that are yet to be rewound, or NULL if
 * memory is short. */
#ifndef TALLY_FORMATS_DOCUMENTS_KINDS_H
#define TALLY_FORMATS_DOCUMENTS_KINDS_H

#include "formats/documents/document.h"

typedef enum tally_list_kind {
    TALLY_LIST_OF_ROWS,    /* Objects. The list is the whole document. */
    TALLY_LIST_OF_TRAINER, /* The same, as the member "log_history" of Trainer's state. */
    TALLY_LIST_OF_POINTS   /* TensorBoard's download: lists of a time, a step and a value. */
} tally_list_kind;

/* How far into Trainer's state its list must start. */
enum { TALLY_MAX_PREAMBLE_BYTES = 1 << 20 };

tally_document *tally_list_document(tally_lines *lines, tally_list_kind kind);

enum { TALLY_MAX_SACRED_METRICS = 1 << 14 };

/* Sacred's metrics.json: for each metric, lists of its "steps", "timestamps" and "values". */
tally_document *tally_sacred_document(tally_lines *lines);
/* Whether the document's first member is such a metric. */
tally_status tally_starts_as_sacred(tally_document *document, bool *is_sacred, tally_error *error);

/* An object with a member for each column, as Keras and pandas write, or with no member at all. */
tally_document *tally_columns_document(tally_lines *lines);
/* Whether the file of such a document is one, of at most TALLY_MAX_COLUMNS_BYTES. */
tally_status tally_holds_columns(tally_document *document, bool *holds, tally_error *error);

#endif
