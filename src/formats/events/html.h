/* A text or a table as what TensorBoard's page shows unchanged.
 *
 * The page renders Markdown, which leaves a block of HTML alone. The block is one line, because a
 * fence at the start of a line would count even there. It is no <pre>, which would not wrap. */
#ifndef TALLY_FORMATS_EVENTS_HTML_H
#define TALLY_FORMATS_EVENTS_HTML_H

#include "base/buffer.h"

void tally_events_put_html(tally_buffer *out, const tally_attachment *item);

#endif
