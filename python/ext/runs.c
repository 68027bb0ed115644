/* steptally.read_all, and the Runs that it returns. */
#include "history.h"

#include "base/run_state.h"
#include "scalar.h"
#include "view/runs/results.h"
#include "view/runs/search.h"

typedef struct runs {
    PyObject_HEAD
    PyObject *paths; /* A dict of each run's path by its name. */
} runs;

static PyObject *paths_of(PyObject *self) { return ((runs *)self)->paths; }

/* ---- The table ---- */

/* Dicts of lists, with a cell for each run. Those of results go by the series' names. */
typedef struct table {
    Py_ssize_t run_count, run; /* The one being filled in. */
    PyObject *fields, *settings, *results[TALLY_RESULT_KINDS];
} table;

/* Takes over `key` and `value`, which may be NULL. */
static int put_cell(const table *self, PyObject *columns, PyObject *key, PyObject *value) {
    PyObject *cells = key && value ? PyDict_GetItemWithError(columns, key) : NULL;
    if (!cells && !PyErr_Occurred() && (cells = PyList_New(self->run_count))) {
        for (Py_ssize_t run = 0; run < self->run_count; run++) {
            Py_INCREF(Py_None);
            PyList_SET_ITEM(cells, run, Py_None);
        }
        Py_INCREF(key);
        cells = ext_put_entry(columns, key, cells) == 0 ? cells : NULL;
    }
    Py_XDECREF(key);
    if (cells)
        return PyList_SetItem(cells, self->run, value);
    Py_XDECREF(value);
    return -1;
}

static int put_field(const table *self, const char *name, PyObject *value) {
    return value ? put_cell(self, self->fields, PyUnicode_FromString(name), value) : -1;
}

static int put_run(const table *self, tally_reader *reader, const tally_run_results *results) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    int status = put_field(self, "status", Py_BuildValue("z", tally_run_state_name(info.state)));
    if (status == 0 && results->has_rows)
        status = put_field(self, "step", PyLong_FromLongLong(results->step));
    for (size_t i = 0; status == 0 && i < info.config_count; i++) {
        PyObject *value = ext_history_setting(&info.config[i]);
        status =
            put_cell(self, self->settings,
                     value ? PyUnicode_FromFormat("config/%s", info.config[i].key) : NULL, value);
    }
    for (size_t i = 0; i < results->names.count; i++)
        for (tally_result_kind kind = 0; status == 0 && kind < TALLY_RESULT_KINDS; kind++)
            status = put_cell(self, self->results[kind], ext_history_text(results->names.texts[i]),
                              ext_number(tally_result(&results->summaries[i], kind)->value));
    for (size_t i = 0; status == 0 && i < info.note_count; i++)
        if (strcmp(info.notes[i].kind, "info") != 0)
            status = PyErr_WarnFormat(ext_Warning, 1, "%s", info.notes[i].message);
    return status;
}

static int add_run(const table *self, PyObject *path) {
    PyObject *bytes = PyUnicode_EncodeFSDefault(path);
    if (!bytes)
        return -1;
    TALLY_SCOPED(tally_results_free) tally_run_results results = {0};
    tally_reader *reader = NULL;
    tally_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tally_status read = tally_reader_open(PyBytes_AS_STRING(bytes), &reader, &error);
    if (read == TALLY_OK) {
        tally_reader_on_progress(reader, ext_check_signals, (void *)&thread);
        read = tally_results_read(reader, (tally_choice){0}, true, &results, &error);
    }
    PyEval_RestoreThread(thread);
    Py_DECREF(bytes);
    int status = -1;
    if (read == TALLY_OK)
        status = put_run(self, reader, &results);
    else if (read == TALLY_INTERRUPTED || read == TALLY_NO_MEMORY)
        ext_raise(&error);
    else if (PyErr_WarnFormat(ext_Warning, 1, "%s", error.message) == 0)
        status = put_field(self, "status", PyUnicode_FromString("unreadable"));
    tally_reader_free(reader);
    return status < 0 ? -1 : PyErr_CheckSignals();
}

