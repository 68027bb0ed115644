/* Calling Python functions whose modules are imported at first use. */
#include "module.h"

PyObject *ext_import(const char *module, const char *attribute) {
    PyObject *imported = PyImport_ImportModule(module);
    if (!imported)
        return NULL;
    PyObject *found = PyObject_GetAttrString(imported, attribute);
    Py_DECREF(imported);
    return found;
}

static PyObject *find(ext_function *function) {
    if (!function->found)
        function->found = ext_import(function->module, function->name);
    return function->found;
}

PyObject *ext_call(ext_function *function, PyObject *const *arguments, size_t count) {
    return find(function) ? PyObject_Vectorcall(function->found, arguments, count, NULL) : NULL;
}

/* Nothing can be compiling until the compiler is imported, and importing it takes seconds. */
static bool has_compiler(void) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("torch._dynamo")))
        return false;
    return PyDict_GetItemWithError(PyImport_GetModuleDict(), name) != NULL;
}

PyObject *ext_find_untraced(ext_untraced *untraced) {
    if (!untraced->disabled && has_compiler()) {
        static ext_function disable = {"torch._dynamo", "disable", NULL};
        PyObject *function = ext_import(untraced->function.module, untraced->function.name);
        untraced->disabled = function ? ext_call(&disable, &function, 1) : NULL;
        Py_XDECREF(function);
    }
    if (untraced->disabled)
        return untraced->disabled;
    return PyErr_Occurred() ? NULL : find(&untraced->function);
}

PyObject *ext_call_untraced(ext_untraced *untraced, PyObject *const *arguments, size_t count) {
    PyObject *function = ext_find_untraced(untraced);
    return function ? PyObject_Vectorcall(function, arguments, count, NULL) : NULL;
}
