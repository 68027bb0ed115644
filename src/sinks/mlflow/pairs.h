/* Params or tags on their way to the server, in batches within its limits. */
#ifndef TALLY_SINKS_MLFLOW_PAIRS_H
#define TALLY_SINKS_MLFLOW_PAIRS_H

#include "sinks/mlflow/remote.h"

/* All zeros but `field` is empty. Free `json` when done. */
typedef struct tally_mlflow_pairs {
    const char *field; /* "params" or "tags". */
    tally_buffer json;
    size_t count;
} tally_mlflow_pairs;

/* Adds a pair, and sends the batch if that fills it. */
tally_status tally_mlflow_pairs_add(tally_mlflow_pairs *pairs, tally_mlflow_remote *remote,
                                    const char *key, const char *value, tally_error *error);

/* Sends what there is. The batch is empty afterwards, also on failure. */
tally_status tally_mlflow_pairs_send(tally_mlflow_pairs *pairs, tally_mlflow_remote *remote,
                                     tally_error *error);

#endif
