/* Run.log_samples; Run._log_histogram, for a part of a model; and Run._log_norms, which spreads a
 * vector over many metrics. */
#include "reducer/log.h"

#include "device.h"
#include "reduce/counts.h"

static int refuse_value(PyObject *name, const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return ext_refuse(name, "");
}

static int check_length(PyObject *name, const ext_batch *batch, size_t count, const char *what) {
    if (count == batch->values.count)
        return 0;
    PyErr_Format(PyExc_ValueError, "there are %zu values but %zu %s", batch->values.count, count,
                 what);
    return ext_refuse(name, "");
}

typedef struct shaped {
    const char *what;
    PyObject *object;
    const ext_vector *vector;
    ext_shape shape;
} shaped;

static int refuse_shapes(PyObject *name, const shaped *first, const shaped *second) {
    PyObject *one = PyObject_GetAttrString(first->object, "shape");
    PyObject *other = one ? PyObject_GetAttrString(second->object, "shape") : NULL;
    if (other)
        PyErr_Format(PyExc_ValueError,
                     "the %s have the shape %S but the %s %S; transpose or reshape one, so that "
                     "their elements pair up",
                     first->what, one, second->what, other);
    Py_XDECREF(one);
    Py_XDECREF(other);
    return ext_refuse(name, "");
}

/* Elements pair up in row-major order, which is what was meant only if one side is flat, or both
 * have the same shape. */
static int check_shapes(PyObject *name, const ext_arguments *given, const ext_batch *batch) {
    shaped parts[] = {{"values", given->values[EXT_KEY_VALUES], &batch->values, {0}},
                      {"weights", ext_argument(given, EXT_KEY_WEIGHTS), &batch->weights, {0}},
                      {"ids", ext_argument(given, EXT_KEY_IDS), &batch->ids, {0}}};
    const shaped *first = NULL;
    for (shaped *part = parts; part < parts + Py_ARRAY_LENGTH(parts); part++) {
        if (part->vector->count && ext_vector_shape(part->object, part->vector, &part->shape) < 0)
            return -1;
        if (part->shape.axes < 2)
            continue;
        if (first && first->shape.hash != part->shape.hash)
            return refuse_shapes(name, first, part);
        first = part;
    }
    return 0;
}

/* Values without ids or weights, which their device counts if the metric needs no more than that.
 * Skipping might leave so few that it needed each of them. */
static int convert_plain(PyObject *values, ext_options options, ext_batch *batch) {
    static ext_untraced counts = {{"steptally._torch_values", "counts", NULL}, NULL};
    if (!(options & TALLY_DISTRIBUTION) || options & EXT_REDUCERS & ~(ext_options)TALLY_COUNTABLE ||
        options >> EXT_NONFINITE_SHIFT & TALLY_NONFINITE_SKIP || PyList_CheckExact(values))
        return ext_vector_of(values, &batch->values);
    PyObject *arguments[] = {values, options & TALLY_QUANTILES ? Py_True : Py_False};
    int status = ext_is_device_tensor(values);
    PyObject *table = status > 0 ? ext_call_untraced(&counts, arguments, 2) : NULL;
    if (status > 0 && !table) /* A device that has no memory or no kernel for it can still copy. */
        status = ext_decline();
    batch->form.counted = table && table != Py_None;
    if (status >= 0)
        status = ext_vector_of(batch->form.counted ? table : values, &batch->values);
    Py_XDECREF(table);
    return status;
}

/* `weights` and `ids` may be NULL. */
static int convert_vectors(PyObject *name, PyObject *values, PyObject *weights, PyObject *ids,
                           ext_options options, ext_batch *batch) {
    if ((weights || ids ? ext_vector_of(values, &batch->values)
                        : convert_plain(values, options, batch)) < 0)
        return ext_refuse(name, "");
    if (weights) {
        if (ext_vector_of(weights, &batch->weights) < 0)
            return ext_refuse(name, " with those weights");
        if (check_length(name, batch, batch->weights.count, "weights") < 0)
            return -1;
    }
    if (!ids)
        return 0;
    if (ext_ids_of(ids, &batch->ids) < 0)
        return ext_refuse(name, " with those ids");
    return check_length(name, batch, batch->ids.count, "ids");
}

static PyObject *unless_none(PyObject *object) { return object == Py_None ? NULL : object; }

int ext_batch_of(PyObject *name, const ext_arguments *given, bool is_pooled, ext_batch *batch) {
    PyObject *values = given->values[EXT_KEY_VALUES];
    PyObject *weights = unless_none(ext_argument(given, EXT_KEY_WEIGHTS));
    PyObject *ids = unless_none(ext_argument(given, EXT_KEY_IDS));
    if (weights && ext_argument(given, EXT_KEY_WEIGHT))
        return refuse_value(name, "give weight= for all samples or weights= for each, not both");
    int digested = ids || !is_pooled ? 0 : ext_batch_digest(batch, values, weights, given->options);
    if (digested < 0 || (!digested && convert_vectors(name, values, weights, ids,
                                                      is_pooled ? given->options : 0, batch) < 0))
        return -1;
    if ((batch->weights.given || batch->ids.given) && check_shapes(name, given, batch) < 0)
        return -1;
    return ext_weight_of(name, ext_argument(given, EXT_KEY_WEIGHT), &batch->weight);
}

static ext_metric *series_for(ext_scope *scope, PyObject *name, ext_options options,
                              double norm_order, ext_metric **fresh) {
    ext_metric *metric = ext_metric_for(scope, name, options, norm_order, fresh);
    if (!metric || !metric->field)
        return metric;
    refuse_value(name, "it is a field of the row and takes no samples; use log");
    return NULL;
}

