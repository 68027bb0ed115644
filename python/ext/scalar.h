/* Any real scalar of Python's, numpy's, torch's or JAX's as a tally_value.
 *
 * A refusal is a TypeError or a ValueError whose message is only the reason, such as "the tensor
 * has 32 elements". The caller puts what it was doing in front, with ext_explain. */
#ifndef EXT_SCALAR_H
#define EXT_SCALAR_H

#include "device.h"

/* Reads `object` now, waiting for its device if it is on one. 0, or -1 with an exception set. */
int ext_scalar(PyObject *object, tally_value *value);

int ext_operand_of_any(PyObject *object, ext_operand *operand);

/* As ext_scalar, but never waits for a device. */
static inline int ext_operand_of(PyObject *object, ext_operand *operand) {
    operand->snapshot = NULL;
    if (!PyFloat_CheckExact(object))
        return ext_operand_of_any(object, operand);
    operand->value = tally_float(PyFloat_AS_DOUBLE(object));
    return 0;
}

/* The same, but a usual scalar on a device is only noted in `source`, and not yet copied. */
int ext_operand_or_source(PyObject *object, ext_operand *operand, ext_source *source);

/* Completes that operand, and releases the source. */
int ext_operand_of_source(ext_source *source, ext_operand *operand);

/* A new Python int or float. */
static inline PyObject *ext_number(tally_value value) {
    return value.kind == TALLY_INT ? PyLong_FromLongLong(value.as_int)
                                   : PyFloat_FromDouble(value.as_float);
}

#endif
