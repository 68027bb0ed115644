/* _Window: one exact window of the core's. */
#include "lightning/lightning.h"
#include "scalar.h"

int ext_reducer_named(PyObject *name, void *reducer) {
    static const struct {
        const char *name;
        tally_reducer reducer;
    } known[] = {{"mean", TALLY_MEAN},
                 {"sum", TALLY_SUM},
                 {"min", TALLY_MIN},
                 {"max", TALLY_MAX},
                 {"last", TALLY_LAST}};
    for (size_t i = 0; PyUnicode_Check(name) && i < Py_ARRAY_LENGTH(known); i++) {
        if (PyUnicode_CompareWithASCIIString(name, known[i].name) == 0) {
            *(tally_reducer *)reducer = known[i].reducer;
            return 1;
        }
    }
    PyErr_Format(PyExc_ValueError, "%.100R is not a reducer", name);
    return 0;
}

int ext_window_add(ext_window *window, tally_value value, tally_value weight) {
    tally_error error;
    if (window->reducer != TALLY_MEAN)
        weight = tally_int(1);
    if (tally_window_put(window->core, value, weight, &error) == TALLY_OK)
        return 0;
    ext_raise(&error);
    return -1;
}

static PyObject *window_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    tally_reducer reducer;
    if (!PyArg_ParseTuple(args, "O&", ext_reducer_named, &reducer))
        return NULL;
    ext_window *window = (ext_window *)type->tp_alloc(type, 0);
    if (!window)
        return NULL;
    window->reducer = reducer;
    if ((window->core = tally_window_new(reducer)))
        return (PyObject *)window;
    Py_DECREF(window);
    return PyErr_NoMemory();
}

static void window_dealloc(PyObject *object) {
    tally_window_delete(((ext_window *)object)->core);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *window_add(PyObject *object, PyObject *args) {
    PyObject *number, *size;
    tally_value value, weight;
    if (!PyArg_UnpackTuple(args, "add", 2, 2, &number, &size) || ext_scalar(number, &value) < 0 ||
        ext_scalar(size, &weight) < 0)
        return NULL;
    return ext_none_unless(ext_window_add((ext_window *)object, value, weight));
}

static PyObject *window_result(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    ext_window *window = (ext_window *)object;
    tally_value result;
    if (tally_window_read(window->core, window->reducer, &result))
        return ext_number(result);
    Py_RETURN_NONE;
}

static PyObject *window_clear(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    tally_window_empty(((ext_window *)object)->core);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"add", window_add, METH_VARARGS, "add($self, value, weight, /)\n--\n\n"},
    {"result", window_result, METH_NOARGS, "result($self, /)\n--\n\nNone if it is empty."},
    {"clear", window_clear, METH_NOARGS, "clear($self, /)\n--\n\n"},
    {0},
};

PyTypeObject ext_window_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Window",
    .tp_basicsize = sizeof(ext_window),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = window_new,
    .tp_dealloc = window_dealloc,
    .tp_methods = methods,
};
