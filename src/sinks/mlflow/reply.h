/* Looking into a JSON reply. What is missing, or of another type, reads as empty, so that a caller
 * follows a whole path and checks once. MLflow itself leaves empty lists out. */
#ifndef TALLY_SINKS_MLFLOW_REPLY_H
#define TALLY_SINKS_MLFLOW_REPLY_H

#include "base/json_library.h"

/* All zeros is a missing value. */
typedef struct tally_reply {
    const tally_jansson *jansson;
    void *node;
} tally_reply;

/* TALLY_FORMAT unless the text is a JSON object. The caller frees `*reply`. */
tally_status tally_reply_parse(const tally_jansson *jansson, const char *text, size_t length,
                               tally_reply *reply);
/* Ends the life of all that was taken from the reply, and leaves it missing. */
void tally_reply_free(tally_reply *reply);

tally_reply tally_reply_member(tally_reply object, const char *key);
size_t tally_reply_count(tally_reply list);
tally_reply tally_reply_item(tally_reply list, size_t index);

/* Members as C values. Numbers may also come as strings, such as "NaN". */
const char *tally_reply_text(tally_reply object, const char *key);
int64_t tally_reply_int(tally_reply object, const char *key);
double tally_reply_double(tally_reply object, const char *key);

#endif
