/* Points on their way to the server, in batches within its limits, each point once. */
#ifndef TALLY_SINKS_MLFLOW_BATCH_H
#define TALLY_SINKS_MLFLOW_BATCH_H

#include "sinks/mlflow/keys.h"
#include "sinks/mlflow/stored.h"

/* All zeros is ready for tally_mlflow_batch_start. */
typedef struct tally_mlflow_batch {
    tally_mlflow_keys keys;
    bool in_doubt; /* The server may have the next points already. */
    tally_mlflow_stored stored;
    size_t max_bytes; /* Of a request. It shrinks if a gateway takes less than MLflow would. */
    size_t count;
    tally_mlflow_point points[TALLY_MLFLOW_BATCH_POINTS];
} tally_mlflow_batch;

/* Forgets all, and gets ready to add to `run`, the reply to runs/get. */
tally_status tally_mlflow_batch_start(tally_mlflow_batch *batch, tally_reply run,
                                      tally_error *error);

/* Adds a point of the series `name`, whose key it fills in. A full batch is sent first. */
tally_status tally_mlflow_batch_add(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                                    const char *name, tally_mlflow_point point, tally_error *error);

tally_status tally_mlflow_batch_send(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                                     tally_error *error);

void tally_mlflow_batch_free(tally_mlflow_batch *batch);

#endif
