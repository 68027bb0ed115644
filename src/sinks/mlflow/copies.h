/* Copies of a run's folder, which have the same run id and position, and of which only one may
 * continue the MLflow run.
 *
 * The bookmark on the server tells which: it has the last row delivered, and the folder of the job
 * that wrote that row. A folder yields if that row is not its own, or if it has gone its own way
 * while the bookmarked folder still holds the run. A folder that was moved does neither.
 *
 * So a backup with no rows of its own, given to a sync, keeps the run. If MLFLOW_RUN_ID names the
 * original's run, a copy adds to that. Two copies that cannot see each other share one run if the
 * copy delivers its first rows while the original's job is open and has delivered nothing since the
 * copying, or if both deliver their first at the same instant. One of them leaves at its next
 * opening. */
#ifndef TALLY_SINKS_MLFLOW_COPIES_H
#define TALLY_SINKS_MLFLOW_COPIES_H

#include "sinks/mlflow/stored.h"

/* Judges the reply to runs/get. If this folder must yield, `api->identity` becomes that of a run of
 * its own, for tally_mlflow_find_run. */
tally_status tally_mlflow_check_copy(tally_mlflow_api *api, tally_reply run, bool *must_yield,
                                     tally_error *error);

#endif
