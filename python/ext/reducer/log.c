/* Run.log, and the steps that the other logging methods share with it. */
#include "reducer/log.h"

int ext_check_weight(PyObject *name, PyObject *object, ext_operand weight) {
    if (weight.snapshot || tally_is_weight(weight.value))
        return 0;
    PyErr_Format(PyExc_ValueError, "a weight must be finite and not negative, but it is %.100R",
                 object);
    return ext_refuse(name, "");
}

int ext_weight_of(PyObject *name, PyObject *object, ext_operand *weight) {
    *weight = (ext_operand){tally_int(1), NULL};
    if (!object)
        return 0;
    if (ext_operand_of(object, weight) < 0)
        return ext_refuse(name, " with that weight");
    return ext_check_weight(name, object, *weight);
}

int ext_complete_item(ext_item *item, PyObject *value, ext_options options) {
    /* A field of the row cannot wait for the exchange. */
    if ((item->value.snapshot || item->source.array) && PyUnicode_IS_ASCII(item->name) &&
        tally_field_named(PyUnicode_DATA(item->name))) {
        Py_CLEAR(item->value.snapshot);
        ext_release_source(&item->source);
        if (ext_scalar(value, &item->value.value) < 0)
            return ext_refuse(item->name, "");
    }
    if (options & EXT_ENABLE_GRAPH && !(item->graph = ext_with_graph(value)))
        return -1;
    return 0;
}

/* The core checks these too, but too late for a value in the journal or in the middle of a dict. */
static int check_field(const ext_item *item) {
    tally_value value = item->value.value;
    double number = tally_to_double(value);
    int64_t step;
    const char *rule = NULL;
    if (item->metric->field == TALLY_FIELD_STEP && tally_step_from(value, &step, NULL) != TALLY_OK)
        rule = "a whole number within int64";
    else if (item->metric->field == TALLY_FIELD_EPOCH && value.kind == TALLY_FLOAT &&
             !(number >= -0x1p63 && number < 0x1p63))
        rule = "a number within int64";
    else if (!isfinite(number))
        rule = "finite";
    if (!rule)
        return 0;
    PyObject *shown = ext_number(value);
    if (shown)
        PyErr_Format(PyExc_ValueError, "it must be %s, not %R", rule, shown);
    Py_XDECREF(shown);
    return ext_refuse(item->name, "");
}

int ext_put(ext_metric *metric, ext_operand value, ext_operand weight) {
    if (value.snapshot || weight.snapshot || !ext_is_direct(metric->scope))
        return ext_journal_value(&metric->scope->journal, metric, value, weight);
    tally_error error;
    if (tally_log(metric->core, value.value, weight.value, &error) == TALLY_OK)
        return 0;
    ext_raise(&error);
    return -1;
}

static int put(ext_reducer *reducer, ext_metric *metric, ext_operand value, ext_operand weight) {
    if (metric->field && weight.snapshot)
        weight = (ext_operand){tally_int(1), NULL};
    if (ext_put(metric, value, weight) < 0)
        return -1;
    if (metric->field == TALLY_FIELD_STEP && tally_to_double(weight.value) != 0)
        reducer->has_logged_step =
            tally_step_from(value.value, &reducer->logged_step, NULL) == TALLY_OK;
    return 0;
}

int ext_finish_logging(const ext_scope *scope) {
    ext_reducer *reducer = scope->reducer;
    if (ext_journal_is_full(&scope->journal))
        return ext_catch_up(reducer, scope);
    if (reducer->turn)
        return 0;
    if (reducer->has_logged_step) /* The warning of a forgotten commit cannot wait for one. */
        tally_deliver_warnings(&reducer->core->caller);
    return ext_issue_warnings(reducer);
}

PyObject *ext_with_graph(PyObject *value) {
    static ext_untraced with_graph = {{"steptally._values", "with_graph", NULL}, NULL};
    return ext_call_untraced(&with_graph, &value, 1);
}

int ext_show_graph(ext_reducer *reducer, PyObject *name, PyObject *copy) {
    if (!reducer->shown)
        return 0;
    if (copy == Py_None)
        return PySet_Discard(reducer->graphs, name) < 0 ? -1 : 0;
    return PySet_Add(reducer->graphs, name) < 0 ? -1 : PyDict_SetItem(reducer->shown, name, copy);
}

