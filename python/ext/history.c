/* steptally.read, and the History that it returns. */
#include "history.h"

#include <structmember.h>

#include "base/run_state.h"
#include "history/packing.h"
#include "history/reader.h"

enum { NAMES_SHOWN = 8 };

/* ---- History ---- */

static int history_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(((ext_history *)object)->config);
    Py_VISIT(((ext_history *)object)->events);
    Py_VISIT(((ext_history *)object)->parent);
    Py_VISIT(((ext_history *)object)->attached[EXT_HISTOGRAMS]);
    Py_VISIT(((ext_history *)object)->attached[EXT_MEDIA]);
    return 0;
}

static void history_dealloc(PyObject *object) {
    ext_history *self = (ext_history *)object;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->numbers);
    Py_XDECREF(self->path);
    Py_XDECREF(self->format);
    Py_XDECREF(self->run_id);
    Py_XDECREF(self->status);
    Py_XDECREF(self->config);
    Py_XDECREF(self->events);
    Py_XDECREF(self->parent);
    Py_XDECREF(self->attached[EXT_HISTOGRAMS]);
    Py_XDECREF(self->attached[EXT_MEDIA]);
    tally_reader_free(self->reader);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *numbers_of(PyObject *self) { return ((ext_history *)self)->numbers; }
static Py_ssize_t history_length(PyObject *self) { return PyDict_Size(numbers_of(self)); }
static PyObject *history_iter(PyObject *self) { return PyObject_GetIter(numbers_of(self)); }

static int history_contains(PyObject *self, PyObject *name) {
    return PyDict_Contains(numbers_of(self), name);
}

static PyObject *history_names(PyObject *self, void *Py_UNUSED(closure)) {
    return PyDict_Keys(numbers_of(self));
}

/* Such as "['loss', 'lr'] and 3 more". */
static PyObject *first_names(PyObject *self) {
    PyObject *names = history_names(self, NULL);
    PyObject *shown = names ? PyList_GetSlice(names, 0, NAMES_SHOWN) : NULL;
    Py_ssize_t rest = history_length(self) - NAMES_SHOWN;
    PyObject *text =
        shown ? PyUnicode_FromFormat(rest > 0 ? "%R and %zd more" : "%R", shown, rest) : NULL;
    Py_XDECREF(names);
    Py_XDECREF(shown);
    return text;
}

static PyObject *advice_for(PyObject *self, PyObject *name) {
    static const char *const fields[] = {"step", "epoch", "wall_time"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(fields); i++)
        if (PyUnicode_CompareWithASCIIString(name, fields[i]) == 0)
            return PyUnicode_FromFormat("every series has it, as .%ss", fields[i]);
    for (ext_attached which = EXT_HISTOGRAMS; which <= EXT_MEDIA; which++)
        if (ext_history_has_attached((ext_history *)self, which, name))
            return PyUnicode_FromFormat("it is in .%s",
                                        which == EXT_MEDIA ? "media" : "histograms");
    PyObject *find = ext_import("difflib", "get_close_matches");
    PyObject *close =
        find ? PyObject_CallFunction(find, "OOid", name, numbers_of(self), 1, 0.5) : NULL;
    Py_XDECREF(find);
    if (!close)
        return NULL;
    bool found = PyList_Size(close) > 0;
    PyObject *subject = found ? PySequence_GetItem(close, 0) : first_names(self);
    PyObject *advice =
        subject ? PyUnicode_FromFormat(found ? "did you mean %R?" : "it has %U", subject) : NULL;
    Py_XDECREF(subject);
    Py_DECREF(close);
    return advice;
}

static PyObject *history_subscript(PyObject *self, PyObject *name) {
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "a series is chosen by its name, not by %R", name);
    PyObject *number = PyDict_GetItemWithError(numbers_of(self), name);
    if (number)
        return ext_series_new((ext_history *)self, name, (uint32_t)PyLong_AsLong(number));
    PyObject *advice = PyErr_Occurred() ? NULL : advice_for(self, name);
    if (advice)
        PyErr_Format(PyExc_KeyError, "the run has no series %R; %U", name, advice);
    Py_XDECREF(advice);
    return NULL;
}

