/* Run's `sinks` argument, as the names and custom sinks of tally_run_options. */
#ifndef EXT_SINKS_H
#define EXT_SINKS_H

#include "module.h"

#include "steptally/sink.h"
#include "steptally/steptally.h"

/* All zeros is an empty list. */
typedef struct ext_sinks {
    PyObject *items; /* Keeps the names alive. */
    const char **names;
    size_t name_count;
    tally_sink *tables;
    tally_sink **custom; /* Points into `tables`. */
    size_t custom_count;
} ext_sinks;

/* Takes NULL or None, one sink, or an iterable of sinks. `global_rank` is this process's rank in
 * the whole job: if it is the writer and that is not 0, a Lightning logger fails the opening.
 * Returns -1 with an exception set; or 0, and points `options` at the sinks. Then tally_run_open
 * must follow, since it takes over the custom ones. Their threads take the GIL, so the run's wait
 * hooks must release it. */
int ext_sinks_parse(ext_sinks *sinks, PyObject *argument, int global_rank,
                    tally_run_options *options);

/* After tally_run_open, or in its place. */
void ext_sinks_free(ext_sinks *sinks);

/* tally_sink_named, also for the sinks that need Python. These three need no GIL. An empty `uri` or
 * `project` leaves the choice to the tool's own variables. */
tally_status ext_sink_named(const char *name, tally_sink *sink, tally_error *error);
tally_status ext_mlflow_sink(const char *uri, tally_sink *sink, tally_error *error);
tally_status ext_wandb_sink(const char *project, tally_sink *sink, tally_error *error);

/* Fills `sink`, which holds its references until it is released. 0, or -1 with an exception set. */
int ext_object_sink(PyObject *object, int global_rank, tally_sink *sink);

/* A sink that the run gave up on may outlive the interpreter. */
bool ext_python_is_gone(void);

/* Turns the exception that is set into `error`, and gives `status`. */
tally_status ext_fail_with_exception(tally_error *error, tally_status status);
/* Likewise in a sink's `open`, but an interrupt is still raised. */
tally_status ext_fail_to_open(const tally_sink_context *context, tally_error *error);

#endif
