/* _core.Group: the C collectives over a channel. steptally._link keeps its calls from overlapping.
 */
#include "module.h"

#include <sys/mman.h>
#include <unistd.h>

#include "scalar.h"
#include "steptally/collective.h"
#include "transport.h"

typedef struct Group {
    PyObject_HEAD
    tally_group *group; /* NULL once closed. */
    int world_size;
    pid_t owner;
} Group;

static PyObject *group_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *channel;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"channel", NULL},
                                     &channel))
        return NULL;
    Group *self = (Group *)type->tp_alloc(type, 0);
    tally_transport transport = {.world_size = 1};
    if (!self || (channel != Py_None && ext_transport_over(channel, &transport) < 0)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->world_size = transport.world_size;
    self->owner = getpid();
    tally_error error;
    if (tally_group_open(channel == Py_None ? NULL : &transport, &self->group, &error)) {
        Py_DECREF(self);
        return ext_raise(&error);
    }
    return (PyObject *)self;
}

/* A forked child leaves the channel alone: releasing it would wait for threads that it lacks. */
static void close_group(Group *self) {
    tally_group *group = self->group;
    self->group = NULL;
    if (self->owner == getpid())
        tally_group_free(group);
}

static void group_dealloc(PyObject *self) {
    close_group((Group *)self);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *group_close(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    close_group((Group *)self);
    Py_RETURN_NONE;
}

static tally_group *open_group(PyObject *self) {
    tally_group *group = ((Group *)self)->group;
    if (!group)
        PyErr_SetString(ext_Error, "the connection is closed");
    return group;
}

static PyObject *group_is_usable(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const tally_group *group = ((Group *)self)->group;
    return PyBool_FromLong(group && !tally_group_has_failed(group));
}

/* Fills `item` from a bool, an int within int64, a float, a str or bytes. Returns the object that
 * owns the item's bytes. Text keeps its lone surrogates, as in a file's name. */
static PyObject *to_item(PyObject *value, tally_parcel *item) {
    *item = (tally_parcel){.kind = TALLY_PARCEL_BYTES};
    if (PyUnicode_Check(value)) {
        item->kind = TALLY_PARCEL_TEXT;
        value = PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass");
    } else {
        Py_INCREF(value);
    }
    if (value && PyBytes_Check(value)) {
        item->bytes = PyBytes_AS_STRING(value);
        item->length = (size_t)PyBytes_GET_SIZE(value);
    } else if (value) {
        item->kind = PyBool_Check(value) ? TALLY_PARCEL_BOOL : TALLY_PARCEL_NUMBER;
        if (ext_scalar(value, &item->number) < 0)
            Py_CLEAR(value);
    }
    return value;
}

static PyObject *from_item(const tally_parcel *item) {
    switch (item->kind) {
    case TALLY_PARCEL_NUMBER:
        return ext_number(item->number);
    case TALLY_PARCEL_BOOL:
        return PyBool_FromLong(item->number.as_int != 0);
    case TALLY_PARCEL_TEXT:
        return PyUnicode_DecodeUTF8(item->bytes, (Py_ssize_t)item->length, "surrogatepass");
    default:
        return PyBytes_FromStringAndSize(item->bytes, (Py_ssize_t)item->length);
    }
}

static PyObject *group_barrier(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    tally_group *group = open_group(self);
    if (!group)
        return NULL;
    tally_error error;
    return tally_barrier(group, &error) ? ext_raise(&error) : ext_none_unless(0);
}

static int convert_scalar(PyObject *object, void *value) { return ext_scalar(object, value) == 0; }

static PyObject *group_number(PyObject *Py_UNUSED(unused), PyObject *object) {
    tally_value value;
    return ext_scalar(object, &value) < 0 ? NULL : ext_number(value);
}

static PyObject *group_all_reduce(PyObject *self, PyObject *arguments) {
    int op;
    tally_value value, weight, result;
    tally_group *group = open_group(self);
    if (!group ||
        !PyArg_ParseTuple(arguments, "iO&O&", &op, convert_scalar, &value, convert_scalar, &weight))
        return NULL;
    tally_error error;
    if (tally_all_reduce(group, (tally_op)op, value, weight, &result, &error))
        return ext_raise(&error);
    return ext_number(result);
}

static PyObject *group_all_gather(PyObject *self, PyObject *arguments) {
    PyObject *value, *owner;
    const char *purpose;
    tally_parcel item;
    tally_group *group = open_group(self);
    if (!group || !PyArg_ParseTuple(arguments, "Oz", &value, &purpose) ||
        !(owner = to_item(value, &item)))
        return NULL;
    const tally_parcel *items;
    tally_error error;
    PyObject *gathered = tally_all_gather(group, purpose, &item, &items, &error)
                             ? ext_raise(&error)
                             : PyList_New(((Group *)self)->world_size);
    Py_DECREF(owner);
    for (Py_ssize_t rank = 0; gathered && rank < PyList_GET_SIZE(gathered); rank++) {
        PyObject *theirs = from_item(&items[rank]);
        if (theirs)
            PyList_SET_ITEM(gathered, rank, theirs);
        else
            Py_CLEAR(gathered);
    }
    return gathered;
}

static PyObject *group_broadcast(PyObject *self, PyObject *arguments) {
    PyObject *value, *owner;
    int source;
    tally_parcel item;
    tally_group *group = open_group(self);
    if (!group || !PyArg_ParseTuple(arguments, "Oi", &value, &source) ||
        !(owner = to_item(value, &item)))
        return NULL;
    tally_error error;
    PyObject *received =
        tally_broadcast(group, source, &item, &error) ? ext_raise(&error) : from_item(&item);
    Py_DECREF(owner);
    return received;
}

static PyObject *group_refuse(PyObject *self, PyObject *reason) {
    tally_parcel item;
    tally_group *group = open_group(self);
    PyObject *owner = group ? to_item(reason, &item) : NULL;
    if (!owner)
        return NULL;
    tally_refuse_call(group, item.bytes);
    Py_DECREF(owner);
    return ext_none_unless(PyErr_Occurred() ? -1 : 0); /* The wait may have been interrupted. */
}

static PyMethodDef group_methods[] = {
    {"number", group_number, METH_O | METH_STATIC, "Any real scalar as an int or a float."},
    {"barrier", group_barrier, METH_NOARGS, NULL},
    {"all_reduce", group_all_reduce, METH_VARARGS, NULL},
    {"all_gather", group_all_gather, METH_VARARGS, NULL},
    {"broadcast", group_broadcast, METH_VARARGS, NULL},
    {"refuse", group_refuse, METH_O, NULL},
    {"is_usable", group_is_usable, METH_NOARGS, NULL},
    {"close", group_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject group_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core.Group",
    .tp_doc = "Group(channel)\n--\n\nCollectives of numbers, text and bytes over a channel.",
    .tp_basicsize = sizeof(Group),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = group_new,
    .tp_dealloc = group_dealloc,
    .tp_methods = group_methods,
};

/* Advice changes no content, so it is harmless at any address and its failure is of no interest. */
static PyObject *advise_huge_pages(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *address;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "On", &address, &size))
        return NULL;
    char *start = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred())
        return NULL;
#ifdef MADV_HUGEPAGE
    size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise(start - into_page, (size_t)size + into_page, MADV_HUGEPAGE);
#else
    (void)start;
#endif
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"advise_huge_pages", advise_huge_pages, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int ext_add_collectives(PyObject *module) {
    return PyModule_AddType(module, &group_type) < 0 ? -1
                                                     : PyModule_AddFunctions(module, functions);
}
