/* Run.log_gpu_memory. The readings go in as any value does, behind commits that are held back. */
#include "reducer/log.h"
#include "system/gauge.h"

static int mode_of(PyObject *given, tally_gpu_memory *mode) {
    bool is_text = !given || PyUnicode_Check(given);
    if (!given || (is_text && PyUnicode_CompareWithASCIIString(given, "all") == 0))
        *mode = TALLY_GPU_MEMORY_ALL;
    else if (is_text && PyUnicode_CompareWithASCIIString(given, "min_max") == 0)
        *mode = TALLY_GPU_MEMORY_MIN_MAX;
    else
        PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                     "log_gpu_memory() takes 'all' or 'min_max', not %.100R", given);
    return PyErr_Occurred() ? -1 : 0;
}

/* While this thread has the turn, the values go to the journal. */
static int log_reading(ext_scope *scope, const tally_gpu_reading *reading) {
    ext_options options = (EXT_DEFAULT_OPTIONS & ~(ext_options)EXT_REDUCERS) | reading->reduce;
    PyObject *name = PyUnicode_FromString(reading->name);
    PyObject *value = name ? PyFloat_FromDouble(reading->mib) : NULL;
    int status = value ? ext_log(scope, name, value, NULL, options) : -1;
    Py_XDECREF(name);
    Py_XDECREF(value);
    return status;
}

PyObject *ext_reducer_log_gpu_memory(ext_logging *self, PyObject *args, PyObject *keywords) {
    ext_reducer *reducer = self->scope->reducer;
    static char *names[] = {"mode", NULL};
    PyObject *given = NULL;
    tally_gpu_memory mode = TALLY_GPU_MEMORY_ALL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:log_gpu_memory", names, &given) ||
        mode_of(given, &mode) < 0)
        return NULL;
    int admitted = ext_admit(reducer, NULL);
    if (admitted <= 0)
        return ext_none_unless(admitted);
    if (ext_take_turn(reducer, "log_gpu_memory") < 0)
        return NULL;
    const tally_gpu_reading *readings = NULL;
    size_t count = 0;
    tally_error error;
    tally_status status =
        tally_gauge_read(&reducer->gpu_gauge, &reducer->core->caller,
                         reducer->core->gather.transport.rank, mode, &readings, &count, &error);
    for (size_t i = 0; i < count; i++)
        if (log_reading(self->scope, &readings[i]) < 0)
            break;
    return ext_end_turn(reducer, status, &error);
}
