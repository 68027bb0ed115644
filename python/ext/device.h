/* Snapshots of the usual scalars on a device, taken without entering a Python function of ours.
 * Whatever this file declines goes to steptally._values, which takes it or says why it cannot.
 *
 * Each function that returns int gives 1 if it did its work, 0 if it declines, or -1 for an
 * interrupt. */
#ifndef EXT_DEVICE_H
#define EXT_DEVICE_H

#include "module.h"

/* A scalar that may still be on its device. */
typedef struct ext_operand {
    tally_value value;
    /* If not NULL, `value` means nothing. An owned copy on the device, or a tuple of a copy of
     * several scalars and an index into it. */
    PyObject *snapshot;
} ext_operand;

/* A real scalar on a device, not yet copied. It owns its references. */
typedef struct ext_source {
    PyObject *array; /* NULL for none. */
    PyObject *route; /* What the framework's `route` gave for it. */
    int dimensions;
    unsigned dtype;     /* Tells the dtypes of one route apart. */
    bool is_plain;      /* A torch tensor whose attributes run no Python. */
    size_t float_width; /* Of a torch tensor of an IEEE type, in bytes; else 0. */
} ext_source;

/* Whether it is a torch tensor, of any shape, that has memory on a device. */
int ext_is_device_tensor(PyObject *object);

int ext_source_of(PyObject *object, ext_source *source);

static inline void ext_release_source(ext_source *source) {
    if (source->array)
        Py_DECREF(source->route);
    Py_CLEAR(source->array);
}

/* Whether one copy can hold both, with no conversion. */
static inline bool ext_are_alike(const ext_source *a, const ext_source *b) {
    return a->route == b->route && Py_TYPE(a->array) == Py_TYPE(b->array) && a->dtype == b->dtype &&
           a->dimensions == b->dimensions;
}

/* Takes the value of a source with one copy on its device. */
int ext_take_source(const ext_source *source, ext_operand *operand);

/* The same for a tuple of arrays that are all like `first`, with one copy for them all. */
int ext_take_sources(const ext_source *first, PyObject *arrays, ext_operand *const *operands);

#endif