static PyObject *history_repr(PyObject *object) {
    ext_history *self = (ext_history *)object;
    size_t points = 0;
    PyObject *number;
    for (Py_ssize_t at = 0; PyDict_Next(self->numbers, &at, NULL, &number);)
        points += tally_history_count(self->held, (uint32_t)PyLong_AsLong(number));
    PyObject *names = first_names(object);
    if (!names)
        return NULL;
    bool has_status = self->status != Py_None;
    PyObject *text =
        PyUnicode_FromFormat("<History of %R (%U%s%V): %zu point%s in %zd series %U>", self->path,
                             self->format, has_status ? ", " : "", has_status ? self->status : NULL,
                             "", points, points == 1 ? "" : "s", history_length(object), names);
    Py_DECREF(names);
    return text;
}

static PyObject *history_reduce(PyObject *object, PyObject *Py_UNUSED(unused)) {
    ext_history *self = (ext_history *)object;
    if (!ext_history_attached(self, EXT_HISTOGRAMS) || !ext_history_attached(self, EXT_MEDIA))
        return NULL;
    tally_buffer packed = {0};
    tally_history_pack(self->held, &packed);
    PyObject *arguments =
        packed.failed
            ? PyErr_NoMemory()
            : Py_BuildValue("y#OOOOOOOOO", packed.data, (Py_ssize_t)packed.length, self->path,
                            self->format, self->run_id, self->status, self->config, self->events,
                            self->attached[EXT_HISTOGRAMS], self->attached[EXT_MEDIA],
                            self->parent ? self->parent : Py_None);
    tally_buffer_free(&packed);
    return ext_reduced("_unpickle_history", arguments);
}

static PyMemberDef history_members[] = {
    {"config", T_OBJECT_EX, offsetof(ext_history, config), READONLY, "Nested as it was given."},
    {"events", T_OBJECT_EX, offsetof(ext_history, events), READONLY,
     "Dicts of kind, step, wall_time, message and, where they apply, name and rank: the run's "
     "events, then notes about its files."},
    {"format", T_OBJECT_EX, offsetof(ext_history, format), READONLY,
     "'runlog', 'tensorboard', 'wandb', 'dvclive', 'csv', 'jsonl', 'json' or 'mlflow'."},
    {"parent", T_OBJECT, offsetof(ext_history, parent), READONLY,
     "The run_id of the run whose state this one loaded, and the step, as a dict; else None."},
    {"path", T_OBJECT_EX, offsetof(ext_history, path), READONLY, "Where it was read."},
    {"run_id", T_OBJECT_EX, offsetof(ext_history, run_id), READONLY,
     "None if the format has none."},
    {"status", T_OBJECT_EX, offsetof(ext_history, status), READONLY,
     "'running', 'finished', 'failed', 'exited' or 'killed'; None if the format does not say."},
    {0},
};

static PyObject *history_attached(PyObject *self, void *which) {
    PyObject *by_name = ext_history_attached((ext_history *)self, *(ext_attached *)which);
    Py_XINCREF(by_name);
    return by_name;
}

static PyGetSetDef history_properties[] = {
    {"histograms", history_attached, NULL,
     "For each name, dicts of step, epoch, wall_time, edges, counts, count, min, max, sum and "
     "nonfinite.",
     &(ext_attached){EXT_HISTOGRAMS}},
    {"media", history_attached, NULL,
     "For each name, dicts of step, epoch, wall_time and rank, with text; or columns and rows; or "
     "data, type and caption.",
     &(ext_attached){EXT_MEDIA}},
    {"names", history_names, NULL, "The series, in the order that they first appear.", NULL},
    {0},
};

