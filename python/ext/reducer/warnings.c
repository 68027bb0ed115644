/* What a call has to say is kept until the core has returned, since a warning may run any code, or
 * raise. */
#include "reducer/reducer.h"

void ext_warn(ext_reducer *reducer, const char *format, ...) {
    PyObject *pending = ext_take_exception();
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (!message || PyList_Append(reducer->warnings, message) < 0)
        ext_forgive();
    Py_XDECREF(message);
    ext_restore_exception(pending);
}

void ext_print_warning(PyObject *message) {
    PyObject *line = PyUnicode_FromFormat("steptally.Warning: %S\n", message);
    if (!line || PyFile_WriteObject(line, PySys_GetObject("stderr"), Py_PRINT_RAW) < 0)
        ext_forgive();
    Py_XDECREF(line);
}

int ext_issue_warnings(ext_reducer *reducer) {
    if (!PyList_GET_SIZE(reducer->warnings))
        return PyErr_Occurred() ? -1 : 0;
    PyObject *failure = ext_take_exception();
    while (PyList_GET_SIZE(reducer->warnings)) {
        PyObject *message = PyList_GET_ITEM(reducer->warnings, 0);
        Py_INCREF(message);
        PySequence_DelItem(reducer->warnings, 0);
        /* A filter may make warnings errors. Only one can be raised, and none may be lost. */
        if (PyErr_WarnFormat(ext_Warning, 1, "%U", message) < 0) {
            bool is_interrupt = ext_is_interrupted(), is_raised = !is_interrupt && !failure;
            if (is_interrupt || is_raised)
                ext_take_over(&failure);
            PyErr_Clear();
            if (!is_raised)
                ext_print_warning(message);
        }
        Py_DECREF(message);
    }
    ext_restore_exception(failure);
    return failure ? -1 : 0;
}
