#include "reducer/media.h"

#include "reducer/log.h"
#include "run/media.h"

#define HELPER(name)                                                                               \
    { {"steptally._media", name, NULL}, NULL }

static void release_at(PyObject **object) { Py_XDECREF(*object); }
#define OWNED TALLY_SCOPED(release_at)

static void release_view(Py_buffer *view) {
    if (view->obj)
        PyBuffer_Release(view);
}

/* ---- Giving the core what has been packed ---- */

/* With a NULL name it knows no limit. */
static PyObject *add_packed(ext_scope *scope, PyObject *name, tally_buffer *packed) {
    int admitted = ext_admit(scope->reducer, name);
    if (admitted <= 0)
        return ext_none_unless(admitted);
    tally_media *media = &scope->core->outbox.media;
    /* What the core has will go with an earlier exchange, if the journal holds that one's end. */
    const tally_media *beside =
        scope->journal.fetching ? &(tally_media){.stays = media->stays} : media;
    tally_error error;
    if (name &&
        tally_media_check_room(beside, scope->core->table.world_size, PyUnicode_AsUTF8(name),
                               scope->journal.media_bytes + packed->length, &error))
        return ext_raise(&error);
    if (!ext_is_direct(scope)) {
        if (ext_journal_media(&scope->journal, media, packed) < 0)
            return NULL;
    } else if (tally_media_add(media, tally_cursor_of(packed), &error) != TALLY_OK) {
        return ext_raise(&error);
    }
    return ext_none_unless(ext_finish_logging(scope));
}

static PyObject *hand_over(ext_logging *self, PyObject *name, tally_buffer *packed) {
    return self ? add_packed(self->scope, name, packed)
                : PyBytes_FromStringAndSize((const char *)packed->data, (Py_ssize_t)packed->length);
}

static PyObject *add(ext_logging *self, PyObject *name, tally_attachment_kind kind,
                     const void *content) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer packed = {0};
    tally_attachment attachment = {
        .name = PyUnicode_AsUTF8(name), .kind = kind, .content = content};
    tally_error error;
    if (tally_pack_attachment(&packed, attachment, &error) != TALLY_OK)
        return ext_raise(&error);
    return hand_over(self, name, &packed);
}

static PyObject *refuse(PyObject *name) { return ext_none_unless(ext_refuse(name, "")); }

static bool is_name(PyObject *name) {
    return ext_check_name(name) == 0 && (ext_text(name, "the name") || refuse(name));
}

PyObject *ext_reducer_attach(ext_logging *self, PyObject *packed) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer copy = {0};
    char *bytes;
    Py_ssize_t length;
    if (PyBytes_AsStringAndSize(packed, &bytes, &length) < 0)
        return NULL;
    tally_put_bytes(&copy, bytes, (size_t)length);
    return copy.failed ? PyErr_NoMemory() : add_packed(self->scope, NULL, &copy);
}

/* ---- Text ---- */

/* The UTF-8 of a str, with an escape for half a surrogate pair, which has none. That takes a copy,
 * which replaces the reference in `*object`. */
static int string_of(PyObject **object, tally_string *text) {
    Py_ssize_t length;
    text->bytes = PyUnicode_AsUTF8AndSize(*object, &length);
    if (!text->bytes && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
        PyErr_Clear();
        PyObject *escaped = PyUnicode_AsEncodedString(*object, "utf-8", "backslashreplace");
        if (!escaped)
            return -1;
        Py_SETREF(*object, escaped);
        text->bytes = PyBytes_AS_STRING(escaped);
        length = PyBytes_GET_SIZE(escaped);
    }
    text->length = (size_t)length;
    return text->bytes ? 0 : -1;
}

/* The same for an argument. `*kept` gets the reference that keeps the text alive. */
static int argument_text(PyObject *given, const char *what, PyObject **kept, tally_string *text) {
    if (!PyUnicode_Check(given)) {
        PyErr_Format(PyExc_TypeError, "the %s must be a str, not %.100s", what,
                     Py_TYPE(given)->tp_name);
        return -1;
    }
    Py_INCREF(*kept = given);
    return string_of(kept, text);
}

