/* Setting exceptions aside, and telling a signal handler's from those of the code that it ran in.
 *
 * Python runs a handler between any two instructions, and inside str() and repr(), so its exception
 * seems to come from whatever was running. Only the traceback shows otherwise. Nothing here runs
 * Python code, in which the next signal could arrive. */
#include "module.h"

#include <frameobject.h>
#include <signal.h>

PyObject *ext_take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void ext_restore_exception(PyObject *exception) {
    if (!exception)
        return;
    Py_INCREF(Py_TYPE(exception));
    PyErr_Restore((PyObject *)Py_TYPE(exception), exception, PyException_GetTraceback(exception));
}

/* A frame's positional arguments as they are now, as a list. Those that were deleted are None. */
static PyObject *arguments_of(PyFrameObject *frame, PyCodeObject *code) {
    PyObject *names = PyObject_GetAttrString((PyObject *)code, "co_varnames");
    PyObject *locals = names ? PyObject_GetAttrString((PyObject *)frame, "f_locals") : NULL;
    PyObject *found = locals ? PyList_New(0) : NULL;
    for (int i = 0; found && i < code->co_argcount + !!(code->co_flags & CO_VARARGS); i++) {
        bool is_rest = i == code->co_argcount;
        PyObject *name = PyTuple_GET_ITEM(names, is_rest ? i + code->co_kwonlyargcount : i);
        PyObject *value = PyObject_GetItem(locals, name);
        PyErr_Clear();
        if (is_rest && value && PyTuple_CheckExact(value))
            PyList_SetSlice(found, i, i, value);
        else
            PyList_Append(found, value ? value : Py_None);
        Py_XDECREF(value);
    }
    Py_XDECREF(names);
    Py_XDECREF(locals);
    return found;
}

/* A handler is given a number and the frame below its own. That shows through partials and
 * decorators, and after it has put another handler in its place. */
static bool was_called_as_handler(PyFrameObject *frame, PyCodeObject *code) {
    PyFrameObject *below = PyFrame_GetBack(frame);
    PyObject *arguments = below ? arguments_of(frame, code) : NULL;
    bool was = false;
    for (Py_ssize_t i = 1; arguments && i < PyList_GET_SIZE(arguments); i++)
        was |= PyList_GET_ITEM(arguments, i) == (PyObject *)below &&
               PyLong_Check(PyList_GET_ITEM(arguments, i - 1));
    Py_XDECREF(arguments);
    Py_XDECREF(below);
    return was;
}

/* For a handler that has deleted its arguments. Code with *args may be a decorator's, which other
 * functions share. */
static bool is_installed(PyCodeObject *code) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "_signal");
    bool is = false;
    for (int number = 1; module && !(code->co_flags & CO_VARARGS) && !is && number < NSIG;
         number++) {
        PyObject *handler = PyObject_CallMethod(module, "getsignal", "i", number);
        if (!handler)
            break;
        PyObject *function = PyMethod_Check(handler) ? PyMethod_GET_FUNCTION(handler) : handler;
        is = PyFunction_Check(function) && PyFunction_GET_CODE(function) == (PyObject *)code;
        Py_DECREF(handler);
    }
    return is;
}

static bool is_handler(PyFrameObject *frame) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    bool is = was_called_as_handler(frame, code) || is_installed(code);
    Py_DECREF(code);
    PyErr_Clear();
    return is;
}

bool ext_is_in_handler(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    Py_XINCREF(frame);
    while (frame && !is_handler(frame))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    bool is = frame != NULL;
    Py_XDECREF(frame);
    return is;
}

bool ext_is_interrupted(void) {
    if (!PyErr_Occurred())
        return false;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    bool is = !PyErr_GivenExceptionMatches(type, PyExc_Exception);
    for (PyTracebackObject *at = (PyTracebackObject *)traceback; at && !is; at = at->tb_next)
        is = is_handler(at->tb_frame);
    PyErr_Restore(type, exception, traceback);
    return is;
}

void ext_take_over(PyObject **held) {
    PyObject *exception = ext_take_exception();
    if (*held && *held != exception)
        PyException_SetContext(exception, *held);
    else
        Py_XDECREF(*held);
    *held = exception;
}

static int raise_again(void *exception) {
    ext_restore_exception(exception);
    return -1;
}

bool ext_put_off_interrupt(void) {
    if (!ext_is_interrupted())
        return false;
    PyObject *exception = ext_take_exception();
    if (Py_AddPendingCall(raise_again, exception) == 0)
        return true;
    ext_restore_exception(exception);
    PyErr_WriteUnraisable(NULL);
    return true;
}

void ext_forgive(void) {
    if (!ext_put_off_interrupt())
        PyErr_Clear();
}

static PyObject *pass_on_interrupt(PyObject *Py_UNUSED(module), PyObject *exception) {
    if (!PyExceptionInstance_Check(exception))
        return PyErr_Format(PyExc_TypeError, "pass_on_interrupt() takes an exception");
    Py_INCREF(exception);
    ext_restore_exception(exception);
    if (ext_is_interrupted())
        return NULL;
    PyErr_Clear();
    Py_RETURN_NONE;
}

int ext_add_interrupts(PyObject *module) {
    static PyMethodDef functions[] = {
        {"_pass_on_interrupt", pass_on_interrupt, METH_O,
         "_pass_on_interrupt(error, /)\n--\n\nRaise a caught exception again if it is a signal "
         "handler's."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