/* A series keeps its name where a best value would have it. It gives way to any other column. */
static int add_result(const table *self, PyObject *columns, PyObject *name,
                      tally_result_kind kind) {
    PyObject *title = PyUnicode_FromFormat("%s%U", tally_result_prefix(kind), name);
    PyObject *lasts = self->results[TALLY_RESULT_LAST];
    if (title && kind != TALLY_RESULT_LAST && PyDict_GetItem(lasts, title)) {
        Py_DECREF(title);
        return 0;
    }
    for (bool moved = false;
         title && (PyDict_GetItem(columns, title) || (moved && PyDict_GetItem(lasts, title)));
         moved = true)
        Py_SETREF(title, PyUnicode_FromFormat("logged/%U", title));
    PyObject *cells = PyDict_GetItem(self->results[kind], name);
    Py_XINCREF(cells);
    return ext_put_entry(columns, title, cells);
}

static int fill_table(table *self, PyObject *paths) {
    PyObject *name, *item;
    for (Py_ssize_t at = 0; PyDict_Next(paths, &at, NULL, &item); self->run++)
        if (add_run(self, item) < 0)
            return -1;
    if (PyDict_Update(self->fields, self->settings) < 0)
        return -1;
    for (Py_ssize_t at = 0; PyDict_Next(self->results[TALLY_RESULT_LAST], &at, &name, NULL);)
        for (tally_result_kind kind = 0; kind < TALLY_RESULT_KINDS; kind++)
            if (add_result(self, self->fields, name, kind) < 0)
                return -1;
    return 0;
}

static PyObject *runs_to_pandas(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *frame_type = ext_import("pandas", "DataFrame");
    PyObject *none = frame_type ? Py_BuildValue("[O]", Py_None) : NULL;
    table cells = {.run_count = PyDict_Size(paths_of(self))};
    PyObject *dicts = none ? Py_BuildValue("{sNsNsN}{}{}{}{}", "run", PyDict_Keys(paths_of(self)),
                                           "status", PySequence_Repeat(none, cells.run_count),
                                           "step", PySequence_Repeat(none, cells.run_count))
                           : NULL;
    PyObject *frame = NULL;
    if (dicts &&
        PyArg_ParseTuple(dicts, "OOOOO", &cells.fields, &cells.settings, &cells.results[0],
                         &cells.results[1], &cells.results[2]) &&
        fill_table(&cells, paths_of(self)) == 0)
        frame = PyObject_CallOneArg(frame_type, cells.fields);
    Py_XDECREF(dicts);
    Py_XDECREF(none);
    Py_XDECREF(frame_type);
    return frame;
}

/* ---- The histories ---- */

/* Of an iterator over paths. None at the end. */
static PyObject *next_history(PyObject *paths, PyObject *Py_UNUSED(unused)) {
    for (PyObject *path; (path = PyIter_Next(paths));) {
        PyObject *history = ext_history_read(path, false);
        Py_DECREF(path);
        if (history || ext_is_interrupted() ||
            !(PyErr_ExceptionMatches(ext_Error) || PyErr_ExceptionMatches(PyExc_OSError)))
            return history;
        PyObject *failure = ext_take_exception();
        int status = PyErr_WarnFormat(ext_Warning, 1, "%S", failure);
        Py_DECREF(failure);
        if (status < 0)
            return NULL;
    }
    return ext_none_unless(PyErr_Occurred() ? -1 : 0);
}

static PyObject *runs_iter(PyObject *self) {
    static PyMethodDef next = {"next_history", next_history, METH_NOARGS, NULL};
    PyObject *list = PyDict_Values(paths_of(self));
    PyObject *paths = list ? PyObject_GetIter(list) : NULL;
    PyObject *function = paths ? PyCFunction_New(&next, paths) : NULL;
    PyObject *histories = function ? PyCallIter_New(function, Py_None) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(paths);
    Py_XDECREF(list);
    return histories;
}

static PyObject *runs_subscript(PyObject *self, PyObject *name) {
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "a run is chosen by its name, not by %R", name);
    PyObject *path = PyDict_GetItem(paths_of(self), name);
    return path ? ext_history_read(path, false)
                : PyErr_Format(PyExc_KeyError, "there is no run %R; .names lists them", name);
}

