/* The sinks that are built in, by name. */
#ifndef TALLY_SINKS_CATALOG_H
#define TALLY_SINKS_CATALOG_H

#include "steptally/sink.h"

/* What follows the colon in a name such as "mlflow:URI", or "" if there is none. NULL if the name
 * is not of that `kind`. */
const char *tally_sink_argument(const char *name, const char *kind);
/* Whether only the Python package can make the sink. */
bool tally_sink_needs_python(const char *name);

/* Each fills `sink`, which the caller releases, and touches no folder or server. */
tally_status tally_sink_named(const char *name, tally_sink *sink, tally_error *error);
tally_status tally_tensorboard_sink(tally_sink *sink, tally_error *error);
/* The names of the event files that it begins end with `suffix`. */
tally_status tally_suffixed_tensorboard_sink(const char *suffix, tally_sink *sink,
                                             tally_error *error);
tally_status tally_csv_sink(tally_sink *sink, tally_error *error);
tally_status tally_jsonl_sink(tally_sink *sink, tally_error *error);
/* Fills `sink` for an http or https URI; NULL stands for MLFLOW_TRACKING_URI. It checks the
 * settings, and touches neither the network nor the run's folder. */
tally_status tally_mlflow_sink(const char *uri, tally_sink *sink, tally_error *error);

#endif
