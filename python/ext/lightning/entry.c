/* _Entry: the fields of an entry that the recorder writes. */
#include "lightning/lightning.h"
#include "scalar.h"

int ext_entry_add(ext_entry *entry, tally_value value, tally_value weight) {
    if ((entry->epoch && ext_window_add(entry->epoch, value, weight) < 0) ||
        (entry->span && ext_window_add(entry->span, value, weight) < 0))
        return -1;
    entry->latest = value;
    entry->count++;
    return 0;
}

static int entry_traverse(PyObject *object, visitproc visit, void *arg) {
    ext_entry *entry = (ext_entry *)object;
    Py_VISIT(entry->epoch);
    Py_VISIT(entry->span);
    Py_VISIT(entry->hook);
    for (size_t i = 0; i < EXT_LOG_PARAMETERS; i++)
        Py_VISIT(entry->options[i]);
    return 0;
}

static int entry_clear(PyObject *object) {
    ext_entry *entry = (ext_entry *)object;
    Py_CLEAR(entry->epoch);
    Py_CLEAR(entry->span);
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

static int window_or_none(PyObject *object, void *window) {
    if (object != Py_None && !PyObject_TypeCheck(object, &ext_window_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a window or None");
        return 0;
    }
    *(ext_window **)window = object == Py_None ? NULL : (ext_window *)object;
    return 1;
}

static int entry_init(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ext_entry *entry = (ext_entry *)object;
    ext_window *epoch, *span;
    if (!PyArg_ParseTuple(args, "O&O&", window_or_none, &epoch, window_or_none, &span))
        return -1;
    Py_XINCREF(epoch);
    Py_XINCREF(span);
    Py_XSETREF(entry->epoch, epoch);
    Py_XSETREF(entry->span, span);
    return 0;
}

static PyObject *get_latest(PyObject *object, void *Py_UNUSED(closure)) {
    return ext_number(((ext_entry *)object)->latest);
}

static int set_latest(PyObject *object, PyObject *number, void *Py_UNUSED(closure)) {
    return ext_scalar(number ? number : Py_None, &((ext_entry *)object)->latest);
}

#define MEMBER(name, type, flags)                                                                  \
    { #name, type, offsetof(ext_entry, name), flags, NULL }

static PyMemberDef members[] = {
    MEMBER(epoch, T_OBJECT, READONLY),   MEMBER(span, T_OBJECT, READONLY),
    MEMBER(count, T_LONGLONG, 0),        MEMBER(is_plain, T_BOOL, 0),
    MEMBER(needs_batch_size, T_BOOL, 0), MEMBER(is_default_wide, T_BOOL, 0),
    MEMBER(is_wide, T_BOOL, 0),          MEMBER(was_wide, T_BOOL, 0),
    MEMBER(is_number, T_BOOL, 0),        {0},
};

static PyGetSetDef attributes[] = {{"latest", get_latest, set_latest, NULL, NULL}, {0}};

PyTypeObject ext_entry_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Entry",
    .tp_basicsize = sizeof(ext_entry),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = entry_init,
    .tp_dealloc = entry_dealloc,
    .tp_traverse = entry_traverse,
    .tp_clear = entry_clear,
    .tp_members = members,
    .tp_getset = attributes,
};
