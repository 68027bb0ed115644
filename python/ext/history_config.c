/* A config's flat settings as the nested dict that they came from. */
#include "history.h"

#include "base/buffer.h"
#include "scalar.h"

PyObject *ext_history_setting(const tally_setting *setting) {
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
    if (!value && text && !ext_is_interrupted() &&
        (PyErr_ExceptionMatches(PyExc_ValueError) ||
         PyErr_ExceptionMatches(PyExc_RecursionError))) {
        PyErr_Clear(); /* One unreadable setting should not cost the run: it stays text. */
        return text;
    }
    Py_XDECREF(text);
    return value;
}

/* Unescapes one level, and leaves `*key` at the slash or NUL after it. */
static PyObject *take_level(const char **key) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer level = {0};
    for (; **key && **key != '/'; ++*key) {
        *key += **key == '\\' && (*key)[1];
        tally_put_bytes(&level, *key, 1);
    }
    const char *text = tally_buffer_text(&level);
    return text ? ext_history_text(text) : PyErr_NoMemory();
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

static int add_setting(PyObject *level, const tally_setting *setting) {
    const char *key = setting->key;
    PyObject *name;
    while ((name = take_level(&key)) && *key++) {
        level = descend(level, name);
        Py_DECREF(name);
        if (!level)
            return -1;
    }
    return name ? ext_put_entry(level, name, ext_history_setting(setting)) : -1;
}

PyObject *ext_history_config(const tally_setting *settings, size_t count) {
    PyObject *config = PyDict_New();
    for (size_t i = 0; config && i < count; i++)
        if (add_setting(config, &settings[i]) < 0)
            Py_CLEAR(config);
    return config;
}
