/* From a name and options to the core's metric. */
#include "run/run.h"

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

ext_field ext_field_of(PyObject *name) {
    static const char *const names[] = {
        [EXT_STEP] = "step", [EXT_EPOCH] = "epoch", [EXT_WALL_TIME] = "wall_time"};
    for (ext_field field = EXT_STEP; field <= EXT_WALL_TIME; field++)
        if (PyUnicode_CompareWithASCIIString(name, names[field]) == 0)
            return field;
    return EXT_SERIES;
}

static tally_metric *define(ext_run *run, PyObject *name, ext_options options, double norm_order) {
    const char *text = ext_text(name, "the name");
    if (!text) {
        ext_refuse(name, "");
        return NULL;
    }
    tally_metric_options unpacked = ext_unpack_options(options);
    unpacked.norm_order = norm_order;
    tally_metric *metric;
    tally_error error;
    if (tally_define(run->core, text, &unpacked, &metric, &error) == TALLY_OK)
        return metric;
    ext_raise(&error);
    return NULL;
}

/* While another thread has the turn the core allows only definitions, so this one has to stay. */
static void undefine(ext_run *run, tally_metric *metric) {
    if (!run->turn)
        tally_undefine(metric);
}

static ext_metric *remember(ext_run *run, PyObject *name, ext_options options, tally_metric *core) {
    ext_metric *metric = PyObject_New(ext_metric, &ext_metric_type);
    if (!metric)
        return NULL;
    Py_INCREF(name);
    metric->name = name;
    metric->core = core;
    metric->warned_of_weight = false;
    metric->field = ext_field_of(name);
    metric->options = metric->field ? 0 : options;
    int status = PyDict_SetItem(run->metrics, name, (PyObject *)metric);
    Py_DECREF(metric);
    return status < 0 ? NULL : metric;
}

ext_metric *ext_metric_for(ext_run *run, PyObject *name, ext_options options, double norm_order,
                           ext_metric **fresh) {
    ext_metric *metric = ext_known_metric(run, name);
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
    tally_metric *core = define(run, name, options, norm_order);
    if (!core || metric)
        return core ? metric : NULL;
    if (!(metric = remember(run, name, options, core))) {
        undefine(run, core);
        return NULL;
    }
    metric->older = *fresh;
    *fresh = metric;
    return metric;
}

void ext_forget(ext_run *run, ext_metric *fresh) {
    PyObject *refusal = ext_take_exception();
    while (fresh) {
        ext_metric *metric = fresh;
        fresh = metric->older;
        undefine(run, metric->core);
        PyDict_DelItem(run->metrics, metric->name);
    }
    ext_restore_exception(refusal);
}
