/* Run.log_system. The readings go in as any value does, behind commits that are held back. */
#include "base/clock.h"
#include "reducer/log.h"
#include "system/monitor.h"

static int log_readings(ext_scope *scope, const tally_reading *readings, size_t count) {
    ext_item *items = PyMem_Calloc(count, sizeof *items);
    if (!items) {
        PyErr_NoMemory();
        return -1;
    }
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++) {
        items[i].value.value = tally_float(readings[i].value);
        status = (items[i].name = PyUnicode_FromString(readings[i].name)) ? 0 : -1;
    }
    ext_options options = EXT_DEFAULT_OPTIONS | TALLY_ACROSS_MEAN_AND_SPREAD << EXT_ACROSS_SHIFT;
    if (status == 0)
        status = ext_log_items(scope, items, count, (ext_operand){tally_int(1), NULL}, options);
    for (size_t i = 0; i < count; i++) {
        if (status == 0 && items[i].metric)
            items[i].metric->core->machine = readings[i].machine;
        ext_release_item(&items[i]);
    }
    PyMem_Free(items);
    return status;
}

static PyObject *log_system(ext_scope *scope, const char *disk) {
    ext_reducer *reducer = scope->reducer;
    int admitted = ext_admit(reducer, NULL);
    if (admitted <= 0)
        return ext_none_unless(admitted);
    if (ext_take_turn(reducer, "log_system") < 0)
        return NULL;
    const tally_reading *readings;
    size_t count;
    tally_error error;
    tally_status status = tally_monitor_read(&reducer->monitor, &reducer->core->caller, disk,
                                             tally_steady_time(), &readings, &count, &error);
    if (status == TALLY_OK)
        log_readings(scope, readings, count);
    return ext_end_turn(reducer, status, &error);
}

PyObject *ext_reducer_log_system(ext_logging *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"disk", NULL};
    PyObject *disk = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O&:log_system", names,
                                     PyUnicode_FSConverter, &disk))
        return NULL;
    PyObject *result = log_system(self->scope, disk ? PyBytes_AS_STRING(disk) : NULL);
    Py_XDECREF(disk);
    return result;
}
