/* The library's rule for secrets, for values that must not even reach the run log. */
#include "module.h"

#include "base/secrets.h"

static PyObject *is_secret(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    int is_number;
    if (!PyArg_ParseTuple(arguments, "sp", &name, &is_number))
        return NULL;
    tally_secrecy secrecy = tally_secrecy_of(name, strlen(name));
    return PyBool_FromLong(is_number ? secrecy == TALLY_SECRET : secrecy != TALLY_NOT_SECRET);
}

static PyObject *masked(PyObject *Py_UNUSED(module), PyObject *object) {
    const char *text = ext_text(object, "a config value");
    if (!text)
        return NULL;
    TALLY_SCOPED(tally_buffer_free) tally_buffer out = {0};
    tally_put_masked_text(&out, text, strlen(text));
    text = tally_buffer_text(&out);
    return text ? PyUnicode_FromString(text) : PyErr_NoMemory();
}

static PyMethodDef functions[] = {
    {"_is_secret", is_secret, METH_VARARGS, NULL},
    {"_masked", masked, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

int ext_add_secrets(PyObject *module) { return PyModule_AddFunctions(module, functions); }
