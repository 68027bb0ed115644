/* Attachments as files among the MLflow run's artifacts, where the tracking server serves those.
 *
 * A file's path follows from its row alone, so a second try only replaces the first.
 *
 * It has the step, the row and the place in the row, as in
 * images/NAME/step-000000007-row-7-000.png. A caption is a .txt beside its image, a table is JSON
 * for pandas.read_json(orient="split"), and a row's histograms are one JSON list.
 *
 * A file that the server refuses, or fails to store in three rounds of tries while it answers other
 * calls, is left out for good, with a warning. */
#ifndef TALLY_SINKS_MLFLOW_ARTIFACTS_H
#define TALLY_SINKS_MLFLOW_ARTIFACTS_H

#include "sinks/mlflow/api.h"

/* All zeros at first. It outlasts a failure and the next start. Free `root` when done. */
typedef struct tally_mlflow_artifacts {
    char run_id[TALLY_MLFLOW_ID_SIZE];
    tally_buffer
        root; /* The run's folder, as part of a URL. Empty if the server does not serve it. */
    int64_t sequence; /* Of the last row that had attachments, */
    double wall_time; /* which tells it from another part's, */
    size_t settled;   /* and how many of its files are sent or left out. */
    int failures;     /* Of uploads, since one succeeded. */
    unsigned told_kinds;
} tally_mlflow_artifacts;

/* Takes the folder from the reply to runs/get. */
tally_status tally_mlflow_artifacts_locate(tally_mlflow_artifacts *artifacts,
                                           const tally_mlflow_api *api, tally_reply run,
                                           tally_error *error);

/* What the server will not take is left out, with one warning for each kind. */
tally_status tally_mlflow_send_attachments(tally_mlflow_artifacts *artifacts, tally_mlflow_api *api,
                                           const tally_row *row, tally_error *error);

#endif
