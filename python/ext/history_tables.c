/* A history for pandas, and for whatever reads an Arrow stream. */
#include "base/arrow_abi.h"
#include "history.h"
#include "history/history.h"

/* ---- pandas ---- */

/* The frame's columns lie in one numpy array, which is large enough for huge pages long before a
 * column alone would be. */
typedef struct frame_cells {
    PyObject *array;
    tally_held_value *cells;
    size_t lines;
    size_t used;
    PyObject *columns; /* A dict of views of it. */
} frame_cells;

enum { FIELD_COUNT = 3 };

static int make_cells(frame_cells *frame, size_t column_count) {
    PyObject *empty = ext_import("numpy", "empty");
    frame->array =
        empty ? PyObject_CallFunction(empty, "n", (Py_ssize_t)(column_count * frame->lines)) : NULL;
    Py_XDECREF(empty);
    Py_buffer view;
    if (!frame->array || PyObject_GetBuffer(frame->array, &view, PyBUF_CONTIG) < 0)
        return -1;
    frame->cells = view.buf;
    PyBuffer_Release(&view);
    return 0;
}

/* Makes a column of the next cells. Takes over `name`, which may be NULL. */
static int put_column(frame_cells *frame, PyObject *name, const char *method, const char *dtype) {
    Py_ssize_t start = (Py_ssize_t)frame->used;
    frame->used += frame->lines;
    PyObject *cells =
        name ? PySequence_GetSlice(frame->array, start, (Py_ssize_t)frame->used) : NULL;
    PyObject *typed = cells ? PyObject_CallMethod(cells, method, "s", dtype) : NULL;
    Py_XDECREF(cells);
    return ext_put_entry(frame->columns, name, typed);
}

static int add_fields(frame_cells *frame, const tally_history *held) {
    static const char *const names[FIELD_COUNT] = {"step", "epoch", "wall_time"};
    static const char *const dtypes[FIELD_COUNT] = {"int64", "int64", "float64"};
    tally_history_fill_lines(held, &frame->cells[0].as_int, &frame->cells[frame->lines].as_int,
                             &frame->cells[2 * frame->lines].as_float);
    int status = 0;
    for (int i = 0; status == 0 && i < FIELD_COUNT; i++)
        status = put_column(frame, PyUnicode_FromString(names[i]), "view", dtypes[i]);
    return status;
}

/* A series of that name moves aside. */
static int add_superseded(frame_cells *frame, const tally_history *held) {
    PyObject *series = PyDict_GetItemString(frame->columns, "superseded");
    if (series && PyDict_SetItemString(frame->columns, "logged/superseded", series) < 0)
        return -1;
    for (size_t row = 0; row < held->row_count; row++)
        frame->cells[frame->used + held->lines[row]].as_float = held->superseded[row];
    return put_column(frame, PyUnicode_FromString("superseded"), "astype", "bool");
}

static int add_columns(frame_cells *frame, const ext_history *history) {
    const tally_history *held = history->held;
    size_t count = FIELD_COUNT + (size_t)PyDict_Size(history->numbers) + (held->superseded != NULL);
    int status = make_cells(frame, count) < 0 ? -1 : add_fields(frame, held);
    PyObject *name, *number;
    for (Py_ssize_t at = 0; status == 0 && PyDict_Next(history->numbers, &at, &name, &number);) {
        tally_kind kind = tally_history_fill_column(held, (uint32_t)PyLong_AsLong(number),
                                                    frame->cells + frame->used);
        Py_INCREF(name);
        status = put_column(frame, name, "view", kind == TALLY_INT ? "int64" : "float64");
    }
    return status == 0 && held->superseded ? add_superseded(frame, held) : status;
}

PyObject *ext_history_to_pandas(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const ext_history *history = (ext_history *)self;
    PyObject *frame_type = ext_import("pandas", "DataFrame");
    frame_cells cells = {.lines = tally_history_line_count(history->held),
                         .columns = frame_type ? PyDict_New() : NULL};
    PyObject *frame = NULL;
    /* The last argument is copy=False: the array was made for this frame. */
    if (cells.columns && add_columns(&cells, history) == 0)
        frame = PyObject_CallFunctionObjArgs(frame_type, cells.columns, Py_None, Py_None, Py_None,
                                             Py_False, NULL);
    Py_XDECREF(frame_type);
    Py_XDECREF(cells.array);
    Py_XDECREF(cells.columns);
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
