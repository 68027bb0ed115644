/* _Scope: the logging methods for one scope of a _Reducer. A call names its own scope, so another
 * thread or a signal handler cannot send it elsewhere. */
#include "adapter/adapter.h"

PyObject *ext_adapter_scope(ext_reducer *reducer, PyObject *number) {
    ext_scope *scope = ext_scope_numbered(reducer, number);
    ext_logging *made = scope ? PyObject_New(ext_logging, &ext_scope_type) : NULL;
    if (made) {
        made->scope = scope;
        Py_INCREF(reducer);
    }
    return (PyObject *)made;
}

static void scope_dealloc(PyObject *object) {
    Py_DECREF(((ext_logging *)object)->scope->reducer);
    PyObject_Free(object);
}

PyTypeObject ext_scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Scope",
    .tp_basicsize = sizeof(ext_logging),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = scope_dealloc,
    .tp_getset = (PyGetSetDef[]){EXT_REDUCER_ATTRIBUTES, {0}},
    .tp_methods = (PyMethodDef[]){EXT_LOGGING_METHODS, {0}},
};
