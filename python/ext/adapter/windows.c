/* The calls of a _Reducer on single windows, which it reads and empties on this rank alone. */
#include "adapter/adapter.h"

ext_scope *ext_scope_numbered(ext_reducer *reducer, PyObject *number) {
    size_t index = number ? PyLong_AsSize_t(number) : SIZE_MAX;
    if (index < reducer->scope_count)
        return &reducer->scopes[index];
    PyErr_SetString(PyExc_IndexError, "there is no such scope");
    return NULL;
}

ext_metric *ext_metric_of(ext_reducer *reducer, PyObject *object) {
    ext_metric *metric = (ext_metric *)object;
    for (unsigned i = 0; Py_TYPE(object) == &ext_metric_type && i < reducer->scope_count; i++)
        if (metric->scope == &reducer->scopes[i])
            return metric;
    PyErr_SetString(PyExc_TypeError, "expected a metric of this reducer");
    return NULL;
}

PyObject *ext_adapter_define(ext_reducer *reducer, PyObject *args) {
    PyObject *number, *key, *name, *reduce;
    const char *label, *text;
    int on_step, is_shared;
    ext_scope *scope;
    ext_options packed = EXT_LOGGER;
    if (!PyArg_ParseTuple(args, "OUUsOpp", &number, &key, &name, &label, &reduce, &on_step,
                          &is_shared) ||
        !(scope = ext_scope_numbered(reducer, number)) || !(text = ext_text(key, "the key")) ||
        ext_set_reducers(&packed, reduce) < 0)
        return NULL;
    packed |= (on_step ? EXT_ON_STEP : EXT_ON_EPOCH) | (is_shared ? EXT_SYNC_DIST : 0);
    tally_metric_options options = ext_unpack_options(packed);
    tally_metric *core;
    tally_error error;
    if (tally_scope_define(scope->core, text, &options, label, &core, &error) != TALLY_OK)
        return ext_raise(&error);
    ext_metric *metric = ext_known_metric(scope, key);
    if (metric || (metric = ext_remember(scope, key, name, core)))
        Py_INCREF(metric);
    return (PyObject *)metric;
}

PyObject *ext_adapter_result(ext_reducer *reducer, PyObject *object) {
    ext_metric *metric = ext_metric_of(reducer, object);
    if (!metric || (metric->scope->journal.count && ext_catch_up(reducer, metric->scope) < 0))
        return NULL;
    const tally_window *window = &metric->core->epoch;
    if (tally_window_is_empty(window))
        Py_RETURN_NONE;
    const tally_metric_options *options = &metric->core->options;
    tally_measure only = {options->reduce, options->quantiles};
    tally_value result;
    return tally_window_measure(window, only, 0, &result) ? ext_number(result) : PyErr_NoMemory();
}

PyObject *ext_adapter_open_labels(ext_reducer *reducer, PyObject *number) {
    ext_scope *scope = ext_scope_numbered(reducer, number);
    PyObject *labels = scope ? PyList_New(0) : NULL;
    for (size_t i = 0; labels && i < scope->core->table.open_epochs.count; i++) {
        const char *text = scope->core->table.open_epochs.items[i]->label;
        PyObject *label = text ? PyUnicode_FromString(text) : NULL;
        if (text && (!label || PyList_Append(labels, label) < 0))
            Py_CLEAR(labels);
        Py_XDECREF(label);
    }
    return labels;
}

PyObject *ext_adapter_empty(ext_reducer *reducer, PyObject *given) {
    PyObject *metrics = PySequence_Tuple(given);
    Py_ssize_t count = metrics ? PyTuple_GET_SIZE(metrics) : 0;
    bool are_metrics = metrics;
    for (Py_ssize_t i = 0; are_metrics && i < count; i++)
        are_metrics = ext_metric_of(reducer, PyTuple_GET_ITEM(metrics, i));
    if (!are_metrics || ext_take_turn(reducer, "empty") < 0) {
        Py_XDECREF(metrics);
        return NULL;
    }
    ext_metric **items = (ext_metric **)PySequence_Fast_ITEMS(metrics);
    unsigned scopes = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        tally_window_clear(&items[i]->core->epoch);
        items[i]->is_dropped = true;
        scopes |= 1U << (items[i]->scope - reducer->scopes);
    }
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        if (scopes >> i & 1) {
            tally_table_unlist_empty_epochs(&reducer->scopes[i].core->table);
            ext_journal_drop(&reducer->scopes[i].journal);
        }
    }
    for (Py_ssize_t i = 0; i < count; i++)
        items[i]->is_dropped = false;
    Py_DECREF(metrics);
    return ext_end_turn(reducer, TALLY_OK, NULL);
}

PyObject *ext_adapter_clear(ext_reducer *reducer, PyObject *number) {
    ext_scope *scope = ext_scope_numbered(reducer, number);
    if (!scope || ext_take_turn(reducer, "clear") < 0)
        return NULL;
    tally_scope_clear(scope->core);
    tally_scope_clear_totals(scope->core);
    tally_scope_watch_again(scope->core);
    ext_journal_free(&scope->journal);
    return ext_end_turn(reducer, TALLY_OK, NULL);
}
