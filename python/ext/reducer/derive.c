/* Run.derive: a Python function as a tally_derivation. */
#include "reducer/reducer.h"

typedef struct ext_derivation {
    ext_reducer *reducer;
    PyObject *function;
    struct ext_derivation *next;
} ext_derivation;

static int apply(PyObject *function, const tally_value *sources, size_t count,
                 tally_value *result) {
    PyObject *arguments = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; arguments && i < count; i++) {
        PyObject *number = ext_number(sources[i]);
        if (number)
            PyTuple_SET_ITEM(arguments, i, number);
        else
            Py_CLEAR(arguments);
    }
    PyObject *returned = arguments ? PyObject_Call(function, arguments, NULL) : NULL;
    int status = !returned ? -1 : ext_scalar(returned, result) < 0 ? ext_explain("its result") : 0;
    Py_XDECREF(arguments);
    Py_XDECREF(returned);
    return status;
}

/* The row is finished whatever the function raised. An interrupt is raised again after that. */
static tally_status report(ext_reducer *reducer, tally_error *error) {
    bool is_interrupt = ext_is_interrupted();
    PyObject *exception = ext_take_exception();
    if (error) {
        error->status = TALLY_INVALID;
        ext_describe(exception, error->message, sizeof error->message);
    }
    if (is_interrupt) {
        ext_restore_exception(exception);
        ext_take_over(&reducer->interrupt);
    } else {
        Py_DECREF(exception);
    }
    return TALLY_INVALID;
}

static tally_status call(void *context, const tally_value *sources, size_t count,
                         tally_value *result, tally_error *error) {
    const ext_derivation *derivation = context;
    ext_reducer *reducer = derivation->reducer;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *pending = ext_take_exception();
    reducer->deriving = true;
    int applied = apply(derivation->function, sources, count, result);
    if (applied < 0 &&
        ext_is_interrupted()) { /* The function has not failed, so it starts again. */
        ext_take_over(&reducer->interrupt);
        applied = apply(derivation->function, sources, count, result);
    }
    tally_status status = applied == 0 ? TALLY_OK : report(reducer, error);
    reducer->deriving = false;
    ext_restore_exception(pending);
    PyGILState_Release(gil);
    return status;
}

static PyObject *add(ext_reducer *reducer, const char *name, PyObject *function,
                     const char **sources, size_t count) {
    if (ext_take_turn(reducer, "derive") < 0)
        return NULL;
    tally_scope *scope = reducer->scopes[reducer->scope_count - 1].core;
    ext_derivation *derivation = PyMem_New(ext_derivation, 1);
    tally_error error;
    tally_status status =
        !derivation ? tally_fail_memory(&error)
        : reducer->state == EXT_OPEN
            ? tally_scope_derive(scope, name, call, derivation, sources, count, &error)
            : tally_fail(&error, TALLY_CLOSED, "cannot derive: %s", ext_why_not_open(reducer));
    if (status == TALLY_OK) {
        Py_INCREF(function);
        *derivation = (ext_derivation){reducer, function, reducer->derivations};
        reducer->derivations = derivation;
    } else {
        PyMem_Free(derivation);
    }
    return ext_end_turn(reducer, status, &error);
}

PyObject *ext_reducer_derive(ext_reducer *reducer, PyObject *args) {
    enum { NAME, FUNCTION, SOURCES };
    if (PyTuple_GET_SIZE(args) <= SOURCES || !PyCallable_Check(PyTuple_GET_ITEM(args, FUNCTION)))
        return PyErr_Format(PyExc_TypeError,
                            "derive() takes a name, a function and at least one source, as in "
                            "run.derive(\"ppl\", math.exp, \"loss\"), not %.300R",
                            args);
    const char *name = ext_text(PyTuple_GET_ITEM(args, NAME), "a derived metric's name");
    if (!name)
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(args) - SOURCES, taken = 0;
    const char **sources = PyMem_New(const char *, count);
    if (!sources)
        return PyErr_NoMemory();
    while (taken < count &&
           (sources[taken] = ext_text(PyTuple_GET_ITEM(args, SOURCES + taken), "a source")))
        taken++;
    PyObject *done = NULL;
    if (taken == count)
        done = add(reducer, name, PyTuple_GET_ITEM(args, FUNCTION), sources, count);
    else
        ext_explain("cannot derive %.200R", PyTuple_GET_ITEM(args, NAME));
    PyMem_Free(sources);
    return done;
}

int ext_visit_derivations(ext_reducer *reducer, visitproc visit, void *arg) {
    for (ext_derivation *derivation = reducer->derivations; derivation;
         derivation = derivation->next)
        Py_VISIT(derivation->function);
    return 0;
}

void ext_clear_derivations(ext_reducer *reducer) {
    for (ext_derivation *derivation = reducer->derivations; derivation;
         derivation = derivation->next) {
        Py_INCREF(Py_None);
        Py_SETREF(derivation->function, Py_None);
    }
}

void ext_free_derivations(ext_reducer *reducer) {
    while (reducer->derivations) {
        ext_derivation *derivation = reducer->derivations;
        reducer->derivations = derivation->next;
        Py_DECREF(derivation->function);
        PyMem_Free(derivation);
    }
}
