/* _Pool: the core's pool, over a channel of steptally._backends. */
#include "lightning/lightning.h"
#include "scalar.h"
#include "transport.h"

typedef struct pool {
    PyObject_HEAD
    tally_pool *core; /* NULL once it is closed, and while a call is using it. */
} pool;

static PyObject *pool_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *channel;
    if (!PyArg_UnpackTuple(args, "_Pool", 1, 1, &channel))
        return NULL;
    pool *self = (pool *)type->tp_alloc(type, 0);
    tally_transport transport;
    tally_error error;
    if (self && ext_transport_over(channel, &transport) == 0) {
        if (tally_pool_open(&transport, &self->core, &error) == TALLY_OK)
            return (PyObject *)self;
        ext_raise(&error);
    }
    Py_XDECREF(self);
    return NULL;
}

static PyObject *pool_close(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    pool *self = (pool *)object;
    tally_pool *core = self->core;
    self->core = NULL;
    tally_pool_free(core);
    Py_RETURN_NONE;
}

static void pool_dealloc(PyObject *object) {
    tally_pool_free(((pool *)object)->core);
    Py_TYPE(object)->tp_free(object);
}

static int put_offer(tally_pool *core, PyObject *offer) {
    const char *key;
    tally_reducer reducer;
    PyObject *content;
    tally_value value;
    if (!PyArg_ParseTuple(offer, "sO&O", &key, ext_reducer_named, &reducer, &content))
        return -1;
    if (PyObject_TypeCheck(content, &ext_window_type))
        tally_pool_offer(core, key, reducer, ((ext_window *)content)->core);
    else if (content == Py_None)
        tally_pool_offer(core, key, reducer, NULL);
    else if (ext_scalar(content, &value) == 0)
        tally_pool_offer_value(core, key, reducer, value);
    else
        return -1;
    return 0;
}

static PyObject *results_of(tally_pool *core) {
    PyObject *results = PyDict_New();
    tally_pooled pooled;
    for (size_t i = 0; results && tally_pool_result(core, i, &pooled); i++) {
        PyObject *key = PyUnicode_FromString(pooled.key);
        PyObject *number = pooled.has_value ? ext_number(pooled.value) : ext_none_unless(0);
        if (!key || !number || PyDict_SetItem(results, key, number) < 0)
            Py_CLEAR(results);
        Py_XDECREF(key);
        Py_XDECREF(number);
    }
    return results;
}

static PyObject *exchange(tally_pool *core, PyObject *args) {
    long long a, b, c, d;
    PyObject *offers;
    if (!PyArg_ParseTuple(args, "(LLLL)O!", &a, &b, &c, &d, &PyList_Type, &offers))
        return NULL;
    tally_position position = {{a, b, c, d}};
    tally_pool_begin(core, &position);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(offers); i++)
        if (put_offer(core, PyList_GET_ITEM(offers, i)) < 0)
            return NULL;
    tally_error error;
    if (tally_pool_exchange(core, &position, &error) != TALLY_OK)
        return ext_raise(&error);
    const int64_t *parts = position.parts;
    return Py_BuildValue("(LLLL)N", (long long)parts[0], (long long)parts[1], (long long)parts[2],
                         (long long)parts[3], results_of(core));
}

static PyObject *pool_exchange(PyObject *object, PyObject *args) {
    pool *self = (pool *)object;
    tally_pool *core = self->core;
    if (!core)
        return PyErr_Format(ext_SyncError, "the ranks cannot exchange metrics after a failure");
    self->core = NULL;
    PyObject *outcome = exchange(core, args);
    if (outcome)
        self->core = core;
    else
        tally_pool_free(core);
    return outcome;
}

static PyMethodDef methods[] = {
    {"exchange", pool_exchange, METH_VARARGS,
     "exchange($self, position, offers, /)\n--\n\n"
     "Collective. The lowest position, and the merged offers of the ranks that are there.\n\n"
     "An offer is a key, a reducer, and a window, a number or None."},
    {"close", pool_close, METH_NOARGS, "close($self, /)\n--\n\nRelease the channel."},
    {0},
};

PyTypeObject ext_pool_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Pool",
    .tp_basicsize = sizeof(pool),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = pool_new,
    .tp_dealloc = pool_dealloc,
    .tp_methods = methods,
};
