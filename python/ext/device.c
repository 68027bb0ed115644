/* Python is asked once about each type and each device, and its answers are kept. */
#include "device.h"

#include "elements.h"

/* What steptally._values.family gives. */
enum { NEITHER, TORCH, JAX, PLAIN_TORCH };

/* The fields of _torch_values.Route and of _jax_values.Route. */
enum {
    STACK,
    STREAM_OF,
    DEVICE,
    DEFAULT_STREAM,
    IS_CAPTURING,
    IS_TRANSFORMING,
    IS_GRAD_ON,
    SET_GRAD
};
enum { COPY = 1, IS_ON_CPU, IS_REPLICATED };

enum { JAX_DTYPE = 0, MAX_ANSWERS = 1024 };

static struct {
    PyObject *device, *clone, *squeeze, *requires_grad, *stream, *aval, *sharding, *is_deleted,
        *is_ready;
} names;

static bool intern_names(void) {
    return names.is_ready || ((names.device = PyUnicode_InternFromString("device")) &&
                              (names.clone = PyUnicode_InternFromString("clone")) &&
                              (names.squeeze = PyUnicode_InternFromString("squeeze_")) &&
                              (names.requires_grad = PyUnicode_InternFromString("requires_grad")) &&
                              (names.stream = PyUnicode_InternFromString("_steptally_stream")) &&
                              (names.aval = PyUnicode_InternFromString("aval")) &&
                              (names.sharding = PyUnicode_InternFromString("sharding")) &&
                              (names.is_deleted = PyUnicode_InternFromString("is_deleted")) &&
                              (names.is_ready = PyUnicode_InternFromString("is_ready")));
}

typedef struct question {
    ext_untraced function;
    PyObject *answers; /* A dict. */
} question;

/* A new reference to function(about), which must be the same for each equal `key`. */
static PyObject *ask(question *asked, PyObject *key, PyObject *about) {
    if (!asked->answers && !(intern_names() && (asked->answers = PyDict_New())))
        return NULL;
    PyObject *answer = PyDict_GetItemWithError(asked->answers, key);
    Py_XINCREF(answer);
    if (answer || PyErr_Occurred())
        return answer;
    if (PyDict_GET_SIZE(asked->answers) == MAX_ANSWERS)
        PyDict_Clear(asked->answers);
    answer = ext_call_untraced(&asked->function, &about, 1);
    if (answer && PyDict_SetItem(asked->answers, key, answer) < 0)
        Py_CLEAR(answer);
    return answer;
}

/* Takes the references to `route` and `array`, either of which may be NULL. */
static int fill(ext_source *source, PyObject *route, PyObject *array) {
    if (route && route != Py_None && array) {
        source->route = route;
        source->array = array;
        return 1;
    }
    Py_XDECREF(route);
    Py_XDECREF(array);
    return ext_decline();
}

static PyObject *call(PyObject *route, int field) {
    return PyObject_CallNoArgs(PyTuple_GET_ITEM(route, field));
}

/* ---- torch ---- */

static PyObject *route_of_tensor(PyObject *tensor) {
    static question route_of = {{{"steptally._torch_values", "route", NULL}, NULL}, NULL};
    PyObject *device = PyObject_GetAttr(tensor, names.device);
    PyObject *route = device ? ask(&route_of, device, device) : NULL;
    Py_XDECREF(device);
    return route;
}

/* Of the latest tensor that was taken. The next is likely to be the same in all of these. */
static struct {
    PyObject *type, *route;
    int32_t device[2];
    bool is_plain;
} latest;

static void remember(PyObject *tensor, PyObject *route, const ext_scalar_type *type,
                     bool is_plain) {
    PyObject *old_type = latest.type, *old_route = latest.route;
    latest.type = (PyObject *)Py_TYPE(tensor);
    latest.route = route;
    latest.is_plain = is_plain;
    memcpy(latest.device, type->device, sizeof latest.device);
    Py_INCREF(latest.type);
    Py_INCREF(route);
    Py_XDECREF(old_type);
    Py_XDECREF(old_route);
}

