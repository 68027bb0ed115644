/* The memory and the attributes of the head that a Run and a _Reducer share. */
#include "reducer/reducer.h"
#include "system/gauge.h"
#include "system/monitor.h"

enum { DEFAULT_TIMEOUT = 1800 };

int ext_reducer_init(ext_reducer *reducer, unsigned scope_count) {
    if (!(reducer->scopes = PyMem_Calloc(scope_count, sizeof(ext_scope)))) {
        PyErr_NoMemory();
        return -1;
    }
    reducer->scope_count = scope_count;
    reducer->timeout = DEFAULT_TIMEOUT;
    reducer->logging.scope = reducer->scopes;
    for (unsigned i = 0; i < scope_count; i++) {
        reducer->scopes[i].reducer = reducer;
        if (!(reducer->scopes[i].metrics = PyDict_New()))
            return -1;
    }
    if (!(reducer->element_names = PyDict_New()))
        return -1;
    return (reducer->warnings = PyList_New(0)) && (reducer->extras = PyDict_New()) ? 0 : -1;
}

int ext_set_timeout(ext_reducer *reducer, PyObject *timeout) {
    static ext_function seconds_of = {"steptally._backends", "seconds_of", NULL};
    PyObject *seconds = ext_call(&seconds_of, &timeout, 1);
    if (!seconds)
        return -1;
    reducer->timeout = PyFloat_AS_DOUBLE(seconds);
    Py_DECREF(seconds);
    return 0;
}

void ext_reducer_release(ext_reducer *reducer) {
    ext_free_derivations(reducer);
    tally_gauge_free(reducer->gpu_gauge);
    tally_monitor_free(reducer->monitor);
    Py_XDECREF(reducer->element_names);
    for (unsigned i = 0; i < reducer->scope_count; i++)
        Py_XDECREF(reducer->scopes[i].metrics);
    PyMem_Free(reducer->scopes);
    Py_XDECREF(reducer->warnings);
    Py_XDECREF(reducer->graphs);
    Py_XDECREF(reducer->extras);
}

int ext_reducer_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(((ext_reducer *)object)->extras);
    return ext_visit_derivations((ext_reducer *)object, visit, arg);
}

/* A cycle through a dict is broken by that dict. */
int ext_reducer_clear(PyObject *object) {
    ext_clear_derivations((ext_reducer *)object);
    return 0;
}

PyObject *ext_reducer_get(PyObject *object, void *attribute) {
    ext_reducer *reducer = ((ext_logging *)object)->scope->reducer;
    if (!reducer->core)
        return PyErr_Format(PyExc_AttributeError, "the run has not been opened");
    switch (*(const ext_attribute *)attribute) {
    case EXT_RANK:
        return PyLong_FromLong(reducer->core->gather.transport.rank);
    case EXT_WORLD_SIZE:
        return PyLong_FromLong(reducer->core->gather.transport.world_size);
    case EXT_IS_OPEN:
        return PyBool_FromLong(reducer->state == EXT_OPEN);
    case EXT_COMMIT_COUNT:
        return PyLong_FromLongLong(reducer->commit_count);
    default:
        Py_INCREF(reducer->extras);
        return reducer->extras;
    }
}

PyObject *ext_call_as_method(ext_untraced *untraced, PyObject *self, PyObject *args,
                             PyObject *keywords) {
    PyObject *function = ext_find_untraced(untraced);
    PyObject *bound = function ? PyMethod_New(function, self) : NULL;
    PyObject *result = bound ? PyObject_Call(bound, args, keywords) : NULL;
    Py_XDECREF(bound);
    return result;
}

PyObject *ext_reducer_log_grad_norms(PyObject *self, PyObject *args, PyObject *keywords) {
    static ext_untraced function = {{"steptally._gradients", "log_grad_norms", NULL}, NULL};
    return ext_call_as_method(&function, self, args, keywords);
}

PyObject *ext_reducer_log_histograms(PyObject *self, PyObject *args, PyObject *keywords) {
    static ext_untraced function = {{"steptally._gradients.histograms", "log_histograms", NULL},
                                    NULL};
    return ext_call_as_method(&function, self, args, keywords);
}
