/* What a run in MLflow's file store says of itself, and walking its folders of keys. */
#ifndef TALLY_FORMATS_MLFLOW_STORE_METADATA_H
#define TALLY_FORMATS_MLFLOW_STORE_METADATA_H

#include "formats/input.h"

/* Visits each file below the run's folder `part`, if it has that. The name that the visitor gets is
 * the file's key: its path within that folder. */
tally_status tally_mlflow_visit_keys(const char *run, const char *part, tally_entry_visitor visit,
                                     void *context, tally_error *error);

/* The run's id, state and start, from meta.yaml. */
tally_status tally_mlflow_read_state(const char *run, tally_findings *findings, tally_error *error);
/* Its params, as texts. */
tally_status tally_mlflow_read_params(const char *run, tally_findings *findings,
                                      tally_error *error);

#endif
