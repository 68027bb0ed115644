/* The three dicts of latest results. They catch up with the core when somebody looks. */
#include "run/object.h"

/* The result is borrowed. */
static PyObject *key_of(ext_run *run, const tally_result *result) {
    while (PyList_GET_SIZE(run->series_names) <= (Py_ssize_t)result->series)
        if (PyList_Append(run->series_names, Py_None) < 0)
            return NULL;
    PyObject *key = PyList_GET_ITEM(run->series_names, result->series);
    if (key != Py_None)
        return key;
    key = PyUnicode_FromString(result->name);
    return key && PyList_SetItem(run->series_names, result->series, key) == 0 ? key : NULL;
}

static int show(ext_run *run, const tally_result *result) {
    PyObject *key = key_of(run, result), *number = key ? ext_number(result->value) : NULL;
    if (!number)
        return -1;
    const bool wanted[EXT_VIEW_COUNT] = {
        [EXT_CALLBACK_METRICS] =
            !PySet_GET_SIZE(run->base.graphs) || !PySet_Contains(run->base.graphs, key),
        [EXT_LOGGED_METRICS] = result->logger,
        [EXT_PROGRESS_BAR_METRICS] = result->prog_bar,
    };
    int status = 0;
    for (size_t view = 0; status == 0 && view < EXT_VIEW_COUNT; view++)
        if (wanted[view])
            status = PyDict_SetItem(run->views[view], key, number);
    Py_DECREF(number);
    return status;
}

static bool is_readable(const ext_run *run) {
    return run->core && !run->base.deriving && run->base.state != EXT_CLOSING;
}

static int update(ext_run *run) {
    tally_result result = {.size = sizeof result};
    while (is_readable(run) && tally_next_change(run->core, &result))
        if (show(run, &result) < 0)
            return -1;
    return 0;
}

PyObject *ext_get_view(ext_run *run, ext_view view) {
    if (update(run) < 0)
        return NULL;
    Py_INCREF(run->views[view]);
    return run->views[view];
}

int ext_update_held_views(ext_run *run) {
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        if (Py_REFCNT(run->views[view]) > 1)
            return update(run);
    return 0;
}

void ext_clear_views(ext_run *run) {
    tally_result result = {.size = sizeof result};
    while (tally_next_change(run->core, &result))
        continue;
    PySet_Clear(run->base.graphs);
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        PyDict_Clear(run->views[view]);
}
