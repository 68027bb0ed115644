/* Adds the types behind steptally.lightning to the module. */
#include "lightning/lightning.h"

int ext_add_lightning(PyObject *module) {
    PyTypeObject *types[] = {&ext_entry_type, &ext_log_type};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return -1;
    return ext_intern_log_parameters();
}
