/* From a name and options to the core's metric. */
#include "reducer/reducer.h"

static void metric_dealloc(PyObject *object) {
    Py_DECREF(((ext_metric *)object)->name);
    PyObject_Free(object);
}

PyTypeObject ext_metric_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Metric",
    .tp_basicsize = sizeof(ext_metric),
    .tp_dealloc = metric_dealloc,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

int ext_check_name(PyObject *name) {
    if (PyUnicode_Check(name))
        return 0;
    PyErr_Format(PyExc_TypeError, "a metric's name must be a str, not %.100R", name);
    return -1;
}

PyObject *ext_name(PyObject *name) {
    return ext_check_name(name) < 0 ? NULL : PyUnicode_FromObject(name);
}

static tally_metric *define(ext_scope *scope, PyObject *name, ext_options options,
                            double norm_order) {
    const char *text = ext_text(name, "the name");
    if (!text) {
        ext_refuse(name, "");
        return NULL;
    }
    tally_metric_options unpacked = ext_unpack_options(options);
    unpacked.norm_order = norm_order;
    tally_metric *metric;
    tally_error error;
    if (tally_scope_define(scope->core, text, &unpacked, NULL, &metric, &error) == TALLY_OK)
        return metric;
    ext_raise(&error);
    return NULL;
}

ext_metric *ext_remember(ext_scope *scope, PyObject *key, PyObject *name, tally_metric *core) {
    ext_metric *metric = PyObject_New(ext_metric, &ext_metric_type);
    if (!metric)
        return NULL;
    Py_INCREF(name);
    *metric = (ext_metric){metric->ob_base, core, scope, .field = core->field, .name = name};
    int status = PyDict_SetItem(scope->metrics, key, (PyObject *)metric);
    Py_DECREF(metric);
    return status < 0 ? NULL : metric;
}

ext_metric *ext_metric_for(ext_scope *scope, PyObject *name, ext_options options, double norm_order,
                           ext_metric **fresh) {
    ext_metric *metric = ext_known_metric(scope, name);
    /* The order of a norm is not in the options, so the core compares it. */
    if (metric && (metric->field || (metric->options == options && !(options & TALLY_NORM))))
        return metric;
    if (metric && (metric->options ^ options) & EXT_ENABLE_GRAPH) {
        PyErr_Format(PyExc_ValueError,
                     "it was first logged with enable_graph=%s, and a name keeps its options",
                     options & EXT_ENABLE_GRAPH ? "False" : "True");
        ext_refuse(name, "");
        return NULL;
    }
    tally_metric *core = define(scope, name, options, norm_order);
    if (!core || metric)
        return core ? metric : NULL;
    if (!(metric = ext_remember(scope, name, name, core)))
        return NULL;
    if (metric->field && scope->reducer->scope_count > 1)
        ext_warn(scope->reducer,
                 "\"%U\" is ignored: the framework gives each row its step, epoch and time; log "
                 "it under another name",
                 name);
    metric->options = metric->field ? 0 : options;
    metric->older = *fresh;
    *fresh = metric;
    return metric;
}

void ext_forget(ext_reducer *reducer, ext_metric *fresh) {
    PyObject *refusal = ext_take_exception();
    while (fresh) {
        ext_metric *metric = fresh;
        fresh = metric->older;
        if (!reducer->turn) /* During another thread's turn, the core allows only definitions. */
            tally_undefine(metric->core);
        PyDict_DelItem(metric->scope->metrics, metric->name);
    }
    ext_restore_exception(refusal);
}
