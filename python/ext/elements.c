/* Reading the memory of numpy's and torch's objects, without linking either. */
#include "elements.h"

#include "base/bits.h"
#include "dlpack.h"

/* Filled when the first tensor arrives, and kept for the life of the process. */
static struct {
    PyObject *tensor, *parameter;
    PyObject *is_neg, *storage_offset, *item, *is_cpu;
    const dlpack_exchange *exchange; /* NULL before torch 2.10. */
} torch;

static const dlpack_exchange *exchange_of(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const dlpack_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    return exchange && exchange->major == DLPACK_MAJOR && exchange->borrow ? exchange : NULL;
}

static void find_torch(void) {
    PyObject *tensor = NULL;
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "torch") &&
        (tensor = ext_import("torch", "Tensor")) &&
        (torch.parameter = ext_import("torch.nn", "Parameter")) &&
        (torch.is_neg = PyObject_GetAttrString(tensor, "is_neg")) &&
        (torch.storage_offset = PyObject_GetAttrString(tensor, "storage_offset")) &&
        (torch.item = PyObject_GetAttrString(tensor, "item")) &&
        (torch.is_cpu = PyUnicode_InternFromString("is_cpu"))) {
        torch.exchange = exchange_of(tensor);
        torch.tensor = tensor;
    }
    ext_forgive();
}

/* A subclass is never plain: DTensor, for one, exports an address that holds nothing. */
static bool is_plain_tensor(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (!torch.tensor && (!strcmp(type->tp_name, "Tensor") || !strcmp(type->tp_name, "Parameter")))
        find_torch();
    return torch.tensor &&
           ((PyObject *)type == torch.tensor || (PyObject *)type == torch.parameter);
}

static bool is_on_cpu(PyObject *tensor) {
    return ext_answer_is(PyObject_GetAttr(tensor, torch.is_cpu), Py_True);
}

static bool count_contiguous(const dlpack_tensor *tensor, size_t *count) {
    int64_t stride = 1;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; axis--) {
        if (tensor->strides && tensor->shape[axis] != 1 && tensor->strides[axis] != stride)
            return false;
        stride *= tensor->shape[axis];
    }
    *count = (size_t)stride;
    return true;
}

static bool kind_of_code(uint8_t code, ext_element_kind *kind) {
    static const uint8_t codes[] = {[EXT_BOOL] = DLPACK_BOOL,
                                    [EXT_SIGNED] = DLPACK_INT,
                                    [EXT_UNSIGNED] = DLPACK_UINT,
                                    [EXT_FLOAT] = DLPACK_FLOAT,
                                    [EXT_BFLOAT] = DLPACK_BFLOAT};
    for (*kind = EXT_BOOL; *kind < EXT_BFLOAT && codes[*kind] != code;)
        ++*kind;
    return codes[*kind] == code;
}

static bool is_known_width(size_t width) {
    return width == 1 || width == 2 || width == 4 || width == 8;
}

/* A tensor with no memory, as inside torch.func.functionalize, exports its offset as its address.
 * No offset reaches a tebibyte, and on most systems every real address does. */
static int has_memory(PyObject *object, const dlpack_tensor *tensor) {
    uint64_t address = (uintptr_t)tensor->data;
    if (address >> 40)
        return 1;
    PyObject *offset = PyObject_CallOneArg(torch.storage_offset, object);
    uint64_t elements = offset ? PyLong_AsUnsignedLongLong(offset) : 0;
    Py_XDECREF(offset);
    return PyErr_Occurred() ? ext_decline() : address != elements * (tensor->bits / 8U);
}

/* The loan lasts until another thread runs. */
static int borrow(PyObject *object, dlpack_tensor *tensor) {
    if (!torch.exchange)
        return 0;
    if (torch.exchange->borrow(object, tensor) == 0)
        return 1;
    /* A refusal costs a C++ stack trace. On a device that DLPack lacks, every call pays it. */
    if (ext_decline() == 0 && ext_answer_is(PyObject_GetAttrString(object, "is_xla"), Py_True))
        torch.exchange = NULL;
    return ext_decline();
}

int ext_scalar_type_of(PyObject *object, ext_scalar_type *type) {
    if (!torch.tensor)
        find_torch();
    dlpack_tensor tensor;
    int lent = borrow(object, &tensor);
    if (lent <= 0)
        return lent;
    size_t count;
    type->dimensions = tensor.ndim;
    type->device[0] = tensor.device_type;
    type->device[1] = tensor.device_id;
    type->width = tensor.bits / 8U;
    return tensor.data && tensor.lanes == 1 && is_known_width(type->width) &&
           kind_of_code(tensor.code, &type->kind) && count_contiguous(&tensor, &count) &&
           count == 1;
}

