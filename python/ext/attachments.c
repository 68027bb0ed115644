#include "attachments.h"

/* A list of what `make` gives for each index. */
static PyObject *list_of(size_t count, PyObject *(*make)(const void *, size_t), const void *from) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(from, i);
        if (item)
            PyList_SET_ITEM(list, (Py_ssize_t)i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *edge_at(const void *edges, size_t index) {
    return PyFloat_FromDouble(((const double *)edges)[index]);
}

static PyObject *count_at(const void *counts, size_t index) {
    return PyLong_FromLongLong(((const int64_t *)counts)[index]);
}

static PyObject *column_at(const void *columns, size_t index) {
    return PyUnicode_FromString(((const char *const *)columns)[index]);
}

/* None if it has no bytes. */
static PyObject *str_of(tally_string text) {
    return Py_BuildValue("z#", text.bytes, (Py_ssize_t)text.length);
}

static PyObject *cell_at(const void *cells, size_t index) {
    static ext_function loads = {"json", "loads", NULL};
    const tally_media_cell *cell = (const tally_media_cell *)cells + index;
    if (cell->kind == TALLY_SETTING_BOOL)
        return PyBool_FromLong(cell->number.as_int != 0);
    if (cell->kind == TALLY_SETTING_NUMBER)
        return cell->number.kind == TALLY_INT ? PyLong_FromLongLong(cell->number.as_int)
                                              : PyFloat_FromDouble(cell->number.as_float);
    PyObject *text = str_of(cell->text);
    if (!text || cell->kind != TALLY_SETTING_JSON)
        return text;
    PyObject *value = ext_call(&loads, &text, 1);
    if (!value && !ext_is_interrupted() && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear(); /* A C program may give any text as JSON. */
        return text;
    }
    Py_DECREF(text);
    return value;
}

static PyObject *row_at(const void *from, size_t index) {
    const tally_media_table *table = from;
    return list_of(table->column_count, cell_at, table->cells + index * table->column_count);
}

static PyObject *histogram_fields(const tally_histogram *histogram) {
    PyObject *edges = list_of(histogram->bucket_count + 1, edge_at, histogram->edges);
    PyObject *counts = edges ? list_of(histogram->bucket_count, count_at, histogram->counts) : NULL;
    return Py_BuildValue("{sNsNsLsdsdsdsL}", "edges", edges, "counts", counts, "count",
                         (long long)histogram->count, "min", histogram->min, "max", histogram->max,
                         "sum", histogram->sum, "nonfinite", (long long)histogram->nonfinite);
}

static PyObject *media_fields(const tally_attachment *attachment) {
    PyObject *rank =
        attachment->rank == TALLY_NO_RANK ? ext_none_unless(0) : PyLong_FromLong(attachment->rank);
    if (attachment->kind == TALLY_ATTACHMENT_TEXT)
        return Py_BuildValue("{sNsN}", "rank", rank, "text", str_of(*attachment->text));
    if (attachment->kind == TALLY_ATTACHMENT_IMAGE) {
        const tally_image *image = attachment->image;
        return Py_BuildValue("{sNsy#sssN}", "rank", rank, "data", image->data,
                             (Py_ssize_t)image->length, "type", image->type, "caption",
                             str_of(image->caption));
    }
    const tally_media_table *table = attachment->table;
    PyObject *columns = list_of(table->column_count, column_at, (const void *)table->columns);
    return Py_BuildValue("{sNsNsN}", "rank", rank, "columns", columns, "rows",
                         columns ? list_of(table->row_count, row_at, table) : NULL);
}

PyObject *ext_attachment_dict(const tally_row *row, const tally_attachment *attachment) {
    PyObject *fields = attachment->kind == TALLY_ATTACHMENT_HISTOGRAM
                           ? histogram_fields(attachment->histogram)
                           : media_fields(attachment);
    PyObject *dict = fields ? Py_BuildValue("{sLsLsd}", "step", (long long)row->step, "epoch",
                                            (long long)row->epoch, "wall_time", row->wall_time)
                            : NULL;
    if (dict && PyDict_Update(dict, fields) < 0)
        Py_CLEAR(dict);
    Py_XDECREF(fields);
    return dict;
}