PyObject *ext_reducer_log_text(ext_logging *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", "text", NULL};
    PyObject *name, *given;
    if (ext_check_no_step("log_text", keywords) < 0 ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "OO:log_text", names, &name, &given) ||
        !is_name(name))
        return NULL;
    OWNED PyObject *kept = NULL;
    tally_string text;
    if (argument_text(given, "text", &kept, &text) < 0)
        return refuse(name);
    return add(self, name, TALLY_ATTACHMENT_TEXT, &text);
}

/* ---- Tables ---- */

/* `*object` is an item of the list that _media.table made. */
static int cell_of(PyObject **object, tally_media_cell *cell) {
    *cell = (tally_media_cell){.kind = TALLY_SETTING_NULL};
    if (PyUnicode_Check(*object)) {
        cell->kind = TALLY_SETTING_TEXT;
        return string_of(object, &cell->text);
    }
    if (PyBytes_Check(*object)) {
        cell->kind = TALLY_SETTING_JSON;
        cell->text = (tally_string){PyBytes_AS_STRING(*object), (size_t)PyBytes_GET_SIZE(*object)};
    } else if (*object != Py_None) {
        cell->kind = PyBool_Check(*object) ? TALLY_SETTING_BOOL : TALLY_SETTING_NUMBER;
        return ext_scalar(*object, &cell->number);
    }
    return 0;
}

static PyObject *add_table(ext_logging *self, PyObject *name, PyObject *columns, size_t row_count,
                           PyObject *cells) {
    size_t width = (size_t)PyList_GET_SIZE(columns), count = (size_t)PyList_GET_SIZE(cells);
    const char **names = PyMem_New(const char *, width);
    tally_media_cell *read = PyMem_New(tally_media_cell, count);
    int status = names && read ? 0 : (PyErr_NoMemory(), -1);
    for (size_t i = 0; status == 0 && i < width; i++)
        status = (names[i] = ext_text(PyList_GET_ITEM(columns, i), "a column's name")) ? 0 : -1;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = cell_of(PySequence_Fast_ITEMS(cells) + i, &read[i]);
    tally_media_table table = {width, names, row_count, read};
    PyObject *result = status == 0 ? add(self, name, TALLY_ATTACHMENT_TABLE, &table) : refuse(name);
    PyMem_Free((void *)names);
    PyMem_Free(read);
    return result;
}

PyObject *ext_reducer_log_table(ext_logging *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", "rows", NULL};
    static ext_untraced table_of = HELPER("table");
    PyObject *name, *rows, *columns, *cells;
    Py_ssize_t row_count;
    if (ext_check_no_step("log_table", keywords) < 0 ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "OO:log_table", names, &name, &rows) ||
        !is_name(name))
        return NULL;
    OWNED PyObject *limit = PyLong_FromLong(TALLY_MAX_TABLE_CELLS);
    OWNED PyObject *table =
        limit ? ext_call_untraced(&table_of, (PyObject *[]){rows, limit}, 2) : NULL;
    if (!table ||
        !PyArg_ParseTuple(table, "O!nO!", &PyList_Type, &columns, &row_count, &PyList_Type, &cells))
        return refuse(name);
    tally_error error;
    if (tally_check_table_size(PyUnicode_AsUTF8(name), (size_t)row_count,
                               (size_t)PyList_GET_SIZE(columns), &error) != TALLY_OK)
        return ext_raise(&error);
    return add_table(self, name, columns, (size_t)row_count, cells);
}

/* ---- Images ---- */

