/* The elements of a numpy array or scalar, or of a torch tensor, read in place. */
#ifndef EXT_ELEMENTS_H
#define EXT_ELEMENTS_H

#include "module.h"

typedef enum ext_element_kind {
    EXT_BOOL,
    EXT_SIGNED,
    EXT_UNSIGNED,
    EXT_FLOAT,
    EXT_BFLOAT
} ext_element_kind;

/* What tells apart two shapes of one size: a hash of the lengths other than 1. Start at zeros. */
typedef struct ext_shape {
    uint64_t hash;
    unsigned axes; /* How many such lengths there are. With fewer than 2 it is flat. */
} ext_shape;

static inline void ext_shape_add(ext_shape *shape, int64_t length) {
    if (length == 1)
        return;
    shape->hash = (shape->hash + (uint64_t)length) * UINT64_C(0x9E3779B97F4A7C15);
    shape->hash ^= shape->hash >> 32;
    shape->axes++;
}

/* Contiguous, in the machine's byte order, and not always aligned. */
typedef struct ext_elements {
    const char *data;
    size_t count;
    ext_shape shape;
    ext_element_kind kind;
    size_t width;     /* Bytes: 1, 2, 4 or 8. */
    Py_buffer buffer; /* Held if `buffer.obj` is set. */
} ext_elements;

/* 1 if the memory of `object` is certain to hold its values, 0 if only its library can tell them,
 * and -1 with an exception set. After 1, keep `object` alive until ext_elements_release. */
int ext_elements_of(PyObject *object, ext_elements *elements);

/* The same for an array, or else a scalar, that lends its buffer. `elements` starts at zeros. */
int ext_elements_of_buffer(PyObject *object, bool is_array, ext_elements *elements);

static inline void ext_elements_release(ext_elements *elements) {
    if (elements->buffer.obj)
        PyBuffer_Release(&elements->buffer);
}

tally_value ext_element(const ext_elements *elements, size_t index);

typedef struct ext_scalar_type {
    ext_element_kind kind;
    size_t width;
    int dimensions;
    int32_t device[2]; /* Its kind and its number. */
} ext_scalar_type;

/* For a torch tensor on any device: 1 if it is known to be one dense, real number, 0 if not, or -1
 * with an exception set. */
int ext_scalar_type_of(PyObject *object, ext_scalar_type *type);

/* The item() of a plain torch tensor on the CPU. NULL with no exception set for anything else. */
PyObject *ext_item_on_cpu(PyObject *object);

#endif
