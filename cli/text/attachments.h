/* A histogram, a text, a table or an image in brief. Of a large one, only the size is told. */
#ifndef CLI_TEXT_ATTACHMENTS_H
#define CLI_TEXT_ATTACHMENTS_H

#include "steptally/read.h"
#include "view/text/json.h"

/* A new string for one line, which loses its end to fit `width`. `reader` has listed it. */
char *describe_attachment(tally_reader *reader, tally_attachment listed, int width);
/* Adds members to an open object: all but the name and the kind. */
void json_add_attachment(tally_json *document, tally_reader *reader, tally_attachment listed);

#endif
