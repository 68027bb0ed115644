/* steptally._core: the C library as a Python module. */
#include "module.h"

#include "base/file.h"

static int (*const parts[])(PyObject *) = {
    ext_add_errors,  ext_add_history,     ext_add_lightning, ext_add_run,
    ext_add_adapter, ext_add_collectives, ext_add_secrets,
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "steptally._core",
    .m_doc = "The C core of steptally.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void) {
    /* For the files that the package opens, and the sockets of its back ends. */
    tally_hold_standard_descriptors();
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
