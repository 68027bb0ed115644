#include "lightning/entry.h"

#include "adapter/adapter.h"

int ext_entry_add(ext_entry *entry, ext_operand value, ext_operand weight) {
    ext_metric *metrics[] = {entry->epoch, entry->span};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(metrics); i++) {
        if (!metrics[i])
            continue;
        const ext_scope *scope = metrics[i]->scope;
        if (ext_put(metrics[i], value, weight) < 0 ||
            (scope->journal.count && ext_finish_logging(scope) < 0))
            return -1;
    }
    entry->latest.value = value.value;
    Py_XINCREF(value.snapshot);
    Py_XSETREF(entry->latest.snapshot, value.snapshot);
    entry->count++;
    return 0;
}

static PyObject *entry_add(PyObject *object, PyObject *args) {
    PyObject *given, *batch_size;
    ext_operand value = {0}, weight = {0};
    if (!PyArg_UnpackTuple(args, "add", 2, 2, &given, &batch_size))
        return NULL;
    int status = ext_operand_of(given, &value) < 0 ? -1 : ext_operand_of(batch_size, &weight);
    if (status == 0 && !weight.snapshot && !tally_is_weight(weight.value)) {
        PyErr_Format(PyExc_ValueError, "batch_size must be finite and not negative, but it is %S",
                     batch_size);
        status = -1;
    }
    if (status == 0)
        status = ext_entry_add((ext_entry *)object, value, weight);
    Py_XDECREF(value.snapshot);
    Py_XDECREF(weight.snapshot);
    return ext_none_unless(status);
}

static PyObject *entry_offer(PyObject *object, PyObject *given) {
    ext_entry *entry = (ext_entry *)object;
    ext_operand weight;
    int status = ext_operand_of(given, &weight);
    if (status == 0 && entry->step)
        status = ext_put(entry->step, entry->latest, weight);
    Py_XDECREF(weight.snapshot);
    return ext_none_unless(status);
}

static int entry_traverse(PyObject *object, visitproc visit, void *arg) {
    ext_entry *entry = (ext_entry *)object;
    Py_VISIT(entry->reducer);
    Py_VISIT(entry->latest.snapshot);
    Py_VISIT(entry->hook);
    for (size_t i = 0; i < EXT_LOG_PARAMETERS; i++)
        Py_VISIT(entry->options[i]);
    return 0;
}

static int entry_clear(PyObject *object) {
    ext_entry *entry = (ext_entry *)object;
    Py_CLEAR(entry->step);
    Py_CLEAR(entry->epoch);
    Py_CLEAR(entry->span);
    Py_CLEAR(entry->reducer);
    Py_CLEAR(entry->latest.snapshot);
    Py_CLEAR(entry->hook);
    for (size_t i = 0; i < EXT_LOG_PARAMETERS; i++)
        Py_CLEAR(entry->options[i]);
    return 0;
}

static void entry_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    entry_clear(object);
    Py_TYPE(object)->tp_free(object);
}

static int entry_init(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ext_entry *entry = (ext_entry *)object;
    ext_reducer *reducer;
    PyObject *given[3];
    ext_metric **metrics[] = {&entry->step, &entry->epoch, &entry->span};
    if (!PyArg_ParseTuple(args, "O!OOO", &ext_adapter_type, &reducer, &given[0], &given[1],
                          &given[2]))
        return -1;
    entry_clear(object);
    Py_INCREF(reducer);
    entry->reducer = reducer;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(metrics); i++) {
        if (given[i] != Py_None && !(*metrics[i] = ext_metric_of(reducer, given[i])))
            return -1;
        Py_XINCREF(*metrics[i]);
    }
    return 0;
}

static PyObject *get_latest(PyObject *object, void *Py_UNUSED(closure)) {
    return ext_number(((ext_entry *)object)->latest.value);
}

#define MEMBER(name, type, flags)                                                                  \
    { #name, type, offsetof(ext_entry, name), flags, NULL }

static PyMemberDef members[] = {
    MEMBER(epoch, T_OBJECT, READONLY),
    MEMBER(span, T_OBJECT, READONLY),
    MEMBER(count, T_LONGLONG, 0),
    MEMBER(is_plain, T_BOOL, 0),
    MEMBER(needs_batch_size, T_BOOL, 0),
    MEMBER(is_default_wide, T_BOOL, 0),
    MEMBER(is_wide, T_BOOL, 0),
    MEMBER(was_wide, T_BOOL, 0),
    MEMBER(is_number, T_BOOL, 0),
    {"snapshot", T_OBJECT, offsetof(ext_entry, latest.snapshot), READONLY, NULL},
    {0},
};

static PyGetSetDef attributes[] = {{"latest", get_latest, NULL, NULL, NULL}, {0}};

static PyMethodDef methods[] = {
    EXT_METHOD("add", entry_add, METH_VARARGS, ", value, weight, /", ""),
    EXT_METHOD("offer", entry_offer, METH_O, ", weight, /", ""),
    {0},
};

PyTypeObject ext_entry_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Entry",
    .tp_basicsize = sizeof(ext_entry),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = entry_init,
    .tp_dealloc = entry_dealloc,
    .tp_traverse = entry_traverse,
    .tp_clear = entry_clear,
    .tp_methods = methods,
    .tp_members = members,
    .tp_getset = attributes,
};
