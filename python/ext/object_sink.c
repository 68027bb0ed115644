/* A Python object with log_metrics(metrics, step), such as a Lightning logger, as a sink.
 *
 * Taking the GIL from a busy training loop takes a whole switch interval, so rows are gathered
 * without it and handed over in batches.
 *
 * log_metrics gets an int and a new dict, with "epoch" added. log_hyperparams gets the whole nested
 * config, before the first row and after a change. save is called when the object has caught up,
 * and finalize with "success", "failed", or "finished" for a run closed at exit. log_hyperparams
 * and finalize get three tries at most, whatever they raise. */
#include "sinks.h"

#include "base/array.h"
#include "base/error.h"
#include "history.h"
#include "scalar.h"

enum { BATCH_ROWS = 1024, BATCH_POINTS = 1 << 15, TRIES = 3 };

typedef struct held_row {
    int64_t step, epoch;
    size_t first_point, count;
} held_row;

typedef struct object_sink {
    PyObject *object;
    PyObject *names; /* A list by series number, with None for those not met yet. */
    tally_sink_context *context;
    char name[100];
    int refused_rank; /* The global rank, if the object would write nothing on it; else 0. */

    /* Kept between calls, so that the object's thread-local data lasts. */
    PyThreadState *thread_state;

    held_row rows[BATCH_ROWS];
    size_t row_count, next_row;
    tally_point *points;
    size_t point_count, point_capacity;

    int tries;      /* Failures in a row. */
    bool is_faulty; /* A call has been left out, so the next faults are not tried again. */
    long long missed_rows;
} object_sink;

/* False if the interpreter is shutting down, when a thread that was left behind must keep out. */
static bool enter(object_sink *sink, tally_error *error) {
    if (!Py_IsInitialized()) {
        tally_sink_give_up(sink->context);
        *error = (tally_error){TALLY_CLOSED, "Python is shutting down"};
        return false;
    }
    if (sink->thread_state)
        PyEval_RestoreThread(sink->thread_state);
    else
        PyGILState_Ensure();
    return true;
}

static tally_status leave(object_sink *sink, tally_status status) {
    sink->thread_state = PyEval_SaveThread();
    return status;
}

/* Whether the exception blames the call, rather than a disk or a server that may come back. */
static bool is_fault_of_call(void) {
    PyObject *const kinds[] = {
        PyExc_TypeError,       PyExc_ValueError,     PyExc_LookupError,
        PyExc_AttributeError,  PyExc_AssertionError, PyExc_NameError,
        PyExc_ArithmeticError, PyExc_ImportError,    PyExc_NotImplementedError};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(kinds); index++)
        if (PyErr_ExceptionMatches(kinds[index]))
            return !PyErr_ExceptionMatches(PyExc_OSError);
    return false;
}

static tally_status describe_exception(const char *method, tally_error *error) {
    PyObject *exception = ext_take_exception();
    char reason[sizeof error->message];
    ext_message_of(exception, reason, sizeof reason);
    tally_set_error(error, TALLY_IO, 0, "%s raised %s%s%.800s", method, Py_TYPE(exception)->tp_name,
                    *reason ? ": " : "", reason);
    Py_DECREF(exception);
    return TALLY_IO;
}

/* Takes over the `result` of a call. One that keeps failing through its own fault, or is not
 * `essential`, is left out in the end, so that it cannot hold back the rows after it. */
static tally_status settle(object_sink *sink, PyObject *result, const char *method, bool essential,
                           tally_error *error) {
    if (!result) {
        bool dispensable = !essential || is_fault_of_call();
        tally_status status = describe_exception(method, error);
        if (!dispensable || (++sink->tries < TRIES && !sink->is_faulty))
            return status;
        sink->is_faulty = true;
    }
    Py_XDECREF(result);
    sink->tries = 0;
    return TALLY_OK;
}

/* Borrowed. */
static PyObject *name_of(object_sink *sink, const tally_point *point) {
    while (PyList_GET_SIZE(sink->names) <= (Py_ssize_t)point->series)
        if (PyList_Append(sink->names, Py_None) < 0)
            return NULL;
    if (PyList_GET_ITEM(sink->names, point->series) == Py_None) {
        PyObject *name = PyUnicode_FromString(point->name);
        if (!name || PyList_SetItem(sink->names, point->series, name) < 0)
            return NULL;
    }
    return PyList_GET_ITEM(sink->names, point->series);
}

static PyObject *metrics_of(object_sink *sink, const held_row *row) {
    PyObject *metrics = PyDict_New();
    for (size_t index = 0; metrics && index < row->count; index++) {
        const tally_point *point = &sink->points[row->first_point + index];
        PyObject *name = name_of(sink, point);
        PyObject *number = name ? ext_number(point->value) : NULL;
        if (!number || PyDict_SetItem(metrics, name, number) < 0)
            Py_CLEAR(metrics);
        Py_XDECREF(number);
    }
    if (metrics &&
        ext_put_entry(metrics, PyUnicode_FromString("epoch"), PyLong_FromLongLong(row->epoch)) < 0)
        Py_CLEAR(metrics);
    return metrics;
}