static int elements_of_tensor(PyObject *object, ext_elements *elements) {
    /* A negative view is exported with the wrong sign. Asking may let other threads run, so it
     * comes before the loan. */
    if (!torch.exchange || !ext_answer_is(PyObject_CallOneArg(torch.is_neg, object), Py_False))
        return ext_decline();
    dlpack_tensor tensor;
    int lent = borrow(object, &tensor);
    if (lent <= 0)
        return lent;
    if (tensor.device_type != DLPACK_CPU || !tensor.data || tensor.lanes != 1)
        return 0;
    elements->data = tensor.data + tensor.byte_offset;
    elements->width = tensor.bits / 8U;
    for (int32_t axis = 0; tensor.ndim > 1 && axis < tensor.ndim; axis++)
        ext_shape_add(&elements->shape, tensor.shape[axis]);
    if (!is_known_width(elements->width) || !kind_of_code(tensor.code, &elements->kind) ||
        !count_contiguous(&tensor, &elements->count))
        return 0;
    return has_memory(object, &tensor);
}

/* The width of a letter such as "l" depends on the platform, so only its kind is used. */
static bool kind_of_format(const char *format, ext_element_kind *kind) {
    if (format[0] == '=' || format[0] == '@')
        format++;
    if (!format[0] || format[1])
        return false;
    if (strchr("fde", format[0]))
        *kind = EXT_FLOAT;
    else if (strchr("lqihb", format[0]))
        *kind = EXT_SIGNED;
    else if (strchr("LQIHB", format[0]))
        *kind = EXT_UNSIGNED;
    else
        *kind = EXT_BOOL;
    return *kind != EXT_BOOL || format[0] == '?';
}

int ext_elements_of_buffer(PyObject *object, bool is_array, ext_elements *elements) {
    Py_buffer *buffer = &elements->buffer;
    if (PyObject_GetBuffer(object, buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        buffer->obj = NULL;
        return ext_decline();
    }
    /* Scalars that are not numbers, such as dates, show themselves as a row of bytes. */
    bool is_bytes = buffer->ndim > 0 && !is_array;
    elements->width = (size_t)buffer->itemsize;
    if (is_bytes || !buffer->format || !is_known_width(elements->width) ||
        !kind_of_format(buffer->format, &elements->kind)) {
        PyBuffer_Release(buffer);
        return 0;
    }
    for (int axis = 0; buffer->ndim > 1 && axis < buffer->ndim; axis++)
        ext_shape_add(&elements->shape, buffer->shape[axis]);
    elements->data = buffer->buf;
    elements->count = (size_t)buffer->len / elements->width;
    return 1;
}

int ext_elements_of(PyObject *object, ext_elements *elements) {
    elements->buffer.obj = NULL;
    elements->shape = (ext_shape){0};
    if (is_plain_tensor(object))
        return elements_of_tensor(object, elements);
    /* Subclasses, such as masked arrays, have names of their own. */
    const char *name = Py_TYPE(object)->tp_name;
    if (strncmp(name, "numpy.", strlen("numpy.")) == 0)
        return ext_elements_of_buffer(object, strcmp(name, "numpy.ndarray") == 0, elements);
    return 0;
}

PyObject *ext_item_on_cpu(PyObject *object) {
    if (!is_plain_tensor(object))
        return NULL;
    PyObject *item = is_on_cpu(object) ? PyObject_CallOneArg(torch.item, object) : NULL;
    if (!item)
        ext_decline();
    return item;
}

static uint64_t load(const char *at, size_t width) {
    union {
        uint16_t two;
        uint32_t four;
        uint64_t eight;
    } bits;
    switch (width) {
    case 1:
        return (uint8_t)*at;
    case 2:
        memcpy(&bits.two, at, 2);
        return bits.two;
    case 4:
        memcpy(&bits.four, at, 4);
        return bits.four;
    default:
        memcpy(&bits.eight, at, 8);
        return bits.eight;
    }
}

tally_value ext_element(const ext_elements *elements, size_t index) {
    size_t width = elements->width;
    uint64_t bits = load(elements->data + index * width, width);
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    switch (elements->kind) {
    case EXT_FLOAT:
        return tally_float(width == 4   ? tally_single_of(bits)
                           : width == 8 ? tally_double_of(bits)
                                        : tally_half_of(bits));
    case EXT_BFLOAT:
        return tally_float(tally_single_of(bits << 16));
    case EXT_SIGNED:
        return tally_int((int64_t)((bits ^ sign) - sign));
    case EXT_UNSIGNED:
        return bits <= INT64_MAX ? tally_int((int64_t)bits) : tally_float((double)bits);
    default:
        return tally_int(bits != 0);
    }
}
