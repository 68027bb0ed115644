/* Python's numbers and plain arrays are read here, and device.c takes the usual scalars on a
 * device. steptally._values sorts out the rest. */
#include "scalar.h"

#include <math.h>

#include "elements.h"

static tally_value from_int(PyObject *number) {
    int overflow;
    long long exact = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow)
        return tally_int(exact);
    double nearest = PyLong_AsDouble(number);
    if (nearest == -1) {
        PyErr_Clear();
        nearest = overflow > 0 ? INFINITY : -INFINITY;
    }
    return tally_float(nearest);
}

static bool from_number(PyObject *object, tally_value *value) {
    if (PyLong_Check(object))
        *value = from_int(object);
    else if (PyFloat_Check(object))
        *value = tally_float(PyFloat_AS_DOUBLE(object));
    else
        return false;
    return true;
}

/* 1 if it was read, 0 if it needs the slow route, -1 with an exception set. */
static int from_array(PyObject *object, tally_value *value) {
    ext_elements elements;
    int found = ext_elements_of(object, &elements);
    if (found < 0)
        return -1;
    if (found) {
        if (elements.count == 1)
            *value = ext_element(&elements, 0);
        ext_elements_release(&elements);
        return elements.count == 1;
    }
    PyObject *item = ext_item_on_cpu(object);
    if (!item)
        return PyErr_Occurred() ? -1 : 0;
    found = from_number(item, value);
    Py_DECREF(item);
    return found;
}

/* With a NULL `snapshot`, a value on a device is waited for. */
static int from_python(PyObject *object, tally_value *value, PyObject **snapshot) {
    static ext_untraced scalar = {{"steptally._values", "scalar", NULL}, NULL};
    PyObject *taken =
        ext_call_untraced(&scalar, (PyObject *[]){object, snapshot ? Py_False : Py_True}, 2);
    if (!taken)
        return -1;
    *value = tally_int(0);
    if (from_number(taken, value) || !snapshot)
        Py_DECREF(taken);
    else
        *snapshot = taken;
    return 0;
}

int ext_scalar(PyObject *object, tally_value *value) {
    int found = from_number(object, value) ? 1 : from_array(object, value);
    return found < 0 ? -1 : found ? 0 : from_python(object, value, NULL);
}

int ext_operand_or_source(PyObject *object, ext_operand *operand, ext_source *source) {
    /* An array is likely to be where the last one was, and looking in the wrong place costs. */
    static bool was_on_device;
    operand->snapshot = source->array = NULL;
    if (from_number(object, &operand->value))
        return 0;
    bool device_first = was_on_device;
    int found = device_first ? ext_source_of(object, source) : 0;
    if (!found)
        found = from_array(object, &operand->value);
    if (!found && !device_first)
        found = ext_source_of(object, source);
    was_on_device = source->array != NULL;
    return found < 0 ? -1 : found ? 0 : from_python(object, &operand->value, &operand->snapshot);
}

int ext_operand_of_source(ext_source *source, ext_operand *operand) {
    int status = ext_take_source(source, operand);
    if (status == 0)
        status = from_python(source->array, &operand->value, &operand->snapshot);
    ext_release_source(source);
    return status < 0 ? -1 : 0;
}

int ext_operand_of_any(PyObject *object, ext_operand *operand) {
    ext_source source;
    if (ext_operand_or_source(object, operand, &source) < 0)
        return -1;
    return source.array ? ext_operand_of_source(&source, operand) : 0;
}
