/* A Python object with log_metrics(metrics, step), such as a Lightning logger, as a sink. */
#ifndef EXT_OBJECT_SINK_H
#define EXT_OBJECT_SINK_H

#include "module.h"

#include "steptally/sink.h"

/* Fills `sink`, which holds a reference until it is released. 0, or -1 with an exception set. */
int ext_object_sink(PyObject *object, int global_rank, tally_sink *sink);

#endif
