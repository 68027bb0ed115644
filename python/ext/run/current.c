/* steptally.current(), and the logging functions that go to it. */
#include "run/object.h"

/* Weak references to the Runs that have opened and to the adapters' runs, the latest last. A Run
 * leaves once it has ended. An adapter's run stays, and its `_is_current` says when it counts. */
static PyObject *candidates;
static PyTypeObject *run_type;

static bool is_run(PyObject *object) { return PyObject_TypeCheck(object, run_type); }

/* A new reference to the candidate, or to None if it is gone. */
static PyObject *candidate(Py_ssize_t index) {
#if PY_VERSION_HEX >= 0x030D0000
    PyObject *object;
    return PyWeakref_GetRef(PyList_GET_ITEM(candidates, index), &object) > 0 ? object
                                                                             : Py_NewRef(Py_None);
#else
    PyObject *object = PyWeakref_GET_OBJECT(PyList_GET_ITEM(candidates, index));
    Py_INCREF(object);
    return object;
#endif
}

static bool has_ended(PyObject *object) {
    if (!is_run(object))
        return object == Py_None;
    ext_state state = ((ext_reducer *)object)->state;
    return state == EXT_CLOSED || state == EXT_FAILED;
}

int ext_make_current(PyObject *run, bool is_record) {
    PyObject *reference = PyWeakref_NewRef(run, NULL);
    if (!reference)
        return -1;
    Py_ssize_t above = 0; /* The adapters' runs that stay later than it. */
    for (Py_ssize_t i = PyList_GET_SIZE(candidates); i-- > 0;) {
        PyObject *other = candidate(i);
        if (other == run || has_ended(other))
            PySequence_DelItem(candidates, i);
        else if (is_record && !is_run(other))
            above = PyList_GET_SIZE(candidates) - i;
        else
            is_record = false;
        Py_DECREF(other);
    }
    int status = PyList_Insert(candidates, PyList_GET_SIZE(candidates) - above, reference);
    Py_DECREF(reference);
    return status;
}

/* 1, 0, or -1 with an exception set. */
static int counts(PyObject *object, bool or_inherited) {
    if (is_run(object)) {
        ext_state state = ((ext_reducer *)object)->state;
        return state == EXT_OPEN || (or_inherited && state == EXT_FORKED);
    }
    PyObject *answer = PyObject_CallMethod(object, "_is_current", NULL);
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

/* A new reference to the current run or to None. With `or_inherited`, a fork is given its parent's
 * run, which warns that the values are dropped. */
static inline PyObject *find_current(bool or_inherited) {
    /* Asking an adapter runs Python, so the list may get shorter on the way. */
    for (Py_ssize_t i = PY_SSIZE_T_MAX; (i = Py_MIN(i, PyList_GET_SIZE(candidates)) - 1) >= 0;) {
        PyObject *object = candidate(i);
        int found =
            has_ended(object) ? PySequence_DelItem(candidates, i) : counts(object, or_inherited);
        if (found > 0)
            return object;
        Py_DECREF(object);
        if (found < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *current(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return find_current(false);
}

static PyObject *make_current(PyObject *Py_UNUSED(module), PyObject *run) {
    return ext_none_unless(ext_make_current(run, false));
}

/* ---- The functions ---- */

typedef struct forwarder {
    PyObject_HEAD
    vectorcallfunc call;
    ext_fast_method *method; /* A Run's own. */
    PyObject *name;
    PyObject *attributes;
} forwarder;

static PyObject *forward(PyObject *object, PyObject *const *args, size_t count,
                         PyObject *keywords) {
    forwarder *self = (forwarder *)object;
    PyObject *run = find_current(true), *result;
    if (!run || run == Py_None)
        return run;
    if (Py_IS_TYPE(run, run_type)) {
        result = self->method((ext_logging *)run, args, PyVectorcall_NARGS(count), keywords);
    } else {
        PyObject *method = PyObject_GetAttr(run, self->name);
        result = method ? PyObject_Vectorcall(method, args, count, keywords) : NULL;
        Py_XDECREF(method);
    }
    Py_DECREF(run);
    return result;
}

/* It is pickled and copied by name, as a function is. */
static PyObject *name_of(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    return PyObject_Str(((forwarder *)object)->name);
}

static PyObject *forwarder_repr(PyObject *object) {
    return PyUnicode_FromFormat("<function steptally.%U>", ((forwarder *)object)->name);
}

static PyTypeObject forwarder_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Forwarder",
    .tp_basicsize = sizeof(forwarder),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(forwarder, call),
    .tp_dictoffset = offsetof(forwarder, attributes),
    .tp_call = PyVectorcall_Call,
    .tp_repr = forwarder_repr,
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL}, {0}},
    .tp_methods = (PyMethodDef[]){{"__reduce__", name_of, METH_NOARGS, NULL}, {0}},
};

/* Each lives as long as the process. */
static PyObject *new_forwarder(const char *name, ext_fast_method *method) {
    forwarder *self = (forwarder *)PyType_GenericAlloc(&forwarder_type, 0);
    if (!self || !(self->name = PyUnicode_InternFromString(name)))
        return NULL;
    self->call = forward;
    self->method = method;
    return (PyObject *)self;
}

/* torch.compile cannot look into C, and traces what it finds as a type's `__call__`. Python itself
 * goes by the type's slots, which this leaves alone, so an ordinary call enters no frame. */
static PyObject *forwarders(PyObject *Py_UNUSED(module), PyObject *traced_call) {
    if (PyDict_SetItemString(forwarder_type.tp_dict, "__call__", traced_call) < 0)
        return NULL;
    PyType_Modified(&forwarder_type);
    return Py_BuildValue("NNN", new_forwarder("log", ext_reducer_log),
                         new_forwarder("log_dict", ext_reducer_log_dict),
                         new_forwarder("log_samples", ext_reducer_log_samples));
}

int ext_add_current(PyObject *module) {
    static PyMethodDef functions[] = {
        {"current", current, METH_NOARGS,
         "current()\n--\n\nThe run that was opened last and is still open, or None.\n\n"
         "While an adapter is at work, it is that adapter's."},
        {"_make_current", make_current, METH_O, "_make_current(run, /)\n--\n\n"},
        {"_forwarders", forwarders, METH_O, "_forwarders(traced_call, /)\n--\n\n"},
        {0},
    };
    run_type = (PyTypeObject *)PyObject_GetAttrString(module, "Run");
    if (!run_type || (!candidates && !(candidates = PyList_New(0))) ||
        PyType_Ready(&forwarder_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
