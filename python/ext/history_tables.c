/* A history for pandas, and for whatever reads an Arrow stream. */
#include "base/arrow_abi.h"
#include "history.h"
#include "history/history.h"

/* ---- pandas ---- */

/* A new numpy array of float64, a cell a line, and its memory. */
static PyObject *new_cells(const ext_history *history, PyObject *empty, void **cells) {
    size_t count = tally_history_line_count(history->held);
    PyObject *array = PyObject_CallFunction(empty, "n", (Py_ssize_t)count);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_CONTIG) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    *cells = view.buf;
    PyBuffer_Release(&view);
    return array;
}

/* Takes over `name`, which may be NULL, and `array`. */
static int put_column(PyObject *columns, PyObject *name, PyObject *array, tally_kind kind) {
    const char *dtype = kind == TALLY_INT ? "int64" : "float64";
    PyObject *typed = name ? PyObject_CallMethod(array, "view", "s", dtype) : NULL;
    Py_DECREF(array);
    return ext_put_entry(columns, name, typed);
}

static int add_field(PyObject *columns, const ext_history *history, PyObject *empty, int field) {
    static const char *const names[] = {"step", "epoch", "wall_time"};
    void *cells[3] = {0};
    PyObject *array = new_cells(history, empty, &cells[field]);
    if (!array)
        return -1;
    tally_history_fill_lines(history->held, cells[0], cells[1], cells[2]);
    return put_column(columns, PyUnicode_FromString(names[field]), array,
                      cells[2] ? TALLY_FLOAT : TALLY_INT);
}

/* A series of that name moves aside. */
static int add_superseded(PyObject *columns, const ext_history *history, PyObject *empty) {
    const tally_history *held = history->held;
    PyObject *series = PyDict_GetItemString(columns, "superseded");
    void *cells = NULL;
    PyObject *array = !series || PyDict_SetItemString(columns, "logged/superseded", series) == 0
                          ? new_cells(history, empty, &cells)
                          : NULL;
    if (!array)
        return -1;
    for (size_t row = 0; row < held->row_count; row++)
        ((double *)cells)[held->lines[row]] = held->superseded[row];
    PyObject *flags = PyObject_CallMethod(array, "astype", "s", "bool");
    Py_DECREF(array);
    return ext_put_entry(columns, flags ? PyUnicode_FromString("superseded") : NULL, flags);
}

static int add_columns(PyObject *columns, const ext_history *history, PyObject *empty) {
    int status = 0;
    for (int field = 0; status == 0 && field < 3; field++)
        status = add_field(columns, history, empty, field);
    PyObject *name, *number;
    for (Py_ssize_t at = 0; status == 0 && PyDict_Next(history->numbers, &at, &name, &number);) {
        void *cells = NULL;
        PyObject *array = new_cells(history, empty, &cells);
        if (!array)
            return -1;
        tally_kind kind =
            tally_history_fill_column(history->held, (uint32_t)PyLong_AsLong(number), cells);
        Py_INCREF(name);
        status = put_column(columns, name, array, kind);
    }
    return status == 0 && history->held->superseded ? add_superseded(columns, history, empty)
                                                    : status;
}

PyObject *ext_history_to_pandas(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *frame_type = ext_import("pandas", "DataFrame");
    PyObject *empty = frame_type ? ext_import("numpy", "empty") : NULL;
    PyObject *columns = empty ? PyDict_New() : NULL;
    PyObject *frame = NULL;
    /* The last argument is copy=False: the arrays were made for this frame. */
    if (columns && add_columns(columns, (ext_history *)self, empty) == 0)
        frame = PyObject_CallFunctionObjArgs(frame_type, columns, Py_None, Py_None, Py_None,
                                             Py_False, NULL);
    Py_XDECREF(frame_type);
    Py_XDECREF(empty);
    Py_XDECREF(columns);
    return frame;
}

/* ---- Arrow ---- */

#define CAPSULE_NAME "arrow_array_stream"

static void free_stream(PyObject *capsule) {
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (stream->release)
        stream->release(stream);
    PyMem_RawFree(stream);
}

/* The protocol lets a producer ignore the requested schema, and the consumer casts. */
PyObject *ext_history_arrow_stream(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"requested_schema", NULL};
    PyObject *requested;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", names, &requested))
        return NULL;
    struct ArrowArrayStream *stream = PyMem_RawCalloc(1, sizeof *stream);
    if (!stream)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(stream, CAPSULE_NAME, free_stream);
    if (!capsule) {
        PyMem_RawFree(stream);
        return NULL;
    }
    tally_error error;
    if (tally_history_arrow(((ext_history *)self)->held, stream, &error) == TALLY_OK)
        return capsule;
    Py_DECREF(capsule);
    return ext_raise(&error);
}
