/* The package's exceptions, and which status becomes which. */
#include "module.h"

PyObject *ext_Error;
PyObject *ext_SyncError;
PyObject *ext_NonFiniteError;
PyObject *ext_Warning;

static PyObject *exception_for(tally_status status) {
    switch (status) {
    case TALLY_INVALID:
        return PyExc_ValueError;
    case TALLY_NO_MEMORY:
        return PyExc_MemoryError;
    case TALLY_SYNC:
        return ext_SyncError;
    case TALLY_NONFINITE:
        return ext_NonFiniteError;
    default:
        return ext_Error;
    }
}

static PyObject *take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

PyObject *ext_raise(const tally_error *error) {
    if (error->status == TALLY_INTERRUPTED && PyErr_Occurred())
        return NULL;
    PyObject *cause = take_exception();
    PyErr_Format(exception_for(error->status), "%s", error->message);
    if (cause) {
        PyObject *exception = take_exception();
        PyException_SetCause(exception, cause);
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}

static int add_exception(PyObject *module, PyObject **made, const char *name, PyObject *base,
                         const char *doc) {
    *made = PyErr_NewExceptionWithDoc(name, doc, base, NULL);
    return *made ? PyModule_AddType(module, (PyTypeObject *)*made) : -1;
}

int ext_add_errors(PyObject *module) {
    if (add_exception(module, &ext_Error, "steptally.Error", PyExc_Exception,
                      "The base of steptally's own errors.") < 0 ||
        add_exception(module, &ext_SyncError, "steptally.SyncError", ext_Error,
                      "The ranks disagree, or one of them is gone.") < 0 ||
        add_exception(module, &ext_NonFiniteError, "steptally.NonFiniteError", ext_Error,
                      "A metric with nonfinite=\"raise\" met a NaN or an infinity.") < 0)
        return -1;
    return add_exception(module, &ext_Warning, "steptally.Warning", PyExc_UserWarning,
                         "The base of steptally's own warnings.");
}