int ext_log_items(ext_scope *scope, ext_item *items, size_t count, ext_operand weight,
                  ext_options options) {
    ext_reducer *reducer = scope->reducer;
    int admitted = ext_admit(reducer, count ? items[0].name : NULL);
    if (admitted <= 0)
        return admitted;
    ext_metric *fresh = NULL;
    for (size_t i = 0; i < count; i++) {
        items[i].metric = ext_metric_for(scope, items[i].name, options, 0, &fresh);
        if (!items[i].metric || (items[i].metric->field && check_field(&items[i]) < 0)) {
            ext_forget(reducer, fresh);
            return -1;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (put(reducer, items[i].metric, items[i].value, weight) < 0)
            return -1;
    for (size_t i = 0; i < count; i++)
        if (items[i].graph && !items[i].metric->field &&
            ext_show_graph(reducer, items[i].name, items[i].graph) < 0)
            return -1;
    return ext_finish_logging(scope);
}

/* Everything that the short way does not cover. Takes the snapshots. */
static int log_carefully(ext_scope *scope, PyObject *name, PyObject *value, ext_operand converted,
                         ext_operand weight, ext_options options) {
    ext_item item = {.name = ext_name(name), .value = converted};
    int status = item.name ? ext_complete_item(&item, value, options) : -1;
    if (status == 0)
        status = ext_log_items(scope, &item, 1, weight, options);
    ext_release_item(&item);
    Py_XDECREF(weight.snapshot);
    return status;
}

/* For a metric that is known, with nothing to check. Takes the snapshots. */
static int log_snapshots(ext_metric *metric, ext_operand value, ext_operand weight) {
    int status = ext_journal_value(&metric->scope->journal, metric, value, weight);
    Py_XDECREF(value.snapshot);
    Py_XDECREF(weight.snapshot);
    return status < 0 ? -1 : ext_finish_logging(metric->scope);
}

static inline int log_value(ext_scope *scope, ext_metric *metric, PyObject *name, PyObject *value,
                            PyObject *weight, ext_options options) {
    ext_operand converted, weighed = {tally_int(1), NULL};
    if (ext_operand_of(value, &converted) < 0)
        return ext_refuse(name, "");
    if (weight && ext_weight_of(name, weight, &weighed) < 0) {
        Py_XDECREF(converted.snapshot);
        return -1;
    }
    if (metric && metric->options == options && !metric->field && !(options & EXT_ENABLE_GRAPH)) {
        bool is_on_device = converted.snapshot || weighed.snapshot;
        /* A failure changes nothing, so the careful way may try again and explain it. */
        if (!is_on_device && ext_is_direct(scope) &&
            tally_log(metric->core, converted.value, weighed.value, NULL) == TALLY_OK)
            return 0;
        if (is_on_device && scope->reducer->state == EXT_OPEN && !scope->reducer->turn)
            return log_snapshots(metric, converted, weighed);
    }
    return log_carefully(scope, name, value, converted, weighed, options);
}

/* A name that is written in the program is the same object at every call. */
static inline ext_metric *look_up(ext_scope *scope, PyObject *name) {
    ext_metric **recent = &scope->recent[(uintptr_t)name / 16 % EXT_RECENT_COUNT];
    if (*recent && (*recent)->name == name)
        return *recent;
    return PyUnicode_CheckExact(name) ? (*recent = ext_known_metric(scope, name)) : NULL;
}

int ext_log(ext_scope *scope, PyObject *name, PyObject *value, PyObject *weight,
            ext_options options) {
    return log_value(scope, look_up(scope, name), name, value, weight, options);
}

PyObject *ext_reducer_log(ext_logging *self, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    static const ext_signature signature = {"log",
                                            2,
                                            2,
                                            {EXT_KEY_NAME, EXT_KEY_VALUE},
                                            EXT_OPTION_KEYS | 1 << EXT_KEY_NAME |
                                                1 << EXT_KEY_VALUE};
    ext_arguments given;
    if (count == 2 && !keywords && PyUnicode_CheckExact(args[0])) {
        if (ext_log(self->scope, args[0], args[1], NULL, EXT_DEFAULT_OPTIONS) < 0)
            return NULL;
    } else if (ext_parse_arguments(&signature, args, count, keywords, &given) < 0 ||
               ext_check_name(given.values[EXT_KEY_NAME]) < 0 ||
               ext_log(self->scope, given.values[EXT_KEY_NAME], given.values[EXT_KEY_VALUE],
                       ext_argument(&given, EXT_KEY_WEIGHT), given.options) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}
