/* Python's numbers and plain arrays are read here. steptally._values sorts out the rest. */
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
static int convert(PyObject *object, tally_value *value, PyObject **snapshot) {
    if (from_number(object, value))
        return 0;
    int found = from_array(object, value);
    if (found)
        return found < 0 ? -1 : 0;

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

int ext_scalar(PyObject *object, tally_value *value) { return convert(object, value, NULL); }

int ext_operand_of_any(PyObject *object, ext_operand *operand) {
    return convert(object, &operand->value, &operand->snapshot);
}
