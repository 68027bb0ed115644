/* The MLflow run that a run is delivered to: finding or making it, its status, params and tags. */
#ifndef TALLY_SINKS_MLFLOW_REMOTE_H
#define TALLY_SINKS_MLFLOW_REMOTE_H

#include "sinks/mlflow/api.h"

/* The tag that holds `identity`, by which the MLflow run is found again. */
#define TALLY_MLFLOW_ID_TAG "steptally.run_id"

/* Sets `run_id` to MLFLOW_RUN_ID, the run that an earlier try made, or a new one. */
tally_status tally_mlflow_find_run(tally_mlflow_api *api, tally_error *error);

/* The caller frees `*reply`. A deleted run is a failure. */
tally_status tally_mlflow_get_run(tally_mlflow_api *api, tally_reply *reply, tally_error *error);
/* In that reply: the run's "metrics" (the latest of each), "params" or "tags". */
tally_reply tally_mlflow_run_list(tally_reply reply, const char *list);
/* In that reply: a tag's value, or "". */
const char *tally_mlflow_run_tag(tally_reply reply, const char *key);

/* Sets the run of that reply to RUNNING, unless it is. */
tally_status tally_mlflow_set_running(tally_mlflow_api *api, tally_reply reply, tally_error *error);
tally_status tally_mlflow_set_ended(tally_mlflow_api *api, tally_outcome outcome,
                                    tally_error *error);

/* These settle `nesting` and `colons`. */
tally_status tally_mlflow_probe_nesting(tally_mlflow_api *api, tally_error *error);
tally_status tally_mlflow_probe_colons(tally_mlflow_api *api, tally_error *error);

/* Starts a runs/log-batch request. */
void tally_mlflow_request_batch(tally_mlflow_api *api);

/* Seconds since 1970 as MLflow's milliseconds, which cannot be negative. */
int64_t tally_mlflow_time(double seconds);

/* Params or tags on their way to the server, in batches within its limits. All zeros but `field` is
 * empty. Free `json` when done. */
typedef struct tally_mlflow_pairs {
    const char *field; /* "params" or "tags". */
    tally_buffer json;
    size_t count;
} tally_mlflow_pairs;

/* Adds a pair, and sends the batch if that fills it. */
tally_status tally_mlflow_pairs_add(tally_mlflow_pairs *pairs, tally_mlflow_api *api,
                                    const char *key, const char *value, tally_error *error);

/* Sends what there is. The batch is empty afterwards, also on failure. */
tally_status tally_mlflow_pairs_send(tally_mlflow_pairs *pairs, tally_mlflow_api *api,
                                     tally_error *error);

/* Sends what the MLflow run lacks of the whole config. */
tally_status tally_mlflow_send_config(tally_mlflow_api *api, const tally_setting *settings,
                                      size_t count, tally_error *error);

#endif
