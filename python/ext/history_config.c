/* A config's flat settings as the nested dict that they came from. */
#include "history.h"
#include "scalar.h"

static PyObject *value_of(const tally_setting *setting) {
    switch (setting->kind) {
    case TALLY_SETTING_BOOL:
        return PyBool_FromLong(setting->number.as_int != 0);
    case TALLY_SETTING_NUMBER:
        return ext_number(setting->number);
    case TALLY_SETTING_TEXT:
        return ext_history_text(setting->text);
    case TALLY_SETTING_JSON:
        break;
    default:
        Py_RETURN_NONE;
    }
    PyObject *text = ext_history_text(setting->text);
    PyObject *loads = text ? ext_import("json", "loads") : NULL;
    PyObject *value = loads ? PyObject_CallOneArg(loads, text) : NULL;
    Py_XDECREF(loads);
    if (!value && text &&
        (PyErr_ExceptionMatches(PyExc_ValueError) ||
         PyErr_ExceptionMatches(PyExc_RecursionError))) {
        PyErr_Clear(); /* One unreadable setting should not cost the run: it stays text. */
        return text;
    }
    Py_XDECREF(text);
    return value;
}

/* Unescapes one level into `scratch`, and leaves `*key` at the slash or NUL after it. */
static PyObject *take_level(const char **key, char *scratch) {
    char *end = scratch;
    for (; **key && **key != '/'; ++*key) {
        *key += **key == '\\' && (*key)[1];
        *end++ = **key;
    }
    *end = 0;
    return ext_history_text(scratch);
}

/* The dict under `name`, borrowed. It takes the place of any other value. */
static PyObject *descend(PyObject *level, PyObject *name) {
    PyObject *inner = PyDict_GetItemWithError(level, name);
    if (inner ? PyDict_Check(inner) : PyErr_Occurred() != NULL)
        return inner;
    inner = PyDict_New();
    bool placed = inner && PyDict_SetItem(level, name, inner) == 0;
    Py_XDECREF(inner);
    return placed ? inner : NULL;
}

static int place(PyObject *level, const char *key, char *scratch, PyObject *value) {
    for (; level; key++) {
        PyObject *name = take_level(&key, scratch);
        if (!name)
            return -1;
        if (!*key) {
            int status = PyDict_SetItem(level, name, value);
            Py_DECREF(name);
            return status;
        }
        level = descend(level, name);
        Py_DECREF(name);
    }
    return -1;
}

static int add_setting(PyObject *config, const tally_setting *setting) {
    char *scratch = PyMem_Malloc(strlen(setting->key) + 1);
    PyObject *value = scratch ? value_of(setting) : PyErr_NoMemory();
    int status = scratch && value ? place(config, setting->key, scratch, value) : -1;
    Py_XDECREF(value);
    PyMem_Free(scratch);
    return status;
}

PyObject *ext_history_config(const tally_setting *settings, size_t count) {
    PyObject *config = PyDict_New();
    for (size_t i = 0; config && i < count; i++)
        if (add_setting(config, &settings[i]) < 0)
            Py_CLEAR(config);
    return config;
}
