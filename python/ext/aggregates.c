/* _Aggregates: one exact window with no name and no ranks, for a summary of a whole series. */
#include "module.h"

#include "reduce/window.h"
#include "scalar.h"

enum { REDUCERS = TALLY_MIN | TALLY_MAX | TALLY_MEAN | TALLY_LAST };

typedef struct aggregates {
    PyObject_HEAD
    tally_window window;
    tally_value first;
} aggregates;

static PyObject *aggregates_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                                PyObject *Py_UNUSED(keywords)) {
    aggregates *self = (aggregates *)type->tp_alloc(type, 0);
    if (self)
        tally_window_init(&self->window, REDUCERS);
    return (PyObject *)self;
}

static void aggregates_dealloc(PyObject *object) {
    tally_window_free(&((aggregates *)object)->window);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *add(aggregates *self, PyObject *given) {
    tally_value value;
    if (ext_scalar(given, &value) < 0)
        return NULL;
    if (tally_window_is_empty(&self->window))
        self->first = value;
    if (!tally_window_add(&self->window, value, tally_int(1)))
        return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static PyObject *results(aggregates *self, PyObject *Py_UNUSED(nothing)) {
    const tally_window *window = &self->window;
    if (tally_window_is_empty(window))
        return PyDict_New();
    return Py_BuildValue("{sNsNsNsNsN}", "first", ext_number(self->first), "last",
                         ext_number(tally_window_result(window, TALLY_LAST, 0)), "min",
                         ext_number(tally_window_result(window, TALLY_MIN, 0)), "max",
                         ext_number(tally_window_result(window, TALLY_MAX, 0)), "mean",
                         ext_number(tally_window_result(window, TALLY_MEAN, 0)));
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)add, METH_O, NULL},
    {"results", (PyCFunction)results, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject aggregates_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Aggregates",
    .tp_basicsize = sizeof(aggregates),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = aggregates_new,
    .tp_dealloc = aggregates_dealloc,
    .tp_methods = methods,
};

int ext_add_aggregates(PyObject *module) { return PyModule_AddType(module, &aggregates_type); }
