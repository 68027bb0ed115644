/* A config's leaves, which steptally._config finds, as settings. */
#include "run/object.h"

#include "history.h"

static int setting_of(PyObject *key, PyObject *leaf, tally_setting *setting) {
    if (!(setting->key = ext_text(key, "a config key")))
        return -1;
    if (leaf == Py_None) {
        setting->kind = TALLY_SETTING_NULL;
    } else if (PyBytes_Check(leaf)) {
        setting->kind = TALLY_SETTING_JSON;
        setting->text = PyBytes_AS_STRING(leaf);
    } else if (PyUnicode_Check(leaf)) {
        setting->kind = TALLY_SETTING_TEXT;
        return (setting->text = ext_text(leaf, "a config value")) ? 0 : -1;
    } else {
        setting->kind = PyBool_Check(leaf) ? TALLY_SETTING_BOOL : TALLY_SETTING_NUMBER;
        return ext_scalar(leaf, &setting->number);
    }
    return 0;
}

int ext_config_of(PyObject *values, ext_config *config) {
    static ext_function leaves = {"steptally._config", "leaves", NULL};
    if (!(config->leaves = ext_call(&leaves, &values, 1)))
        return -1;
    config->settings = PyMem_Calloc((size_t)PyDict_Size(config->leaves), sizeof(tally_setting));
    if (!config->settings) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *key, *leaf;
    for (Py_ssize_t position = 0; PyDict_Next(config->leaves, &position, &key, &leaf);)
        if (setting_of(key, leaf, &config->settings[config->count++]) < 0)
            return -1;
    return 0;
}

void ext_config_free(ext_config *config) {
    PyMem_Free(config->settings);
    Py_XDECREF(config->leaves);
}

PyObject *ext_run_config(const ext_run *run) {
    static ext_function read_only = {"steptally._config", "read_only", NULL};
    /* Decoding runs Python, during which another thread may update the run's own. */
    TALLY_SCOPED(tally_config_free) tally_config copy = {0};
    const tally_config *own = &run->core->config;
    if (tally_config_merge(&copy, own->settings, own->count, NULL) != TALLY_OK)
        return PyErr_NoMemory();
    PyObject *nested = ext_history_config(copy.settings, copy.count);
    PyObject *config = nested ? ext_call(&read_only, &nested, 1) : NULL;
    Py_XDECREF(nested);
    return config;
}

PyObject *ext_run_update_config(ext_run *run, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords) {
    static const ext_signature signature = {
        "update_config", 1, 1, {EXT_KEY_VALUES}, 1 << EXT_KEY_VALUES};
    ext_arguments given;
    ext_config config = {0};
    PyObject *done = NULL;
    if (ext_parse_arguments(&signature, args, count, keywords, &given) == 0 &&
        ext_config_of(given.values[EXT_KEY_VALUES], &config) == 0 &&
        ext_take_turn(&run->base, "update_config") == 0) {
        tally_error error;
        tally_status status = tally_run_update_config(run->core, config.settings, config.count,
                                                      ext_run_step(run), &error);
        done = ext_end_turn(&run->base, status, &error);
    }
    ext_config_free(&config);
    return done;
}
