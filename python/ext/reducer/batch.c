/* Logging a batch now, or setting it aside for later. */
#include "reducer/batch.h"

#include "reduce/digest.h"
#include "reducer/reducer.h"

static int from_digest(PyObject *made, ext_batch *batch) {
    ext_vector *vectors[] = {&batch->values, &batch->weights, &batch->numbers};
    for (Py_ssize_t i = 0; i < 3; i++)
        if (PyTuple_GET_ITEM(made, i) != Py_None &&
            ext_vector_of_prepared(PyTuple_GET_ITEM(made, i), vectors[i]) < 0)
            return -1;
    return ext_ids_of(PyTuple_GET_ITEM(made, 3), &batch->parts) < 0 ? -1 : 1;
}

int ext_batch_digest(ext_batch *batch, PyObject *values, PyObject *weights, ext_options options) {
    static ext_untraced digest = {{"steptally._torch_values", "digest", NULL}, NULL};
    if (options & EXT_REDUCERS & ~(ext_options)TALLY_DIGESTED_REDUCERS ||
        PyList_CheckExact(values) || PyTuple_CheckExact(values))
        return 0;
    int status = ext_is_device_tensor(values);
    if (status <= 0)
        return status;
    bool skips = options >> EXT_NONFINITE_SHIFT & TALLY_NONFINITE_SKIP;
    PyObject *reducers = PyLong_FromUnsignedLong(options & EXT_REDUCERS);
    PyObject *arguments[] = {values, weights ? weights : Py_None, reducers,
                             skips ? Py_True : Py_False};
    PyObject *made = reducers ? ext_call_untraced(&digest, arguments, 4) : NULL;
    /* A device that has no memory or no kernel for it can still copy the samples. */
    status = made && made != Py_None ? from_digest(made, batch) : ext_decline();
    Py_XDECREF(reducers);
    Py_XDECREF(made);
    return status;
}

size_t ext_batch_first_bad_weight(const ext_batch *batch) {
    const ext_vector *weights = &batch->weights;
    return weights->snapshot ? weights->count
                             : tally_find_bad_weight(weights->data, weights->dtype, weights->count);
}

/* NULL for a vector that was not given. */
static const void *elements_from(const ext_vector *vector, size_t start) {
    return vector->data ? tally_elements_from(vector->data, vector->dtype, start) : NULL;
}

static tally_samples slice(const ext_batch *batch, size_t start, size_t count) {
    const ext_vector *values = &batch->values, *weights = &batch->weights;
    return (tally_samples){sizeof(tally_samples),
                           count,
                           elements_from(values, start),
                           elements_from(weights, start),
                           elements_from(&batch->ids, start),
                           values->dtype,
                           weights->dtype};
}

tally_status ext_batch_log(const ext_batch *batch, tally_error *error) {
    tally_status status = TALLY_OK;
    if (batch->metric) {
        tally_samples samples = slice(batch, 0, batch->values.count);
        tally_digest digest = {batch->parts.data, batch->parts.count / 3, batch->numbers.data};
        tally_samples_form form = batch->form;
        form.digest = batch->parts.given ? &digest : NULL;
        status = tally_log_formed(batch->metric->core, &samples, form, batch->weight.value, error);
    }
    if (status == TALLY_OK && batch->each) {
        tally_samples samples = slice(batch, 0, batch->values.count);
        status = tally_log_vector(batch->each, &samples, batch->weight.value, error);
    }
    return status;
}

static void move(ext_vector *from, ext_vector *to) {
    *to = (ext_vector){.given = from->given,
                       .count = from->count,
                       .dtype = from->dtype,
                       .data = from->owned,
                       .owned = from->owned,
                       .snapshot = from->snapshot};
    from->owned = NULL;
    from->snapshot = NULL;
}

int ext_batch_detach(ext_batch *batch, ext_batch *copy) {
    if (ext_vector_own(&batch->values) < 0 || ext_vector_own(&batch->weights) < 0 ||
        ext_vector_own(&batch->ids) < 0)
        return -1;
    move(&batch->values, &copy->values);
    move(&batch->weights, &copy->weights);
    move(&batch->ids, &copy->ids);
    move(&batch->numbers, &copy->numbers);
    move(&batch->parts, &copy->parts);
    copy->metric = batch->metric;
    copy->each = batch->each;
    copy->first = batch->first;
    copy->weight = batch->weight;
    copy->form = batch->form;
    batch->each = NULL;
    batch->weight.snapshot = NULL;
    return 0;
}

void ext_batch_free(ext_batch *batch) {
    PyMem_Free(batch->each);
    ext_vector_free(&batch->values);
    ext_vector_free(&batch->weights);
    ext_vector_free(&batch->ids);
    ext_vector_free(&batch->numbers);
    ext_vector_free(&batch->parts);
    Py_XDECREF(batch->weight.snapshot);
}
