/* A histogram, a text, a table or an image in brief. Of a large one, only the size is told.
 *
 * Large is over 256 KiB, and a text is cut after 160 characters. In JSON an item has step, rank,
 * bytes and, if it was read: for a histogram count, nonfinite, min, max and sum; for a text, text,
 * whole; for a table columns and row_count; for an image type, width, height and caption. */
#ifndef CLI_TEXT_ATTACHMENTS_H
#define CLI_TEXT_ATTACHMENTS_H

#include "steptally/read.h"
#include "view/text/json.h"

/* A new string for one line, which loses its end to fit `width`. `reader` has listed it. */
char *describe_attachment(tally_reader *reader, tally_attachment listed, int width);
/* Adds members to an open object: all but the name and the kind. */
void json_add_attachment(tally_json *document, tally_reader *reader, tally_attachment listed);

#endif
