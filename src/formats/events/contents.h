/* Decoding the forms that an attachment's content has in an event file. */
#ifndef TALLY_FORMATS_EVENTS_CONTENTS_H
#define TALLY_FORMATS_EVENTS_CONTENTS_H

#include "base/attachments.h"

typedef enum tally_content_form {
    TALLY_FORM_ORIGINAL,       /* What tally_put_content wrote. */
    TALLY_FORM_ORIGINAL_IMAGE, /* A whole value, with the file and the rest of the original. */
    TALLY_FORM_LIMITS,         /* A HistogramProto. */
    TALLY_FORM_BUCKETS,        /* A tensor with a left edge, a right edge and a count to a line. */
    TALLY_FORM_STRING,
    TALLY_FORM_GRID, /* A tensor of strings, with two dimensions. */
    TALLY_FORM_FILE  /* PNG or JPEG. */
} tally_content_form;

/* The tensor's second dimension if it has just two; else 0. */
uint64_t tally_grid_width(tally_cursor tensor);

/* Adds `head` with this content. Gives TALLY_NO_MEMORY or TALLY_FORMAT, with no message. */
tally_status tally_decode_content(tally_content_form form, tally_cursor bytes,
                                  const tally_attachment *head, tally_attachments *list);

#endif
