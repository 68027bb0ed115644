/* The config as params. Those are write-once, so a value that changes becomes a tag. */
#ifndef TALLY_SINKS_MLFLOW_PARAMS_H
#define TALLY_SINKS_MLFLOW_PARAMS_H

#include "sinks/mlflow/remote.h"

/* Sends what the MLflow run lacks of the whole config. */
tally_status tally_mlflow_send_config(tally_mlflow_remote *remote, const tally_setting *settings,
                                      size_t count, tally_error *error);

#endif
