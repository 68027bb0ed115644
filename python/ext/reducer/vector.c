/* The common dtypes are used in place. The others, and lists, are converted. */
#include "reducer/vector.h"

#include "scalar.h"

void ext_vector_free(ext_vector *vector) {
    PyMem_Free(vector->owned);
    ext_elements_release(&vector->elements);
    Py_XDECREF(vector->source);
    Py_XDECREF(vector->snapshot);
    *vector = (ext_vector){0};
}

static void *allocate(size_t count, tally_dtype dtype) {
    void *array = PyMem_Calloc(count, tally_dtype_size(dtype));
    return array ? array : PyErr_NoMemory();
}

static void adopt(ext_vector *vector, void *array, tally_dtype dtype) {
    PyMem_Free(vector->owned);
    vector->data = vector->owned = array;
    vector->dtype = dtype;
}

int ext_vector_own(ext_vector *vector) {
    if (vector->owned || !vector->data)
        return 0;
    void *copy = allocate(vector->count, vector->dtype);
    if (!copy)
        return -1;
    memcpy(copy, vector->data, vector->count * tally_dtype_size(vector->dtype));
    adopt(vector, copy, vector->dtype);
    return 0;
}

int ext_vector_widen(ext_vector *vector) {
    tally_value *values = allocate(vector->count, TALLY_DTYPE_VALUE);
    if (!values)
        return -1;
    for (size_t i = 0; i < vector->count; i++)
        values[i] = tally_element(vector->data, vector->dtype, i);
    adopt(vector, values, TALLY_DTYPE_VALUE);
    return 0;
}

/* The narrowest dtype that holds each such element exactly. */
static tally_dtype dtype_for(const ext_elements *elements) {
    size_t width = elements->width;
    switch (elements->kind) {
    case EXT_BOOL:
        return TALLY_DTYPE_BOOL;
    case EXT_SIGNED:
        return width <= 4 ? TALLY_DTYPE_INT32 : TALLY_DTYPE_INT64;
    case EXT_UNSIGNED:
        return width < 4 ? TALLY_DTYPE_INT32 : width == 4 ? TALLY_DTYPE_INT64 : TALLY_DTYPE_VALUE;
    default:
        return width <= 4 ? TALLY_DTYPE_FLOAT32 : TALLY_DTYPE_FLOAT64;
    }
}

static void store(void *array, tally_dtype dtype, size_t index, tally_value value) {
    if (dtype == TALLY_DTYPE_INT32)
        ((int32_t *)array)[index] = (int32_t)value.as_int;
    else if (dtype == TALLY_DTYPE_INT64)
        ((int64_t *)array)[index] = value.as_int;
    else if (dtype == TALLY_DTYPE_FLOAT32)
        ((float *)array)[index] = (float)value.as_float;
    else if (dtype == TALLY_DTYPE_FLOAT64)
        ((double *)array)[index] = value.as_float;
    else
        ((tally_value *)array)[index] = value;
}

/* Returns as ext_elements_of does. */
static int from_elements(PyObject *object, ext_vector *vector) {
    const ext_elements *elements = &vector->elements;
    int found = ext_elements_of(object, &vector->elements);
    if (found <= 0)
        return found;
    Py_INCREF(object);
    vector->source = object;
    vector->count = elements->count;
    vector->dtype = dtype_for(elements);
    vector->data = elements->data;
    if (tally_dtype_size(vector->dtype) == elements->width &&
        (uintptr_t)elements->data % elements->width == 0)
        return 1;
    void *array = allocate(vector->count, vector->dtype);
    if (!array)
        return -1;
    for (size_t i = 0; i < vector->count; i++)
        store(array, vector->dtype, i, ext_element(elements, i));
    adopt(vector, array, vector->dtype);
    return 1;
}

