/* The client for http and https, over libcurl. */
#ifndef TALLY_SINKS_MLFLOW_HTTP_H
#define TALLY_SINKS_MLFLOW_HTTP_H

#include "sinks/mlflow/settings.h"
#include "steptally/mlflow.h"

/* `settings` must outlive the client. libcurl is loaded when the client is opened. */
tally_status tally_mlflow_http_client(const tally_mlflow_settings *settings,
                                      tally_mlflow_client *client, tally_error *error);

#endif
