/* Logging from C. Each function returns 0, or -1 with an exception set. */
#ifndef EXT_REDUCER_LOG_H
#define EXT_REDUCER_LOG_H

#include "reducer/reducer.h"

/* Run.log with its arguments parsed. `weight` may be NULL. */
int ext_log(ext_scope *scope, PyObject *name, PyObject *value, PyObject *weight,
            ext_options options);

/* A value on its way in. It owns its references, each of which may be NULL. */
typedef struct ext_item {
    PyObject *name; /* An exact str. */
    ext_operand value;
    ext_source source; /* Stands for the value until log_dict has copied it. */
    PyObject *graph;   /* From ext_with_graph. */
    ext_metric *metric;
} ext_item;

static inline void ext_release_item(ext_item *item) {
    Py_XDECREF(item->name);
    Py_XDECREF(item->value.snapshot);
    Py_XDECREF(item->graph);
    ext_release_source(&item->source);
}

/* Makes an item ready, once it has its name and the operand of `value`. */
int ext_complete_item(ext_item *item, PyObject *value, ext_options options);

/* The `weight` argument, which may be NULL, checked unless it is on a device. */
int ext_weight_of(PyObject *name, PyObject *object, ext_operand *weight);

/* Only the check, for a `weight` that was made from `object`. */
int ext_check_weight(PyObject *name, PyObject *object, ext_operand weight);

/* Logs all of the items, or none if one is refused. */
int ext_log_items(ext_scope *scope, ext_item *items, size_t count, ext_operand weight,
                  ext_options options);

/* Ends a logging call that has succeeded: keeps the journal within its bound, and warns. */
int ext_finish_logging(const ext_scope *scope);

/* Gives a value to the core, or to the journal. It runs no Python, and borrows the snapshots. */
int ext_put(ext_metric *metric, ext_operand value, ext_operand weight);

/* The values, weights and ids of a call, which a device may reduce if they are all for one metric.
 * Free the batch either way. */
int ext_batch_of(PyObject *name, const ext_arguments *given, bool is_pooled, ext_batch *batch);

/* As ext_put, for a batch that has its metrics. Afterwards it is fit only to be freed. */
int ext_put_batch(ext_scope *scope, PyObject *name, ext_batch *batch);

/* A new reference to a copy of a tensor with its graph, or to None for any other value. */
PyObject *ext_with_graph(PyObject *value);

/* Shows what ext_with_graph gave in a Run's callback_metrics. */
int ext_show_graph(ext_reducer *reducer, PyObject *name, PyObject *copy);

#endif