static PyObject *add_array(ext_logging *self, PyObject *name, PyObject *image,
                           tally_string caption) {
    static ext_untraced array_of = HELPER("array_of"), pixels_of = HELPER("pixels");
    const char *text = PyUnicode_AsUTF8(name);
    tally_pixels pixels = {.size = sizeof pixels};
    PyObject *array;
    int channels_first, is_float;
    OWNED PyObject *layout = ext_call_untraced(&array_of, &image, 1);
    if (!layout || !PyArg_ParseTuple(layout, "OnnnIp", &array, &pixels.count, &pixels.height,
                                     &pixels.width, &pixels.channels, &channels_first))
        return refuse(name);
    tally_error error;
    if (tally_check_pixels(text, &pixels, &error) != TALLY_OK)
        return ext_raise(&error);
    OWNED PyObject *converted = ext_call_untraced(&pixels_of, &array, 1);
    TALLY_SCOPED(release_view) Py_buffer view = {0};
    if (!converted || !PyArg_ParseTuple(converted, "y*p", &view, &is_float))
        return refuse(name);
    pixels.data = view.buf;
    pixels.type = is_float ? TALLY_PIXELS_FLOAT32 : TALLY_PIXELS_UINT8;
    pixels.channels_first = channels_first;
    size_t count = pixels.count * pixels.height * pixels.width * pixels.channels;
    if ((size_t)view.len != count * (is_float ? sizeof(float) : 1)) {
        PyErr_SetString(PyExc_ValueError, "the array's values do not match its shape");
        return refuse(name);
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer packed = {0};
    PyThreadState *thread = PyEval_SaveThread();
    tally_status status = tally_pack_pixels(&packed, text, &pixels, caption, &error);
    PyEval_RestoreThread(thread);
    return status == TALLY_OK ? hand_over(self, name, &packed) : ext_raise(&error);
}

PyObject *ext_reducer_log_image(ext_logging *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", "image", "caption", NULL};
    static ext_untraced file_of = HELPER("file_of");
    PyObject *name, *given, *caption = Py_None;
    if (ext_check_no_step("log_image", keywords) < 0 ||
        !PyArg_ParseTupleAndKeywords(args, keywords, "OO|O:log_image", names, &name, &given,
                                     &caption) ||
        !is_name(name))
        return NULL;
    tally_image image = {0};
    OWNED PyObject *kept = NULL;
    if (caption != Py_None && argument_text(caption, "caption", &kept, &image.caption) < 0)
        return refuse(name);
    OWNED PyObject *file = ext_call_untraced(&file_of, &given, 1);
    if (file == Py_None)
        return add_array(self, name, given, image.caption);
    TALLY_SCOPED(release_view) Py_buffer view = {0};
    if (!file || PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return refuse(name);
    image.data = view.buf;
    image.length = (size_t)view.len;
    return add(self, name, TALLY_ATTACHMENT_IMAGE, &image);
}

/* ---- A histogram that has been counted elsewhere ---- */

static int read_buckets(PyObject *edges, PyObject *counts, double *edge_values,
                        int64_t *count_values, tally_histogram *histogram) {
    for (size_t i = 0; i <= histogram->bucket_count; i++) {
        edge_values[i] = PyFloat_AsDouble(PyTuple_GET_ITEM(edges, i));
        if (PyErr_Occurred())
            return -1;
    }
    for (size_t i = 0; i < histogram->bucket_count; i++) {
        count_values[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(counts, i));
        if (__builtin_add_overflow(histogram->count, count_values[i], &histogram->count))
            PyErr_SetString(PyExc_ValueError, "the counts add up to more than an int64");
        if (PyErr_Occurred())
            return -1;
    }
    histogram->edges = edge_values;
    histogram->counts = count_values;
    return 0;
}

PyObject *ext_reducer_log_buckets(ext_logging *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", "edges", "counts", "min", "max", "sum", "nonfinite", NULL};
    PyObject *name, *given_edges, *given_counts;
    tally_histogram histogram = {0};
    long long nonfinite = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOddd|L:_log_buckets", names, &name,
                                     &given_edges, &given_counts, &histogram.min, &histogram.max,
                                     &histogram.sum, &nonfinite) ||
        !is_name(name))
        return NULL;
    OWNED PyObject *edges = PySequence_Tuple(given_edges);
    OWNED PyObject *counts = edges ? PySequence_Tuple(given_counts) : NULL;
    if (counts && PyTuple_GET_SIZE(edges) != PyTuple_GET_SIZE(counts) + 1)
        PyErr_SetString(PyExc_ValueError, "a histogram has one more edge than counts");
    if (!counts || PyErr_Occurred())
        return refuse(name);
    size_t count = histogram.bucket_count = (size_t)PyTuple_GET_SIZE(counts);
    histogram.nonfinite = nonfinite;
    double *values = PyMem_New(double, 2 * count + 1);
    if (!values)
        return PyErr_NoMemory();
    int status = read_buckets(edges, counts, values, (int64_t *)(values + count + 1), &histogram);
    PyObject *result =
        status == 0 ? add(self, name, TALLY_ATTACHMENT_HISTOGRAM, &histogram) : refuse(name);
    PyMem_Free(values);
    return result;
}
