/* steptally._core: the C library as a Python module. */
#include "module.h"

#include "base/file.h"

static int (*const parts[])(PyObject *) = {
    ext_add_errors,    ext_add_history, ext_add_runs,          ext_add_lightning,
    ext_add_run,       ext_add_adapter, ext_add_collectives,   ext_add_secrets,
    ext_add_transport, ext_add_view,    ext_add_interrupts,    ext_add_current,
    ext_add_timer,     ext_add_sync,    ext_add_scalar_writer, ext_add_aggregates,
};

/* The types are static, and callbacks take the GIL by PyGILState_Ensure, which knows one
 * interpreter and would wait for ever in another. */
static int fill(PyObject *module) {
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError,
                        "steptally does not work in a subinterpreter; import it in the main "
                        "interpreter, or in a process of its own");
        return -1;
    }
    /* For the files that the package opens, and the sockets of its back ends. */
    tally_hold_standard_descriptors();
    int status = PyModule_AddStringConstant(module, "__version__", tally_version());
    for (size_t i = 0; status == 0 && i < Py_ARRAY_LENGTH(parts); i++)
        status = parts[i](module);
    return status;
}

/* With a slot, `fill` runs at each import. Without, other interpreters would get a copy. */
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "steptally._core",
    .m_doc = "The C core of steptally.",
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, (void *)fill}, {0}},
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
