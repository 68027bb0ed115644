/* The MLflow sink over MLflow's Python client, for the URIs that the C library cannot reach. */
#ifndef EXT_MLFLOW_H
#define EXT_MLFLOW_H

#include "module.h"

#include "steptally/sink.h"

/* 1 if the sink named `name` needs Python, and `sink` has been filled; 0 if the C library takes the
 * name as it is; -1 with an exception set. */
int ext_mlflow_sink(const char *name, tally_sink *sink);

#endif
