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

void ext_message_of(PyObject *exception, char *text, size_t size) {
    PyObject *message = PyObject_Str(exception);
    PyObject *bytes =
        message ? PyUnicode_AsEncodedString(message, "utf-8", "backslashreplace") : NULL;
    snprintf(text, size, "%s", bytes ? PyBytes_AS_STRING(bytes) : "");
    Py_XDECREF(message);
    Py_XDECREF(bytes);
    ext_forgive();
}

void ext_describe(PyObject *exception, char *text, size_t size) {
    char detail[sizeof(tally_error)];
    ext_message_of(exception, detail, sizeof detail);
    int length =
        snprintf(text, size, "%s%s%s", Py_TYPE(exception)->tp_name, *detail ? ": " : "", detail);
    if ((size_t)length >= size) {
        size_t end = size - 1; /* The cut may have split a character. */
        while (end && (unsigned char)text[end - 1] >= 0x80)
            text[--end] = '\0';
    }
}

int ext_explain(const char *format, ...) {
    PyObject *type = PyErr_ExceptionMatches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError;
    if (!PyErr_ExceptionMatches(type) || ext_is_interrupted())
        return -1;
    PyObject *reason = ext_take_exception();
    va_list arguments;
    va_start(arguments, format);
    PyObject *context = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (context)
        PyErr_Format(type, "%U: %S", context, reason);
    Py_XDECREF(context);
    Py_DECREF(reason);
    return -1;
}

PyObject *ext_raise(const tally_error *error) {
    if (PyErr_Occurred() && (error->status == TALLY_INTERRUPTED || ext_is_interrupted()))
        return NULL;
    PyObject *cause = ext_take_exception();
    PyErr_Format(exception_for(error->status), "%s", error->message);
    if (cause) {
        PyObject *exception = ext_take_exception();
        PyException_SetCause(exception, cause);
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}

static int add_exception(PyObject *module, PyObject **made, const char *name, PyObject *base,
                         const char *doc) {
    if (!*made) /* The module may be imported anew. */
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
