/* _Reducer: the reducer by itself, for an adapter whose framework decides when windows close.
 * python/steptally/_core.pyi describes its methods. */
#ifndef EXT_ADAPTER_ADAPTER_H
#define EXT_ADAPTER_ADAPTER_H

#include "reducer/reducer.h"

typedef struct ext_adapter {
    ext_reducer base;
    tally_job_reducer core;
    tally_scope *scopes;
    tally_buffer attachments; /* On the writer: of the rows since they were last taken. */
} ext_adapter;

extern PyTypeObject ext_adapter_type;

/* ---- rows.c ---- */

PyObject *ext_adapter_exchange(ext_reducer *reducer, PyObject *args);
PyObject *ext_adapter_derive_from(ext_reducer *reducer, PyObject *args);
PyObject *ext_adapter_take_attachments(ext_reducer *reducer, PyObject *given_prefix);
PyObject *ext_adapter_hold(ext_reducer *reducer, PyObject *nothing);
PyObject *ext_adapter_save(ext_reducer *reducer, PyObject *args);
PyObject *ext_adapter_load(ext_reducer *reducer, PyObject *state);

/* ---- scope.c ---- */

extern PyTypeObject ext_scope_type;

PyObject *ext_adapter_scope(ext_reducer *reducer, PyObject *number);

/* ---- windows.c ---- */

/* Each gives a part of the reducer, or NULL with an exception set. */
ext_metric *ext_metric_of(ext_reducer *reducer, PyObject *object);
ext_scope *ext_scope_numbered(ext_reducer *reducer, PyObject *number);

PyObject *ext_adapter_define(ext_reducer *reducer, PyObject *args);
PyObject *ext_adapter_result(ext_reducer *reducer, PyObject *object);
PyObject *ext_adapter_open_labels(ext_reducer *reducer, PyObject *number);
PyObject *ext_adapter_empty(ext_reducer *reducer, PyObject *given);
PyObject *ext_adapter_clear(ext_reducer *reducer, PyObject *number);

#endif
