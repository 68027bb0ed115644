/* Copies of a run's folder, which have the same run id and position, and of which only one may
 * continue the MLflow run.
 *
 * The mark on the server tells which: it has the last row delivered, and the folder of the job that
 * wrote that row. A folder yields if that row is not its own, or if it has gone its own way while
 * the marked folder still holds the run. A folder that was moved does neither. */
#ifndef TALLY_SINKS_MLFLOW_COPIES_H
#define TALLY_SINKS_MLFLOW_COPIES_H

#include "sinks/mlflow/stored.h"

/* Judges the reply to runs/get. If this folder must yield, `api->identity` becomes that of a run of
 * its own, for tally_mlflow_find_run. */
tally_status tally_mlflow_check_copy(tally_mlflow_api *api, tally_reply run, bool *must_yield,
                                     tally_error *error);

#endif
