#include "text/json.h"

#include <stdio.h>

#include "messages/progress.h"

void json_print(tally_json *document) {
    tally_buffer line = {0};
    tally_json_finish(document, &line);
    progress_clear();
    puts(text_of(&line));
    tally_buffer_free(&line);
}
