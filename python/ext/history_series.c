/* Series, and the read-only columns of numbers that it holds. */
#include "history.h"

#include <structmember.h>

#include "history/history.h"

/* ---- Column ---- */

typedef struct column {
    PyObject_HEAD
    PyObject *owner;
    const void *data;
    Py_ssize_t count;
    tally_kind kind;
} column;

enum { ITEM_SIZE = 8, SHOWN_AT_EACH_END = 3 };

static PyTypeObject column_type;

static PyObject *column_new(PyObject *owner, const void *data, size_t count, tally_kind kind) {
    column *self = PyObject_New(column, &column_type);
    if (!self)
        return NULL;
    Py_INCREF(owner);
    self->owner = owner;
    self->data = data;
    self->count = (Py_ssize_t)count;
    self->kind = kind;
    return (PyObject *)self;
}

static void column_dealloc(PyObject *self) {
    Py_DECREF(((column *)self)->owner);
    PyObject_Free(self);
}

static Py_ssize_t column_length(PyObject *self) { return ((column *)self)->count; }

static PyObject *column_item(PyObject *object, Py_ssize_t index) {
    column *self = (column *)object;
    if (index < 0 || index >= self->count)
        return PyErr_Format(PyExc_IndexError, "the series has %zd points", self->count);
    return self->kind == TALLY_INT ? PyLong_FromLongLong(((const int64_t *)self->data)[index])
                                   : PyFloat_FromDouble(((const double *)self->data)[index]);
}

static PyObject *list_of(PyObject *self, Py_ssize_t start, Py_ssize_t stride, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *item = column_item(self, start + i * stride);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *column_tolist(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return list_of(self, 0, 1, column_length(self));
}

static PyObject *column_subscript(PyObject *self, PyObject *key) {
    if (PySlice_Check(key)) {
        Py_ssize_t start, stop, stride;
        if (PySlice_Unpack(key, &start, &stop, &stride) < 0)
            return NULL;
        Py_ssize_t count = PySlice_AdjustIndices(column_length(self), &start, &stop, stride);
        return list_of(self, start, stride, count);
    }
    Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred())
        return NULL;
    return column_item(self, index < 0 ? index + column_length(self) : index);
}

/* It compares as the list of its numbers does. */
static PyObject *column_compare(PyObject *self, PyObject *other, int operation) {
    if (!PyList_Check(other) && Py_TYPE(other) != &column_type)
        Py_RETURN_NOTIMPLEMENTED;
    PyObject *list = column_tolist(self, NULL);
    PyObject *result = list ? PyObject_RichCompare(list, other, operation) : NULL;
    Py_XDECREF(list);
    return result;
}

static PyObject *column_repr(PyObject *self) {
    Py_ssize_t count = column_length(self);
    if (count <= 3 * SHOWN_AT_EACH_END) {
        PyObject *list = column_tolist(self, NULL);
        PyObject *text = list ? PyUnicode_FromFormat("Column(%R)", list) : NULL;
        Py_XDECREF(list);
        return text;
    }
    PyObject *head = list_of(self, 0, 1, SHOWN_AT_EACH_END);
    PyObject *tail = head ? list_of(self, count - SHOWN_AT_EACH_END, 1, SHOWN_AT_EACH_END) : NULL;
    PyObject *text =
        tail ? PyUnicode_FromFormat("<Column of %zd: %R ... %R>", count, head, tail) : NULL;
    Py_XDECREF(head);
    Py_XDECREF(tail);
    return text;
}

static int column_get_buffer(PyObject *object, Py_buffer *view, int flags) {
    column *self = (column *)object;
    if (PyBuffer_FillInfo(view, object, (void *)self->data, self->count * ITEM_SIZE, 1, flags) < 0)
        return -1;
    view->itemsize = ITEM_SIZE;
    if (view->format)
        view->format = self->kind == TALLY_FLOAT ? "d" : sizeof(long) == ITEM_SIZE ? "l" : "q";
    if (view->shape)
        view->shape = &self->count;
    return 0;
}

static PyObject *column_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ext_reduced("_unpickle_column", Py_BuildValue("Ni", PyBytes_FromObject(self),
                                                         ((column *)self)->kind == TALLY_FLOAT));
}

static PyObject *unpickle_column(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *bytes;
    int is_float;
    if (!PyArg_ParseTuple(arguments, "Sp", &bytes, &is_float))
        return NULL;
    return column_new(bytes, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes) / ITEM_SIZE,
                      is_float ? TALLY_FLOAT : TALLY_INT);
}

static PyMethodDef column_methods[] = {
    {"__reduce__", column_reduce, METH_NOARGS, NULL},
    {"tolist", column_tolist, METH_NOARGS, "tolist($self, /)\n--\n\nThe numbers as a list."},
    {0},
};

static PyTypeObject column_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "steptally._core.Column",
    .tp_doc = "A read-only sequence of int64 or float64, which numpy reads without a copy.",
    .tp_basicsize = sizeof(column),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = column_dealloc,
    .tp_repr = column_repr,
    .tp_richcompare = column_compare,
    .tp_iter = PySeqIter_New,
    .tp_methods = column_methods,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = column_length, .sq_item = column_item},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = column_subscript},
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = column_get_buffer},
};

/* ---- Series ---- */

typedef struct series {
    PyObject_HEAD
    PyObject *name;
    PyObject *steps;
    PyObject *values;
    PyObject *epochs;
    PyObject *wall_times;
    PyObject *superseded; /* A byte for each point, or NULL if none can be. */
} series;

