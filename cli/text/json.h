/* Printing a JSON document. */
#ifndef CLI_TEXT_JSON_H
#define CLI_TEXT_JSON_H

#include "text/text.h"
#include "view/text/json.h"

/* Finishes it as a line of standard output. */
void json_print(tally_json *document);

#endif
