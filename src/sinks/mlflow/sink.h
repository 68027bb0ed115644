/* The sink that delivers a run to MLflow. */
#ifndef TALLY_SINKS_MLFLOW_SINK_H
#define TALLY_SINKS_MLFLOW_SINK_H

#include "steptally/sink.h"

/* Fills `sink` for an http or https URI; NULL stands for MLFLOW_TRACKING_URI. It checks the
 * settings, and touches neither the network nor the run's folder. */
tally_status tally_mlflow_sink(const char *uri, tally_sink *sink, tally_error *error);

#endif
