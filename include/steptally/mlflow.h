/* For language bindings: the MLflow sink over a client of the caller's.
 *
 * The sink named "mlflow:URI" speaks HTTP itself. Any other store, and authentication that needs a
 * plug-in, takes a client that answers the same REST calls. Batches, names, retries and resuming
 * stay with the sink. */
#ifndef STEPTALLY_MLFLOW_H
#define STEPTALLY_MLFLOW_H

#include "steptally/sink.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally_mlflow_reply {
    size_t size;
    int status;       /* As in HTTP. */
    const char *body; /* JSON. The client owns it, until its next call. */
    size_t length;
    double retry_after; /* Seconds; 0 if the server named none. */
} tally_mlflow_reply;

typedef struct tally_mlflow_client {
    size_t size;
    void *self; /* Passed to the functions below. */

    /* As in tally_sink. `uri` is the tracking URI, with any credentials that it was given with. */
    tally_status (*open)(void *self, const char *uri, tally_sink_context *context,
                         tally_error *error);
    /* On the sink's thread. `path` follows "api/2.0/mlflow/" and includes the query. `body` is the
     * JSON of a POST, or NULL for a GET. Any answer, a refusal too, is TALLY_OK. Without an answer,
     * return TALLY_IO, or TALLY_INVALID if trying again cannot help. */
    tally_status (*call)(void *self, const char *path, const char *body, tally_mlflow_reply *reply,
                         tally_error *error);
    void (*release)(void *self); /* As in tally_sink. */
} tally_mlflow_client;

/* Whether the sink cannot reach `uri` by itself. NULL stands for MLFLOW_TRACKING_URI. */
TALLY_API bool tally_mlflow_needs_client(const char *uri);

/* Fills `sink`, for use as a custom sink. It copies `client` and releases it, also on failure. */
TALLY_API tally_status tally_mlflow_client_sink(const char *uri, const tally_mlflow_client *client,
                                                tally_sink *sink, tally_error *error);

#ifdef __cplusplus
}
#endif

#endif
