/* The page of web/ as one document, with its style and its script inside. */
#ifndef TALLY_VIEW_PAGE_H
#define TALLY_VIEW_PAGE_H

#include "base/buffer.h"

/* Adds the document. With `answers`, a JSON text, it is a report; with NULL it asks a server. */
void tally_put_page(tally_buffer *out, const char *answers);

/* Adds the content security policy that the document states, for a server to send as well. */
void tally_put_page_policy(tally_buffer *out, bool is_live);

#endif