static PyMethodDef history_methods[] = {
    {"__reduce__", history_reduce, METH_NOARGS, NULL},
    {"to_pandas", ext_history_to_pandas, METH_NOARGS,
     "to_pandas($self, /)\n--\n\n"
     "A DataFrame of step, epoch, wall_time and a column a series, with a line a row.\n\n"
     "Neighbouring rows of one step share a line, unless a series repeats."},
    {"__arrow_c_stream__", (PyCFunction)(void (*)(void))ext_history_arrow_stream,
     METH_VARARGS | METH_KEYWORDS,
     "__arrow_c_stream__($self, /, requested_schema=None)\n--\n\n"
     "Every point, as the columns name, step, epoch, wall_time and value."},
    {0},
};

static PyTypeObject history_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "steptally.History",
    .tp_doc = "A run as steptally.read found it. history[name] is a Series.",
    .tp_basicsize = sizeof(ext_history),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = history_dealloc,
    .tp_traverse = history_traverse,
    .tp_repr = history_repr,
    .tp_iter = history_iter,
    .tp_members = history_members,
    .tp_getset = history_properties,
    .tp_methods = history_methods,
    .tp_as_sequence = &(PySequenceMethods){.sq_contains = history_contains},
    .tp_as_mapping =
        &(PyMappingMethods){.mp_length = history_length, .mp_subscript = history_subscript},
};

/* ---- Reading ---- */

static int add_names(ext_history *self) {
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < self->held->series_count; i++)
        if (tally_history_count(self->held, i))
            status = ext_put_entry(self->numbers, ext_history_text(self->held->series[i].name),
                                   PyLong_FromLong(i));
    return status;
}

static PyObject *event_dict(const tally_event *event) {
    PyObject *dict = Py_BuildValue("{sNsLsdsN}", "kind", ext_history_text(event->kind), "step",
                                   (long long)event->step, "wall_time", event->wall_time, "message",
                                   ext_history_text(event->message));
    if (dict && event->name &&
        ext_put_entry(dict, PyUnicode_FromString("name"), ext_history_text(event->name)) < 0)
        Py_CLEAR(dict);
    if (dict && event->rank != TALLY_NO_RANK &&
        ext_put_entry(dict, PyUnicode_FromString("rank"), PyLong_FromLong(event->rank)) < 0)
        Py_CLEAR(dict);
    return dict;
}

static int add_events(ext_history *self, const tally_run_info *info) {
    int status = 0;
    const tally_event *event;
    for (size_t i = 0; status == 0 && (event = tally_history_event(self->held, i)); i++)
        status = ext_append(self->events, event_dict(event));
    for (size_t i = 0; status == 0 && i < info->note_count; i++)
        status = ext_history_note(self, &info->notes[i]);
    return status;
}

static int describe(ext_history *self, tally_reader *reader) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    self->format = PyUnicode_FromString(info.format);
    self->run_id = Py_BuildValue("z", info.run_id);
    self->status = Py_BuildValue("z", tally_run_state_name(info.state));
    self->parent = info.parent_id ? Py_BuildValue("{sssL}", "run_id", info.parent_id, "step",
                                                  (long long)info.parent_step)
                                  : Py_BuildValue("");
    self->events = PyList_New(0);
    if (!self->parent || !self->format || !self->run_id || !self->status || !self->events)
        return -1;
    self->config = ext_history_config(info.config, info.config_count);
    return self->config ? add_events(self, &info) : -1;
}

bool ext_check_signals(void *context, double Py_UNUSED(fraction)) {
    PyThreadState **thread = context;
    PyEval_RestoreThread(*thread);
    bool proceed = PyErr_CheckSignals() == 0;
    *thread = PyEval_SaveThread();
    return proceed;
}

static void free_held(PyObject *owner) { tally_history_free(PyCapsule_GetPointer(owner, NULL)); }