int ext_put_batch(ext_scope *scope, PyObject *name, ext_batch *batch) {
    if (ext_is_direct(scope) && !ext_batch_is_on_device(batch)) {
        tally_error error;
        if (ext_batch_log(batch, &error) == TALLY_OK)
            return 0;
        ext_raise(&error);
        return -1;
    }
    size_t bad = ext_batch_first_bad_weight(batch);
    if (bad == batch->weights.count)
        return ext_journal_batch(&scope->journal, batch);
    PyErr_Format(PyExc_ValueError, "weight %zu is negative or not finite", bad);
    return ext_refuse(name, "");
}

static int log_batch(ext_scope *scope, PyObject *name, ext_batch *batch, PyObject *graph,
                     ext_options options) {
    int admitted = ext_admit(scope->reducer, name);
    if (admitted <= 0)
        return admitted;
    ext_metric *fresh = NULL;
    if (!(batch->metric = series_for(scope, name, options, 0, &fresh)) ||
        ext_put_batch(scope, name, batch) < 0) {
        ext_forget(scope->reducer, fresh);
        return -1;
    }
    return graph && ext_show_graph(scope->reducer, name, graph) < 0 ? -1
                                                                    : ext_finish_logging(scope);
}

PyObject *ext_reducer_log_samples(ext_logging *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *keywords) {
    enum {
        OWN_KEYS = 1 << EXT_KEY_NAME | 1 << EXT_KEY_VALUES | 1 << EXT_KEY_IDS | 1 << EXT_KEY_WEIGHTS
    };
    static const ext_signature signature = {
        "log_samples", 2, 2, {EXT_KEY_NAME, EXT_KEY_VALUES}, EXT_OPTION_KEYS | OWN_KEYS};
    ext_arguments given;
    PyObject *name, *graph = NULL;
    if (ext_parse_arguments(&signature, args, count, keywords, &given) < 0 ||
        !(name = ext_name(given.values[EXT_KEY_NAME])))
        return NULL;
    ext_batch batch = {0};
    int status = ext_batch_of(name, &given, true, &batch);
    if (status == 0 && given.options & EXT_ENABLE_GRAPH)
        status = (graph = ext_with_graph(given.values[EXT_KEY_VALUES])) ? 0 : -1;
    if (status == 0)
        status = log_batch(self->scope, name, &batch, graph, given.options);
    ext_batch_free(&batch);
    Py_XDECREF(graph);
    Py_DECREF(name);
    return ext_none_unless(status);
}

PyObject *ext_reducer_log_histogram(ext_logging *self, PyObject *args) {
    ext_options options = (EXT_DEFAULT_OPTIONS & ~(ext_options)EXT_REDUCERS) | TALLY_HISTOGRAM;
    ext_batch batch = {.weight = {tally_int(1), NULL}};
    PyObject *given, *name, *values;
    if (!PyArg_ParseTuple(args, "OOI", &given, &values, &batch.form.copy) ||
        !(name = ext_name(given)))
        return NULL;
    int status = convert_plain(values, options, &batch) < 0
                     ? ext_refuse(name, "")
                     : log_batch(self->scope, name, &batch, NULL, options);
    ext_batch_free(&batch);
    Py_DECREF(name);
    return ext_none_unless(status);
}

static ext_metric *norm_for(ext_scope *scope, PyObject *name, double order, ext_metric **fresh) {
    ext_options options = (EXT_DEFAULT_OPTIONS & ~(ext_options)EXT_REDUCERS) | TALLY_NORM;
    if (PyUnicode_CheckExact(name))
        return series_for(scope, name, options, order, fresh);
    PyErr_SetString(PyExc_TypeError, "the name of a norm must be a str");
    return NULL;
}

/* `names` and `total` may be None. */
static int define_norms(ext_scope *scope, PyObject *names, PyObject *total, double order,
                        ext_batch *batch, ext_metric **fresh) {
    if (total != Py_None && !(batch->metric = norm_for(scope, total, order, fresh)))
        return -1;
    if (!PyTuple_Check(names))
        return 0;
    if (check_length(total, batch, (size_t)PyTuple_GET_SIZE(names), "names") < 0)
        return -1;
    if (!(batch->each = PyMem_New(tally_metric *, batch->values.count))) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < batch->values.count; i++) {
        const ext_metric *metric = norm_for(scope, PyTuple_GET_ITEM(names, i), order, fresh);
        if (!metric)
            return -1;
        batch->each[i] = metric->core;
    }
    return 0;
}

PyObject *ext_reducer_log_norms(ext_logging *self, PyObject *args) {
    ext_scope *scope = self->scope;
    PyObject *names, *total, *norms, *id;
    double order;
    if (!PyArg_ParseTuple(args, "OOOOd", &names, &total, &norms, &id, &order))
        return NULL;
    ext_batch batch = {.weight = {tally_int(1), NULL}};
    ext_metric *fresh = NULL;
    int status = ext_vector_of(norms, &batch.values) < 0 ? ext_refuse(total, "") : 0;
    PyObject *one = status == 0 ? PyTuple_Pack(1, id) : NULL;
    PyObject *ids = one ? PySequence_Repeat(one, (Py_ssize_t)batch.values.count) : NULL;
    status = ids ? ext_ids_of(ids, &batch.ids) : -1;
    Py_XDECREF(one);
    Py_XDECREF(ids);
    if (status == 0 && (status = ext_admit(scope->reducer, total)) > 0)
        status = define_norms(scope, names, total, order, &batch, &fresh) < 0
                     ? -1
                     : ext_put_batch(scope, total, &batch);
    if (status < 0)
        ext_forget(scope->reducer, fresh);
    else
        status = ext_finish_logging(scope);
    ext_batch_free(&batch);
    return ext_none_unless(status);
}
