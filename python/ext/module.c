/* steptally._core: the C library as a Python module. */
#include "module.h"

PyObject *ext_import(const char *module, const char *attribute) {
    PyObject *imported = PyImport_ImportModule(module);
    if (!imported)
        return NULL;
    PyObject *found = PyObject_GetAttrString(imported, attribute);
    Py_DECREF(imported);
    return found;
}

PyObject *ext_call(ext_function *function, PyObject *const *arguments, size_t count) {
    if (!function->found && !(function->found = ext_import(function->module, function->name)))
        return NULL;
    return PyObject_Vectorcall(function->found, arguments, count, NULL);
}

static int (*const parts[])(PyObject *) = {
    ext_add_errors,
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "steptally._core",
    .m_doc = "The C core of steptally.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;
    int status = PyModule_AddStringConstant(module, "__version__", tally_version());
    for (size_t i = 0; status == 0 && i < Py_ARRAY_LENGTH(parts); i++)
        status = parts[i](module);
    if (status < 0)
        Py_CLEAR(module);
    return module;
}