static void series_dealloc(PyObject *object) {
    series *self = (series *)object;
    Py_XDECREF(self->name);
    Py_XDECREF(self->steps);
    Py_XDECREF(self->values);
    Py_XDECREF(self->epochs);
    Py_XDECREF(self->wall_times);
    Py_XDECREF(self->superseded);
    Py_TYPE(self)->tp_free(self);
}

static Py_ssize_t series_length(PyObject *self) { return column_length(((series *)self)->steps); }

static PyObject *series_repr(PyObject *object) {
    series *self = (series *)object;
    Py_ssize_t count = series_length(object);
    const int64_t *steps = ((column *)self->steps)->data;
    PyObject *last = column_item(self->values, count - 1);
    if (!last)
        return NULL;
    PyObject *text = PyUnicode_FromFormat("<Series %R: %zd point%s, steps %lld to %lld, last %R>",
                                          self->name, count, count == 1 ? "" : "s",
                                          (long long)steps[0], (long long)steps[count - 1], last);
    Py_DECREF(last);
    return text;
}

static PyObject *series_reduce(PyObject *object, PyObject *Py_UNUSED(unused)) {
    series *self = (series *)object;
    return ext_reduced("_unpickle_series",
                       PyTuple_Pack(self->superseded ? 6 : 5, self->name, self->steps, self->values,
                                    self->epochs, self->wall_times, self->superseded));
}

static PyObject *series_superseded(PyObject *object, void *Py_UNUSED(closure)) {
    PyObject *flags = ((series *)object)->superseded;
    Py_XINCREF(flags);
    if (!flags)
        flags = PyObject_CallFunction((PyObject *)&PyBytes_Type, "n", series_length(object));
    PyObject *bytes = flags ? PyMemoryView_FromObject(flags) : NULL;
    PyObject *bools = bytes ? PyObject_CallMethod(bytes, "cast", "s", "?") : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(flags);
    return bools;
}

static PyGetSetDef series_properties[] = {
    {"superseded", series_superseded, NULL, "For each point, whether a rollback hid it.", NULL},
    {0},
};

static PyMethodDef series_methods[] = {{"__reduce__", series_reduce, METH_NOARGS, NULL}, {0}};

static PyMemberDef series_members[] = {
    {"name", T_OBJECT_EX, offsetof(series, name), READONLY, "The series' name."},
    {"steps", T_OBJECT_EX, offsetof(series, steps), READONLY, "The step of each point."},
    {"values", T_OBJECT_EX, offsetof(series, values), READONLY,
     "int64 if every point is an int, else float64."},
    {"epochs", T_OBJECT_EX, offsetof(series, epochs), READONLY, "0 if the source has none."},
    {"wall_times", T_OBJECT_EX, offsetof(series, wall_times), READONLY,
     "Seconds since 1970, UTC; NaN if the source has none."},
    {0},
};

static PyTypeObject series_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "steptally.Series",
    .tp_doc = "The points of one series, in the order written.",
    .tp_basicsize = sizeof(series),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = series_dealloc,
    .tp_repr = series_repr,
    .tp_members = series_members,
    .tp_getset = series_properties,
    .tp_methods = series_methods,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = series_length},
};

static PyObject *superseded_flags(const tally_history *history, const tally_held_series *held) {
    PyObject *flags = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)held->count);
    for (size_t i = 0; flags && i < held->count; i++)
        PyBytes_AS_STRING(flags)[i] = (char)history->superseded[tally_row_of_point(held, i)];
    return flags;
}

PyObject *ext_series_new(ext_history *history, PyObject *name, uint32_t number) {
    tally_error error;
    tally_series held = {.size = sizeof held};
    if (tally_history_series(history->held, number, &held, &error) != TALLY_OK)
        return ext_raise(&error);
    series *self = (series *)PyType_GenericAlloc(&series_type, 0);
    if (!self)
        return NULL;
    Py_INCREF(name);
    self->name = name;
    self->steps = column_new(history->owner, held.steps, held.count, TALLY_INT);
    self->values = column_new(history->owner, held.values, held.count, held.kind);
    self->epochs = column_new(history->owner, held.epochs, held.count, TALLY_INT);
    self->wall_times = column_new(history->owner, held.wall_times, held.count, TALLY_FLOAT);
    if (!self->steps || !self->values || !self->epochs || !self->wall_times ||
        (history->held->superseded &&
         !(self->superseded = superseded_flags(history->held, &history->held->series[number]))))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *unpickle_series(PyObject *Py_UNUSED(module), PyObject *arguments) {
    series given = {0};
    if (!PyArg_ParseTuple(arguments, "UO!O!O!O!|S", &given.name, &column_type, &given.steps,
                          &column_type, &given.values, &column_type, &given.epochs, &column_type,
                          &given.wall_times, &given.superseded))
        return NULL;
    series *self = (series *)PyType_GenericAlloc(&series_type, 0);
    if (!self)
        return NULL;
    given.ob_base = self->ob_base;
    *self = given;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); i++)
        Py_INCREF(PyTuple_GET_ITEM(arguments, i));
    return (PyObject *)self;
}

int ext_add_series(PyObject *module) {
    static PyMethodDef functions[] = {{"_unpickle_column", unpickle_column, METH_VARARGS, NULL},
                                      {"_unpickle_series", unpickle_series, METH_VARARGS, NULL},
                                      {0}};
    if (PyModule_AddType(module, &column_type) < 0 || PyModule_AddType(module, &series_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