static int source_of_tensor(PyObject *tensor, bool is_plain, ext_source *source) {
    bool is_usual = (PyObject *)Py_TYPE(tensor) == latest.type;
    PyObject *route = is_usual ? NULL : route_of_tensor(tensor);
    ext_scalar_type type;
    if ((!is_usual && (!route || route == Py_None)) || ext_scalar_type_of(tensor, &type) <= 0)
        return fill(source, route, NULL);
    if (is_usual && memcmp(type.device, latest.device, sizeof type.device) == 0) {
        route = latest.route;
        Py_INCREF(route);
    } else {
        route = route ? route : route_of_tensor(tensor);
        if (route && route != Py_None)
            remember(tensor, route, &type, is_plain);
    }
    *source = (ext_source){.dimensions = type.dimensions,
                           .dtype = (unsigned)type.width << 8 | type.kind,
                           .is_plain = is_plain,
                           .float_width = type.kind == EXT_FLOAT ? type.width : 0};
    Py_INCREF(tensor);
    return fill(source, route, tensor);
}

static bool set_grad(PyObject *route, PyObject *flag) {
    return ext_answer_is(PyObject_CallOneArg(PyTuple_GET_ITEM(route, SET_GRAD), flag), Py_None);
}

static PyObject *clone_or_stack(const ext_source *source, PyObject *several) {
    if (several)
        return PyObject_CallOneArg(PyTuple_GET_ITEM(source->route, STACK), several);
    PyObject *copy = PyObject_CallMethodNoArgs(source->array, names.clone);
    if (copy && source->dimensions)
        Py_SETREF(copy, PyObject_CallMethodNoArgs(copy, names.squeeze));
    return copy;
}

/* Turning gradients off and on costs less than a detach. */
static PyObject *copy_without_graph(const ext_source *source, PyObject *several) {
    if ((!several && source->is_plain &&
         !ext_answer_is(PyObject_GetAttr(source->array, names.requires_grad), Py_True)) ||
        !ext_answer_is(call(source->route, IS_GRAD_ON), Py_True))
        return PyErr_Occurred() ? NULL : clone_or_stack(source, several);
    PyObject *copy = set_grad(source->route, Py_False) ? clone_or_stack(source, several) : NULL;
    PyObject *failure = copy ? NULL : ext_take_exception();
    if (!set_grad(source->route, Py_True))
        Py_CLEAR(copy);
    ext_restore_exception(failure);
    return copy;
}

static PyObject *copy_tensors(const ext_source *source, PyObject *several) {
    PyObject *route = source->route, *copy = NULL;
    if (!ext_answer_is(call(route, IS_TRANSFORMING), Py_False))
        return NULL;
    PyObject *stream =
        PyObject_CallOneArg(PyTuple_GET_ITEM(route, STREAM_OF), PyTuple_GET_ITEM(route, DEVICE));
    int is_default =
        stream ? PyObject_RichCompareBool(stream, PyTuple_GET_ITEM(route, DEFAULT_STREAM), Py_EQ)
               : -1;
    /* No graph is captured on the default stream, and its snapshots need no mark. */
    if (is_default > 0 || (is_default == 0 && ext_answer_is(call(route, IS_CAPTURING), Py_False)))
        copy = copy_without_graph(source, several);
    if (copy && !is_default && PyObject_SetAttr(copy, names.stream, stream) < 0)
        Py_CLEAR(copy);
    Py_XDECREF(stream);
    return copy;
}

/* ---- JAX ---- */

static int source_of_jax(PyObject *array, ext_source *source) {
    static question route_of = {{{"steptally._jax_values", "route", NULL}, NULL}, NULL};
    /* Asking whether a deleted array is ready crashes JAX. */
    if (!ext_answer_is(PyObject_CallMethodNoArgs(array, names.is_deleted), Py_False))
        return ext_decline();
    PyObject *aval = PyObject_GetAttr(array, names.aval);
    PyObject *sharding = aval ? PyObject_GetAttr(array, names.sharding) : NULL;
    PyObject *key = sharding ? PyTuple_Pack(2, aval, sharding) : NULL;
    PyObject *route = key ? ask(&route_of, key, array) : NULL;
    Py_XDECREF(aval);
    Py_XDECREF(sharding);
    Py_XDECREF(key);
    *source = (ext_source){.dtype = JAX_DTYPE};
    if (route && route != Py_None && PyTuple_GET_ITEM(route, IS_REPLICATED) == Py_True)
        return fill(source, route, PyObject_CallMethod(array, "addressable_data", "i", 0));
    Py_INCREF(array);
    return fill(source, route, array);
}

