/* Run.log_vector: a metric for each element. */
#include "reducer/log.h"

static int refuse(PyObject *name, const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return ext_refuse(name, "");
}

static int check_values(PyObject *name, PyObject *object, const ext_vector *values) {
    if (!PyUnicode_GET_LENGTH(name))
        return refuse(name, "a name must not be empty");
    if (values->count > TALLY_MAX_VECTOR_LENGTH) {
        PyErr_Format(PyExc_ValueError,
                     "it has %zu elements, and log_vector takes at most %d; for their "
                     "distribution, use log_samples",
                     values->count, TALLY_MAX_VECTOR_LENGTH);
        return ext_refuse(name, "");
    }
    ext_shape shape;
    if (ext_vector_shape(object, values, &shape) < 0)
        return -1;
    return shape.axes < 2 ? 0
                          : refuse(name, "it has several axes; reduce it to one, or log each row "
                                         "under a name of its own");
}

/* A borrowed list that starts with "name/0" to "name/<count - 1>". */
static PyObject *element_names(ext_reducer *reducer, PyObject *name, size_t count) {
    PyObject *names = PyDict_GetItemWithError(reducer->element_names, name);
    if (!names) {
        PyObject *empty = PyList_New(0);
        names = empty ? PyDict_SetDefault(reducer->element_names, name, empty) : NULL;
        Py_XDECREF(empty);
    }
    while (names && (size_t)PyList_GET_SIZE(names) < count) {
        PyObject *next = PyUnicode_FromFormat("%U/%zd", name, PyList_GET_SIZE(names));
        if (!next || PyList_Append(names, next) < 0)
            names = NULL;
        Py_XDECREF(next);
    }
    return names;
}

static int define_elements(ext_scope *scope, PyObject *names, ext_options options, ext_batch *batch,
                           ext_metric **fresh) {
    if (!(batch->each = PyMem_New(tally_metric *, batch->values.count))) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < batch->values.count; i++) {
        ext_metric *metric = ext_metric_for(scope, PyList_GET_ITEM(names, i), options, 0, fresh);
        if (!metric)
            return -1;
        batch->first = i ? batch->first : metric;
        batch->each[i] = metric->core;
    }
    return 0;
}

static int log_elements(ext_scope *scope, PyObject *name, ext_options options, ext_batch *batch) {
    PyObject *names = element_names(scope->reducer, name, batch->values.count);
    int admitted = names ? ext_admit(scope->reducer, name) : -1;
    if (admitted <= 0 || !batch->values.count)
        return admitted;
    ext_metric *fresh = NULL;
    if (define_elements(scope, names, options, batch, &fresh) == 0 &&
        ext_put_batch(scope, name, batch) == 0)
        return ext_finish_logging(scope);
    ext_forget(scope->reducer, fresh);
    return -1;
}

PyObject *ext_reducer_log_vector(ext_logging *self, PyObject *const *args, Py_ssize_t count,
                                 PyObject *keywords) {
    enum { OWN_KEYS = 1 << EXT_KEY_NAME | 1 << EXT_KEY_VALUES | 1 << EXT_KEY_WEIGHTS };
    static const ext_signature signature = {"log_vector",
                                            2,
                                            2,
                                            {EXT_KEY_NAME, EXT_KEY_VALUES},
                                            (EXT_OPTION_KEYS & ~(1 << EXT_KEY_ENABLE_GRAPH)) |
                                                OWN_KEYS};
    ext_arguments given;
    PyObject *name;
    if (ext_parse_arguments(&signature, args, count, keywords, &given) < 0 ||
        !(name = ext_name(given.values[EXT_KEY_NAME])))
        return NULL;
    ext_batch batch = {0};
    int status = ext_batch_of(name, &given, false, &batch);
    if (status == 0)
        status = check_values(name, given.values[EXT_KEY_VALUES], &batch.values);
    if (status == 0)
        status = log_elements(self->scope, name, given.options, &batch);
    ext_batch_free(&batch);
    Py_DECREF(name);
    return ext_none_unless(status);
}