static bool own_held(ext_history *self) {
    if (!(self->owner = PyCapsule_New(self->held, NULL, free_held)))
        tally_history_free(self->held);
    return self->owner && (self->numbers = PyDict_New()) && add_names(self) == 0;
}

static int load(ext_history *self, const char *path, bool with_superseded) {
    tally_error error;
    tally_reader *reader = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tally_status status = tally_reader_open(path, &reader, &error);
    if (status == TALLY_OK) {
        tally_reader_on_progress(reader, ext_check_signals, (void *)&thread);
        tally_reader_list_attachments(reader, TALLY_ALL_ATTACHMENTS);
        if (with_superseded)
            tally_reader_give_superseded(reader);
        status = tally_history_load(reader, &self->held, &error);
        tally_reader_on_progress(reader, NULL, NULL);
    }
    PyEval_RestoreThread(thread);
    if (status != TALLY_OK)
        ext_raise(&error);
    self->reader = reader;
    if (status != TALLY_OK || !own_held(self) || describe(self, reader) < 0)
        return -1;
    return ext_history_fetch_if_small(self);
}

PyObject *ext_history_read(PyObject *path, bool with_superseded) {
    PyObject *bytes = PyUnicode_EncodeFSDefault(path);
    ext_history *self = bytes ? (ext_history *)PyType_GenericAlloc(&history_type, 0) : NULL;
    if (self) {
        Py_INCREF(path);
        self->path = path;
    }
    if (self && load(self, PyBytes_AS_STRING(bytes), with_superseded) < 0)
        Py_CLEAR(self);
    Py_XDECREF(bytes);
    return (PyObject *)self;
}

static PyObject *read_run(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"path", "superseded", NULL};
    PyObject *path;
    int with_superseded = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&|$p:read", names, PyUnicode_FSDecoder,
                                     &path, &with_superseded))
        return NULL;
    PyObject *history = ext_history_read(path, with_superseded);
    Py_DECREF(path);
    return history;
}

static PyObject *unpickle_history(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *packed;
    Py_ssize_t size;
    ext_history given = {0}; /* The first release pickled no attachments and no parent. */
    if (!PyArg_ParseTuple(arguments, "y#UUOOOO|OOO", &packed, &size, &given.path, &given.format,
                          &given.run_id, &given.status, &given.config, &given.events,
                          &given.attached[EXT_HISTOGRAMS], &given.attached[EXT_MEDIA],
                          &given.parent))
        return NULL;
    ext_history *self = (ext_history *)PyType_GenericAlloc(&history_type, 0);
    if (!self)
        return NULL;
    self->path = given.path;
    self->format = given.format;
    self->run_id = given.run_id;
    self->status = given.status;
    self->config = given.config;
    self->events = given.events;
    self->parent = given.parent;
    memcpy((void *)self->attached, (void *)given.attached, sizeof given.attached);
    for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(arguments); i++)
        Py_INCREF(PyTuple_GET_ITEM(arguments, i));
    tally_error error;
    if (tally_history_unpack(tally_cursor_over(packed, (size_t)size), &self->held, &error))
        ext_raise(&error);
    if (!self->held || !own_held(self))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef functions[] = {
    {"_unpickle_history", unpickle_history, METH_VARARGS, NULL},
    {"read", (PyCFunction)(void (*)(void))read_run, METH_VARARGS | METH_KEYWORDS,
     "read(path, *, superseded=False)\n--\n\n"
     "Reads a run, live or finished, into a History.\n\n"
     "`path` is a run log, TensorBoard event files, a CSV or JSONL table, or a run in MLflow's\n"
     "file store, or the folder that holds one. Damage, and whatever is left out, is a warning.\n"
     "With `superseded` it also has the rows that a rollback hid, and marks them."},
    {0},
};

int ext_add_history(PyObject *module) {
    if (ext_add_series(module) < 0 || PyModule_AddType(module, &history_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
