/* Run.log_samples, and Run._log_norms, which spreads a vector over many metrics. */
#include "reducer/log.h"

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

static int convert(PyObject *name, const ext_arguments *given, ext_batch *batch) {
    PyObject *weights = ext_argument(given, EXT_KEY_WEIGHTS);
    PyObject *ids = ext_argument(given, EXT_KEY_IDS);
    if (ext_vector_of(given->values[EXT_KEY_VALUES], &batch->values) < 0)
        return ext_refuse(name, "");
    if (weights && weights != Py_None) {
        if (ext_argument(given, EXT_KEY_WEIGHT))
            return refuse_value(name,
                                "give weight= for all samples or weights= for each, not both");
        if (ext_vector_of(weights, &batch->weights) < 0)
            return ext_refuse(name, " with those weights");
        if (check_length(name, batch, batch->weights.count, "weights") < 0)
            return -1;
    }
    if (ids && ids != Py_None) {
        if (ext_ids_of(ids, &batch->ids) < 0)
            return ext_refuse(name, " with those ids");
        if (check_length(name, batch, batch->ids.count, "ids") < 0)
            return -1;
    }
    return ext_weight_of(name, ext_argument(given, EXT_KEY_WEIGHT), &batch->weight);
}

static ext_metric *series_for(ext_reducer *reducer, PyObject *name, ext_options options,
                              double norm_order, ext_metric **fresh) {
    ext_metric *metric = ext_metric_for(reducer, name, options, norm_order, fresh);
    if (!metric || !metric->field)
        return metric;
    refuse_value(name, "it is a field of the row and takes no samples; use log");
    return NULL;
}

static int put(ext_reducer *reducer, PyObject *name, ext_batch *batch) {
    if (ext_is_direct(reducer, reducer->scope) && !ext_batch_is_on_device(batch)) {
        tally_error error;
        if (ext_batch_log(batch, &error) == TALLY_OK)
            return 0;
        ext_raise(&error);
        return -1;
    }
    size_t bad = ext_batch_first_bad_weight(batch);
    if (bad == batch->weights.count)
        return ext_journal_batch(&reducer->scope->journal, batch);
    PyErr_Format(PyExc_ValueError, "weight %zu is negative or not finite", bad);
    return ext_refuse(name, "");
}

static int log_batch(ext_reducer *reducer, PyObject *name, ext_batch *batch, PyObject *graph,
                     ext_options options) {
    int admitted = ext_admit(reducer, name);
    if (admitted <= 0)
        return admitted;
    ext_metric *fresh = NULL;
    if (!(batch->metric = series_for(reducer, name, options, 0, &fresh)) ||
        put(reducer, name, batch) < 0) {
        ext_forget(reducer, fresh);
        return -1;
    }
    return graph && ext_show_graph(reducer, name, graph) < 0
               ? -1
               : ext_finish_logging(reducer, reducer->scope);
}

PyObject *ext_reducer_log_samples(ext_reducer *reducer, PyObject *const *args, Py_ssize_t count,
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
    int status = convert(name, &given, &batch);
    if (status == 0 && given.options & EXT_ENABLE_GRAPH)
        status = (graph = ext_with_graph(given.values[EXT_KEY_VALUES])) ? 0 : -1;
    if (status == 0)
        status = log_batch(reducer, name, &batch, graph, given.options);
    ext_batch_free(&batch);
    Py_XDECREF(graph);
    Py_DECREF(name);
    return ext_none_unless(status);
}

typedef struct norms_call {
    PyObject *names; /* A tuple of exact strs, or None. */
    PyObject *total; /* An exact str, or None. */
    double order;
    ext_options options;
} norms_call;

static int repeat_id(ext_batch *batch, PyObject *object) {
    long long id = PyLong_AsLongLong(object);
    if (id == -1 && PyErr_Occurred())
        return -1;
    size_t count = batch->values.count;
    int64_t *ids = PyMem_New(int64_t, count);
    if (!ids) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = id;
    batch->ids = (ext_vector){
        .given = true, .count = count, .dtype = TALLY_DTYPE_INT64, .data = ids, .owned = ids};
    return 0;
}

static ext_metric *norm_for(ext_reducer *reducer, PyObject *name, const norms_call *call,
                            ext_metric **fresh) {
    if (PyUnicode_CheckExact(name))
        return series_for(reducer, name, call->options, call->order, fresh);
    PyErr_SetString(PyExc_TypeError, "the name of a norm must be a str");
    return NULL;
}

static int define_norms(ext_reducer *reducer, const norms_call *call, ext_batch *batch,
                        ext_metric **fresh) {
    if (call->total != Py_None && !(batch->metric = norm_for(reducer, call->total, call, fresh)))
        return -1;
    if (call->names == Py_None)
        return 0;
    if (check_length(call->total, batch, (size_t)PyTuple_GET_SIZE(call->names), "names") < 0)
        return -1;
    if (!(batch->spread = PyMem_New(ext_metric *, batch->values.count))) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < batch->values.count; i++)
        if (!(batch->spread[i] = norm_for(reducer, PyTuple_GET_ITEM(call->names, i), call, fresh)))
            return -1;
    return 0;
}

static int log_norms(ext_reducer *reducer, const norms_call *call, ext_batch *batch) {
    int admitted = ext_admit(reducer, call->total);
    if (admitted <= 0)
        return admitted;
    ext_metric *fresh = NULL;
    if (define_norms(reducer, call, batch, &fresh) == 0 && put(reducer, call->total, batch) == 0)
        return ext_finish_logging(reducer, reducer->scope);
    ext_forget(reducer, fresh);
    return -1;
}

PyObject *ext_reducer_log_norms(ext_reducer *reducer, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords) {
    enum { NAMES, TOTAL, NORMS, ID, ORDER, POSITIONAL };
    enum { UNUSED_KEYS = 1 << EXT_KEY_WEIGHT | 1 << EXT_KEY_REDUCE | 1 << EXT_KEY_ENABLE_GRAPH };
    static const ext_signature signature = {
        "_log_norms", 0, 0, {0}, EXT_OPTION_KEYS & ~UNUSED_KEYS};
    ext_arguments given;
    if (count != POSITIONAL || (args[NAMES] != Py_None && !PyTuple_Check(args[NAMES])))
        return PyErr_Format(PyExc_TypeError,
                            "_log_norms() takes a tuple of names, total, norms, id and order");
    if (ext_parse_arguments(&signature, args + count, 0, keywords, &given) < 0)
        return NULL;
    norms_call call = {args[NAMES], args[TOTAL], PyFloat_AsDouble(args[ORDER]),
                       (given.options & ~(ext_options)EXT_REDUCERS) | TALLY_NORM};
    if (PyErr_Occurred())
        return NULL;
    ext_batch batch = {.weight = {tally_int(1), NULL}};
    int status = ext_vector_of(args[NORMS], &batch.values) < 0 ? ext_refuse(call.total, "")
                 : repeat_id(&batch, args[ID]) < 0             ? -1
                                                               : log_norms(reducer, &call, &batch);
    ext_batch_free(&batch);
    return ext_none_unless(status);
}