static int from_sequence(PyObject *sequence, ext_vector *vector) {
    /* Converting an element may run code that changes a list. */
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return -1;
    vector->count = (size_t)PyTuple_GET_SIZE(items);
    tally_value *values = allocate(vector->count, TALLY_DTYPE_VALUE);
    adopt(vector, values, TALLY_DTYPE_VALUE);
    int status = values ? 0 : -1;
    for (size_t i = 0; status == 0 && i < vector->count; i++)
        if (ext_scalar(PyTuple_GET_ITEM(items, i), &values[i]) < 0)
            status = ext_explain("element %zu", i);
    Py_DECREF(items);
    return status;
}

int ext_vector_of_prepared(PyObject *prepared, ext_vector *vector) {
    vector->given = true;
    if (PyTuple_Check(prepared)) {
        vector->snapshot = PyTuple_GET_ITEM(prepared, 0);
        Py_INCREF(vector->snapshot);
        vector->count = PyLong_AsSize_t(PyTuple_GET_ITEM(prepared, 1));
        return PyErr_Occurred() ? -1 : 0;
    }
    int found = PyList_Check(prepared) ? 0 : from_elements(prepared, vector);
    return found < 0 ? -1 : found ? 0 : from_sequence(prepared, vector);
}

static int convert(PyObject *object, ext_vector *vector, ext_untraced *prepare) {
    vector->given = true;
    bool is_sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object);
    PyObject *first = is_sequence && Py_SIZE(object) ? PySequence_Fast_GET_ITEM(object, 0) : NULL;
    if (is_sequence && (!first || PyFloat_Check(first) || PyLong_Check(first)))
        return from_sequence(object, vector);
    int found = from_elements(object, vector);
    if (found)
        return found < 0 ? -1 : 0;
    PyObject *prepared = ext_call_untraced(prepare, &object, 1);
    int status = prepared ? ext_vector_of_prepared(prepared, vector) : -1;
    Py_XDECREF(prepared);
    return status;
}

int ext_vector_of(PyObject *object, ext_vector *vector) {
    static ext_untraced prepare = {{"steptally._values", "vector", NULL}, NULL};
    return convert(object, vector, &prepare);
}

int ext_vector_shape(PyObject *object, const ext_vector *vector, ext_shape *shape) {
    *shape = vector->source == object ? vector->elements.shape : (ext_shape){0};
    if (vector->source == object || PyList_CheckExact(object) || PyTuple_CheckExact(object))
        return 0;
    PyObject *given = PyObject_GetAttrString(object, "shape");
    PyObject *lengths = given ? PySequence_Fast(given, "") : NULL;
    for (Py_ssize_t i = 0; lengths && !PyErr_Occurred() && i < PySequence_Fast_GET_SIZE(lengths);
         i++)
        ext_shape_add(shape, PyLong_AsLongLong(PySequence_Fast_GET_ITEM(lengths, i)));
    Py_XDECREF(given);
    Py_XDECREF(lengths);
    if (ext_is_interrupted())
        return -1;
    if (PyErr_Occurred())
        *shape = (ext_shape){0};
    PyErr_Clear();
    return 0;
}

int ext_ids_of(PyObject *object, ext_vector *ids) {
    static ext_untraced prepare = {{"steptally._values", "ids", NULL}, NULL};
    if (convert(object, ids, &prepare) < 0)
        return -1;
    if (ids->snapshot || ids->dtype == TALLY_DTYPE_INT64)
        return 0;
    int64_t *whole = allocate(ids->count, TALLY_DTYPE_INT64);
    if (!whole)
        return -1;
    for (size_t i = 0; i < ids->count; i++) {
        /* A float may have lost the digits that tell two ids apart. */
        tally_value id = tally_element(ids->data, ids->dtype, i);
        if (id.kind != TALLY_INT || ids->dtype == TALLY_DTYPE_BOOL) {
            PyMem_Free(whole);
            PyErr_Format(PyExc_TypeError, "element %zu is not an integer within int64", i);
            return -1;
        }
        whole[i] = id.as_int;
    }
    adopt(ids, whole, TALLY_DTYPE_INT64);
    return 0;
}