/* ---- Runs ---- */

static void runs_dealloc(PyObject *self) {
    Py_XDECREF(paths_of(self));
    Py_TYPE(self)->tp_free(self);
}

static Py_ssize_t runs_length(PyObject *self) { return PyDict_Size(paths_of(self)); }
static int runs_contains(PyObject *self, PyObject *name) {
    return PyDict_Contains(paths_of(self), name);
}
static PyObject *runs_names(PyObject *self, void *Py_UNUSED(closure)) {
    return PyDict_Keys(paths_of(self));
}

static PyObject *runs_repr(PyObject *self) {
    Py_ssize_t count = runs_length(self);
    return PyUnicode_FromFormat("<Runs: %zd run%s>", count, count == 1 ? "" : "s");
}

static PyMethodDef runs_methods[] = {
    {"to_pandas", runs_to_pandas, METH_NOARGS,
     "to_pandas($self, /)\n--\n\n"
     "A DataFrame with a line a run: run, status, step, config/<key>, and for each series\n"
     "<name> (its last value), min:<name> and max:<name>."},
    {0},
};

static PyGetSetDef runs_properties[] = {
    {"names", runs_names, NULL, "The runs' paths from the root, in order.", NULL},
    {0},
};

static PyTypeObject runs_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "steptally.Runs",
    .tp_doc = "The runs that steptally.read_all found. Iterating, and runs[name], read a History.",
    .tp_basicsize = sizeof(runs),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = runs_dealloc,
    .tp_repr = runs_repr,
    .tp_iter = runs_iter,
    .tp_methods = runs_methods,
    .tp_getset = runs_properties,
    .tp_as_sequence = &(PySequenceMethods){.sq_contains = runs_contains},
    .tp_as_mapping = &(PyMappingMethods){.mp_length = runs_length, .mp_subscript = runs_subscript},
};

static bool on_folder(void *context, const char *folder, int failure) {
    PyThreadState **thread = context;
    PyEval_RestoreThread(*thread);
    bool proceed = PyErr_CheckSignals() == 0 &&
                   (!failure || PyErr_WarnFormat(ext_Warning, 1, "cannot look in %s: %s", folder,
                                                 strerror(failure)) == 0);
    *thread = PyEval_SaveThread();
    return proceed;
}

static int find_runs(PyObject *paths, const char *root) {
    TALLY_SCOPED(tally_names_free) tally_names found = {0};
    tally_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tally_status searched = tally_find_runs(root, &found, on_folder, (void *)&thread, &error);
    PyEval_RestoreThread(thread);
    if (searched != TALLY_OK)
        return ext_raise(&error) ? 0 : -1;
    tally_order_names(&found);
    int status = 0;
    for (size_t i = 0; status == 0 && i < found.count; i++) {
        const char *path = found.texts[i], *name = path + (strcmp(root, ".") ? strlen(root) : 0);
        name += strspn(name, "/");
        PyObject *key = PyUnicode_DecodeFSDefault(*name ? name : ".");
        status = ext_put_entry(paths, key, key ? PyUnicode_DecodeFSDefault(path) : NULL);
    }
    return status;
}

static PyObject *read_all(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"root", NULL};
    PyObject *root;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&:read_all", names,
                                     PyUnicode_FSConverter, &root))
        return NULL;
    runs *self = (runs *)PyType_GenericAlloc(&runs_type, 0);
    if (self &&
        (!(self->paths = PyDict_New()) || find_runs(self->paths, PyBytes_AS_STRING(root)) < 0))
        Py_CLEAR(self);
    Py_DECREF(root);
    return (PyObject *)self;
}

int ext_add_runs(PyObject *module) {
    static PyMethodDef functions[] = {
        {"read_all", (PyCFunction)(void (*)(void))read_all, METH_VARARGS | METH_KEYWORDS,
         "read_all(root)\n--\n\n"
         "Finds the runs under a folder, as `steptally ls` does.\n\n"
         "They are read when they are asked for. One that cannot be read is a warning."},
        {0}};
    return PyModule_AddType(module, &runs_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