/* JAX runs ahead of its CPU devices too, so only what is ready can be read without waiting. */
static int read_if_ready(PyObject *route, PyObject *const *arrays, Py_ssize_t count,
                         ext_operand *const *operands) {
    if (PyTuple_GET_ITEM(route, IS_ON_CPU) != Py_True)
        return 0;
    for (Py_ssize_t i = count; i--;)
        if (!ext_answer_is(PyObject_CallMethodNoArgs(arrays[i], names.is_ready), Py_True))
            return ext_decline();
    for (Py_ssize_t i = 0; i < count; i++) {
        ext_elements elements = {0};
        int found = ext_elements_of_buffer(arrays[i], true, &elements);
        if (found <= 0)
            return found;
        operands[i]->value = ext_element(&elements, 0);
        ext_elements_release(&elements);
    }
    return 1;
}

static PyObject *copy_jax(const ext_source *source, PyObject *several) {
    PyObject *copy = PyObject_CallOneArg(PyTuple_GET_ITEM(source->route, several ? STACK : COPY),
                                         several ? several : source->array);
    if (copy && Py_TYPE(copy) != Py_TYPE(source->array)) /* A function is being traced. */
        Py_CLEAR(copy);
    return copy;
}

/* ---- Either ---- */

/* NEITHER after a failure. */
static long family_of(PyObject *object) {
    static question family = {{{"steptally._values", "family", NULL}, NULL}, NULL};
    PyObject *answer = ask(&family, (PyObject *)Py_TYPE(object), object);
    long number = answer ? PyLong_AsLong(answer) : NEITHER;
    Py_XDECREF(answer);
    return number;
}

int ext_is_device_tensor(PyObject *object) {
    long family = family_of(object);
    PyObject *route = family == TORCH || family == PLAIN_TORCH ? route_of_tensor(object) : NULL;
    return route ? !ext_answer_is(route, Py_None) : ext_decline();
}

int ext_source_of(PyObject *object, ext_source *source) {
    source->array = NULL;
    if ((PyObject *)Py_TYPE(object) == latest.type)
        return source_of_tensor(object, latest.is_plain, source);
    long family = family_of(object);
    return family == NEITHER ? ext_decline()
           : family == JAX   ? source_of_jax(object, source)
                             : source_of_tensor(object, family == PLAIN_TORCH, source);
}

/* `several` is a tuple, or NULL for the source's own array. */
static int take(const ext_source *source, PyObject *several, ext_operand *const *operands) {
    Py_ssize_t count = several ? PyTuple_GET_SIZE(several) : 1;
    bool is_jax = source->dtype == JAX_DTYPE;
    PyObject *const *arrays = several ? &PyTuple_GET_ITEM(several, 0) : &source->array;
    int status = is_jax ? read_if_ready(source->route, arrays, count, operands) : 0;
    if (status)
        return status;
    PyObject *copy = is_jax ? copy_jax(source, several) : copy_tensors(source, several);
    if (!copy)
        return ext_decline();
    if (!several) {
        *operands[0] = (ext_operand){tally_int(0), copy};
        return 1;
    }
    Py_ssize_t made = 0;
    for (PyObject *index; made < count && (index = PyLong_FromSsize_t(made)); made++) {
        *operands[made] = (ext_operand){tally_int(0), PyTuple_Pack(2, copy, index)};
        Py_DECREF(index);
        if (!operands[made]->snapshot)
            break;
    }
    Py_DECREF(copy);
    if (made == count)
        return 1;
    for (Py_ssize_t i = 0; i < made; i++)
        Py_CLEAR(operands[i]->snapshot);
    return ext_decline();
}

int ext_take_source(const ext_source *source, ext_operand *operand) {
    return take(source, NULL, &operand);
}

int ext_take_sources(const ext_source *first, PyObject *arrays, ext_operand *const *operands) {
    return take(first, PyTuple_GET_SIZE(arrays) > 1 ? arrays : NULL, operands);
}
