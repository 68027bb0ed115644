/* The _Reducer type: its life, and the table of its methods. */
#include "adapter/adapter.h"

#include "transport.h"
#include <structmember.h>

static void abandon(ext_reducer *reducer) {
    if (reducer->state != EXT_OPEN)
        return;
    ext_replay_host_only(reducer);
    ext_mark_ended(reducer, EXT_CLOSED);
    tally_reducer_close(reducer->core);
}

static PyObject *adapter_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    unsigned count, saved_count;
    if (!PyArg_ParseTuple(args, "II", &count, &saved_count))
        return NULL;
    if (!saved_count || saved_count >= count || count > EXT_MAX_SCOPES)
        return PyErr_Format(PyExc_ValueError, "a reducer has 2 to %d scopes, and saves some",
                            EXT_MAX_SCOPES);
    ext_adapter *self = (ext_adapter *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    ext_reducer *reducer = &self->base;
    tally_caller caller = ext_caller(reducer);
    if (ext_reducer_init(reducer, count) < 0 || !(self->scopes = PyMem_New(tally_scope, count)) ||
        tally_reducer_init(&self->core, &caller, self->scopes, count, NULL) != TALLY_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    for (unsigned i = 0; i < count; i++) {
        reducer->scopes[i].core = &self->scopes[i];
        self->scopes[i].table.epochs_apart = true;
    }
    self->core.saved_count = saved_count;
    reducer->core = &self->core;
    reducer->abandon = abandon;
    reducer->state = EXT_OPEN;
    return (PyObject *)self;
}

static void adapter_dealloc(PyObject *object) {
    ext_adapter *self = (ext_adapter *)object;
    PyObject_GC_UnTrack(object);
    /* A fork may have caught the core halfway through a call, and must not touch a device. */
    if (self->base.state != EXT_FORKED) {
        ext_mark_ended(&self->base, EXT_CLOSED);
        tally_reducer_close(&self->core);
        tally_reducer_free(&self->core);
    }
    PyMem_Free(self->scopes);
    tally_buffer_free(&self->attachments);
    ext_reducer_release(&self->base);
    Py_TYPE(object)->tp_free(object);
}

static int take_timeout(ext_reducer *reducer, PyObject *channel) {
    PyObject *timeout = PyObject_GetAttrString(channel, "timeout");
    int status = timeout ? ext_set_timeout(reducer, timeout) : -1;
    Py_XDECREF(timeout);
    return status;
}

static PyObject *adapter_connect(ext_reducer *reducer, PyObject *channel) {
    tally_transport transport;
    tally_error error;
    if (reducer->state != EXT_OPEN || reducer->core->gather.transport.world_size > 1)
        return PyErr_Format(ext_Error, "a reducer connects once; make a new one");
    if (ext_watch_process() < 0 ||
        (channel != Py_None &&
         (take_timeout(reducer, channel) < 0 || ext_transport_over(channel, &transport) < 0)))
        return NULL;
    ext_unlist(reducer);
    ext_mark_open(reducer);
    if (tally_reducer_connect(reducer->core, channel != Py_None ? &transport : NULL, &error)) {
        abandon(reducer);
        return ext_raise(&error);
    }
    Py_RETURN_NONE;
}

static PyObject *adapter_close(ext_reducer *reducer, PyObject *Py_UNUSED(nothing)) {
    if (reducer->state != EXT_OPEN)
        Py_RETURN_NONE;
    if (ext_take_turn(reducer, "close") < 0)
        return NULL;
    abandon(reducer);
    return ext_end_turn(reducer, TALLY_OK, NULL);
}

static PyGetSetDef attributes[] = {EXT_REDUCER_ATTRIBUTES, {0}};

static PyMemberDef members[] = {{"timeout", T_DOUBLE, offsetof(ext_reducer, timeout), 0, NULL},
                                {0}};

static PyMethodDef methods[] = {
    EXT_DERIVE_METHOD,
    EXT_METHOD("scope", ext_adapter_scope, METH_O, ", number, /", ""),
    EXT_METHOD("connect", adapter_connect, METH_O, ", channel, /", ""),
    EXT_METHOD("close", adapter_close, METH_NOARGS, ", /", ""),
    EXT_METHOD("exchange", ext_adapter_exchange, METH_VARARGS,
               ", place, step, steps, epochs, kept_epochs, /", ""),
    EXT_METHOD("derive_from", ext_adapter_derive_from, METH_VARARGS, ", results, on_epoch, /", ""),
    EXT_METHOD("take_attachments", ext_adapter_take_attachments, METH_O, ", prefix, /", ""),
    EXT_METHOD("hold", ext_adapter_hold, METH_NOARGS, ", /", ""),
    EXT_METHOD("save", ext_adapter_save, METH_VARARGS, ", together, but_held=False, /", ""),
    EXT_METHOD("load", ext_adapter_load, METH_O, ", text, /", ""),
    EXT_METHOD("clear", ext_adapter_clear, METH_O, ", scope, /", ""),
    EXT_METHOD("define", ext_adapter_define, METH_VARARGS,
               ", scope, key, name, label, reduce, on_step, is_shared, /", ""),
    EXT_METHOD("result", ext_adapter_result, METH_O, ", metric, /", ""),
    EXT_METHOD("empty", ext_adapter_empty, METH_O, ", metrics, /", ""),
    EXT_METHOD("open_labels", ext_adapter_open_labels, METH_O, ", scope, /", ""),
    {0},
};

PyTypeObject ext_adapter_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Reducer",
    .tp_basicsize = sizeof(ext_adapter),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = adapter_new,
    .tp_dealloc = adapter_dealloc,
    .tp_traverse = ext_reducer_traverse,
    .tp_clear = ext_reducer_clear,
    .tp_getset = attributes,
    .tp_members = members,
    .tp_methods = methods,
};

int ext_add_adapter(PyObject *module) {
    return PyModule_AddType(module, &ext_metric_type) < 0 ||
                   PyModule_AddType(module, &ext_scope_type) < 0
               ? -1
               : PyModule_AddType(module, &ext_adapter_type);
}