/* With the GIL. After a failure it continues with the row that failed. */
static tally_status hand_over_rows(object_sink *sink, tally_error *error) {
    for (; sink->next_row < sink->row_count; sink->next_row++) {
        if (tally_sink_is_abandoned(sink->context))
            return TALLY_CLOSED;
        const held_row *row = &sink->rows[sink->next_row];
        PyObject *metrics = metrics_of(sink, row);
        PyObject *result = metrics ? PyObject_CallMethod(sink->object, "log_metrics", "NL", metrics,
                                                         (long long)row->step)
                                   : NULL;
        bool missed = !result;
        tally_status status = settle(sink, result, "log_metrics", true, error);
        if (status != TALLY_OK)
            return status;
        sink->missed_rows += missed;
        tally_sink_report_progress(sink->context);
    }
    sink->row_count = sink->next_row = sink->point_count = 0;
    return TALLY_OK;
}

static tally_status open_sink(void *self, tally_sink_context *context, tally_error *error) {
    object_sink *sink = self;
    sink->context = context;
    if (!sink->refused_rank)
        return TALLY_OK;
    return tally_fail(
        error, TALLY_INVALID,
        "cannot use %s as a sink: Lightning's loggers write only on global rank 0, and "
        "this run's writer is global rank %d; use writer_rank=0, or a sink by name",
        sink->name, sink->refused_rank);
}

static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    object_sink *sink = self;
    if (!enter(sink, error))
        return error->status;
    tally_status status = hand_over_rows(sink, error);
    if (status == TALLY_OK && PyObject_HasAttrString(sink->object, "log_hyperparams")) {
        PyObject *config = ext_history_config(settings, count);
        PyObject *result =
            config ? PyObject_CallMethod(sink->object, "log_hyperparams", "(N)", config) : NULL;
        status = settle(sink, result, "log_hyperparams", false, error);
    }
    return leave(sink, status);
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    object_sink *sink = self;
    if (sink->row_count == BATCH_ROWS || sink->point_count >= BATCH_POINTS) {
        if (!enter(sink, error) || leave(sink, hand_over_rows(sink, error)) != TALLY_OK)
            return error->status;
    }
    size_t needed = sink->point_count + row->count;
    if (!TALLY_RESERVE(sink->points, sink->point_capacity, needed))
        return tally_fail_memory(error);
    if (row->count)
        memcpy(sink->points + sink->point_count, row->points, row->count * sizeof *row->points);
    sink->rows[sink->row_count++] =
        (held_row){row->step, row->epoch, sink->point_count, row->count};
    sink->point_count = needed;
    return TALLY_OK;
}

static tally_status save(void *self, const char **note, tally_error *error) {
    (void)note;
    object_sink *sink = self;
    if (!enter(sink, error))
        return error->status;
    tally_status status = hand_over_rows(sink, error);
    if (status == TALLY_OK && PyObject_HasAttrString(sink->object, "save"))
        status = settle(sink, PyObject_CallMethod(sink->object, "save", NULL), "save", true, error);
    return leave(sink, status);
}

static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    static const char *const words_of_lightning[] = {
        [TALLY_FINISHED] = "success", [TALLY_FAILED] = "failed", [TALLY_EXITED] = "finished"};
    object_sink *sink = self;
    if (!enter(sink, error))
        return error->status;
    tally_status status = TALLY_OK;
    if (PyObject_HasAttrString(sink->object, "finalize"))
        status = settle(
            sink, PyObject_CallMethod(sink->object, "finalize", "s", words_of_lightning[outcome]),
            "finalize", false, error);
    return leave(sink, status);
}

static void release(void *self) {
    object_sink *sink = self;
    if (sink->missed_rows) {
        char message[200];
        snprintf(message, sizeof message, "the sink \"%s\" refused %lld of the run's rows",
                 sink->name, sink->missed_rows);
        tally_sink_warn(sink->context, message);
    }
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_UNLOCKED;
        if (sink->thread_state)
            PyEval_RestoreThread(sink->thread_state);
        else
            state = PyGILState_Ensure();
        Py_DECREF(sink->object);
        Py_DECREF(sink->names);
        PyGILState_Release(state);
    }
    free(sink->points);
    free(sink);
}

/* By the names of its bases, so as not to import Lightning. */
static bool is_lightning_logger(PyObject *object) {
    PyObject *bases = Py_TYPE(object)->tp_mro;
    bool found = false;
    for (Py_ssize_t index = 0; !found && index < PyTuple_GET_SIZE(bases); index++) {
        PyObject *module = PyObject_GetAttrString(PyTuple_GET_ITEM(bases, index), "__module__");
        const char *name = module ? PyUnicode_AsUTF8(module) : NULL;
        found = name && (!strcmp(name, "lightning_fabric.loggers.logger") ||
                         !strcmp(name, "lightning.fabric.loggers.logger"));
        Py_XDECREF(module);
        ext_forgive();
    }
    return found;
}

int ext_object_sink(PyObject *object, int global_rank, tally_sink *sink) {
    PyObject *names = PyList_New(0);
    object_sink *self = names ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        Py_XDECREF(names);
        PyErr_NoMemory();
        return -1;
    }
    Py_INCREF(object);
    self->object = object;
    self->names = names;
    self->refused_rank = is_lightning_logger(object) ? global_rank : 0;
    const char *name = Py_TYPE(object)->tp_name;
    snprintf(self->name, sizeof self->name, "%s", *name ? name : "object");
    *sink = (tally_sink){.size = sizeof *sink,
                         .name = self->name,
                         .self = self,
                         .open = open_sink,
                         .write_config = write_config,
                         .write_row = write_row,
                         .save = save,
                         .finish = finish,
                         .release = release};
    return 0;
}
