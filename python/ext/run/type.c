/* The Run type: its memory, its attributes, and the table of its methods. */
#include "run/object.h"

static void after_turn(ext_reducer *reducer) {
    ext_run *run = (ext_run *)reducer;
    if (reducer->state == EXT_OPEN && !tally_run_is_open(run->core))
        ext_mark_ended(reducer, EXT_FAILED);
    ext_update_held_views(run);
}

static PyObject *run_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw)) {
    ext_run *run = (ext_run *)type->tp_alloc(type, 0);
    if (!run)
        return NULL;
    bool made = ext_reducer_init(&run->base, 1) == 0 && (run->series_names = PyList_New(0)) &&
                (run->base.graphs = PySet_New(NULL));
    for (size_t view = 0; made && view < EXT_VIEW_COUNT; view++)
        made = (run->views[view] = PyDict_New());
    run->base.shown = run->views[EXT_CALLBACK_METRICS];
    run->base.after_turn = after_turn;
    run->base.abandon = ext_abandon_unattended;
    if (!made)
        Py_CLEAR(run);
    return (PyObject *)run;
}

static int run_traverse(PyObject *object, visitproc visit, void *arg) {
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        Py_VISIT(((ext_run *)object)->views[view]);
    return ext_reducer_traverse(object, visit, arg);
}

static void run_dealloc(PyObject *object) {
    ext_run *run = (ext_run *)object;
    if (PyObject_CallFinalizerFromDealloc(object) < 0)
        return;
    PyObject_GC_UnTrack(object);
    if (run->weak_references)
        PyObject_ClearWeakRefs(object);
    /* A fork may have caught the core halfway through a call, and must not touch a device. */
    if (run->base.state != EXT_FORKED) {
        ext_mark_ended(&run->base, EXT_CLOSED);
        tally_run_free(run->core);
    }
    ext_reducer_release(&run->base);
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        Py_XDECREF(run->views[view]);
    Py_XDECREF(run->series_names);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *run_repr(PyObject *object) {
    static const char *const states[] = {
        [EXT_UNOPENED] = "unopened", [EXT_OPEN] = "open",     [EXT_CLOSING] = "closing",
        [EXT_CLOSED] = "closed",     [EXT_FAILED] = "failed", [EXT_FORKED] = "forked"};
    ext_run *run = (ext_run *)object;
    if (!run->core)
        return PyUnicode_FromFormat("<steptally.Run, %s>", states[run->base.state]);
    return PyUnicode_FromFormat("<steptally.Run, %s, step %lld, epoch %lld, rank %d of %d>",
                                states[run->base.state], (long long)ext_run_step(run),
                                (long long)tally_run_epoch(run->core), tally_run_rank(run->core),
                                tally_run_world_size(run->core));
}

/* ---- Attributes ---- */

typedef enum attribute {
    STEP = EXT_VIEW_COUNT, /* The views come first. */
    EPOCH,
    IS_WRITER,
    FOLDER,
    ID,
    CONFIG
} attribute;

static PyObject *get(PyObject *object, void *closure) {
    ext_run *run = (ext_run *)object;
    int which = *(const int *)closure;
    if (which < EXT_VIEW_COUNT)
        return ext_get_view(run, (ext_view)which);
    if (!run->core)
        return PyErr_Format(PyExc_AttributeError, "the run has not been opened");
    if (which == IS_WRITER)
        return PyBool_FromLong(tally_run_is_writer(run->core));
    if (which == FOLDER)
        return run->core->dir ? PyUnicode_DecodeFSDefault(run->core->dir) : ext_none_unless(0);
    if (which == ID)
        return PyUnicode_FromString(tally_run_id(run->core));
    if (which == CONFIG)
        return ext_run_config(run);
    return PyLong_FromLongLong(which == STEP ? ext_run_step(run) : tally_run_epoch(run->core));
}

#define ATTRIBUTE(name, which, doc)                                                                \
    {                                                                                              \
        name, get, NULL, doc, &(int) { which }                                                     \
    }

static int refuse_counter(PyObject *Py_UNUSED(run), PyObject *Py_UNUSED(value), void *which) {
    PyErr_SetString(PyExc_AttributeError,
                    *(int *)which == STEP
                        ? "run.step cannot be set; give the step to run.commit(step), or resume "
                          "with run.load_state_dict(state) or run.rewind(step)"
                        : "run.epoch cannot be set; run.end_epoch() advances it, and "
                          "run.load_state_dict(state) or run.rewind(step, epoch) resumes");
    return -1;
}

/* A subclass may have an attribute of its own under one of these names, and that comes first. */
static const char *const common_names[] = {[FOLDER] = "dir", [ID] = "id", [CONFIG] = "config"};

static PyObject *get_common(PyObject *run, void *which) {
    if (!Py_TYPE(run)->tp_dictoffset)
        return get(run, which);
    PyObject *members = PyObject_GenericGetDict(run, NULL);
    if (!members)
        return NULL;
    PyObject *own = PyDict_GetItemString(members, common_names[*(int *)which]);
    Py_XINCREF(own);
    Py_DECREF(members);
    return own ? own : get(run, which);
}

static int set_common(PyObject *run, PyObject *value, void *which) {
    const char *name = common_names[*(int *)which];
    if (!Py_TYPE(run)->tp_dictoffset) {
        PyErr_Format(PyExc_AttributeError, "run.%s cannot be set%s", name,
                     *(int *)which == CONFIG ? "; call run.update_config(values)" : "");
        return -1;
    }
    PyObject *members = PyObject_GenericGetDict(run, NULL);
    if (!members)
        return -1;
    int status =
        value ? PyDict_SetItemString(members, name, value) : PyDict_DelItemString(members, name);
    Py_DECREF(members);
    return status;
}

static PyGetSetDef attributes[] = {
    {"dir", get_common, set_common, "The real path of the run's folder, or None.", &(int){FOLDER}},
    {"id", get_common, set_common, "32 hexadecimal digits, which a reopened run keeps.",
     &(int){ID}},
    {"config", get_common, set_common, "The config so far, as nested dicts that cannot be changed.",
     &(int){CONFIG}},
    ATTRIBUTE("callback_metrics", EXT_CALLBACK_METRICS,
              "The latest result of each series, and of the plain name of a _step/_epoch pair."),
    ATTRIBUTE("logged_metrics", EXT_LOGGED_METRICS,
              "The latest result of each series with logger=True."),
    ATTRIBUTE("progress_bar_metrics", EXT_PROGRESS_BAR_METRICS,
              "The latest result of each series with prog_bar=True."),
    {"step", get, refuse_counter, "The step of the next commit, unless it is given another.",
     &(int){STEP}},
    {"epoch", get, refuse_counter, "The number of the epoch in progress, from 0.", &(int){EPOCH}},
    ATTRIBUTE("_is_writer", IS_WRITER, NULL),
    EXT_REDUCER_ATTRIBUTES,
    {0},
};

/* ---- Methods ---- */

/* Also as its own copy: a copy of a model, such as for an average of its weights, logs where the
 * model does. */
static PyObject *run_itself(ext_run *run, PyObject *Py_UNUSED(argument)) {
    Py_INCREF(run);
    return (PyObject *)run;
}

/* Defines a method that calls `module.name(run, ...)`, and imports the module at its first use. */
#define WRITTEN_IN_PYTHON(name, module)                                                            \
    static PyObject *python_##name(PyObject *run, PyObject *args, PyObject *keywords) {            \
        static ext_untraced function = {{module, #name, NULL}, NULL};                              \
        return ext_call_as_method(&function, run, args, keywords);                                 \
    }

WRITTEN_IN_PYTHON(progress, "steptally._progress")
WRITTEN_IN_PYTHON(state_dict, "steptally._state")
WRITTEN_IN_PYTHON(load_state_dict, "steptally._state")

#define PACKER(name, function, parameters)                                                         \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), EXT_KEYWORDS | METH_STATIC,                 \
            name "(" parameters ")\n--\n\nThe attachment as bytes, for _add_aside."                \
    }

static PyMethodDef methods[] = {
    EXT_LOGGING_METHODS,
    EXT_DERIVE_METHOD,
    EXT_METHOD("commit", ext_run_commit, EXT_FAST, ", /, step=None, *, advance=True",
               "Close the step windows into a row. All ranks call it.\n\n"
               "With advance=False the row is a late result, and moves no counter."),
    EXT_METHOD(
        "end_epoch", ext_run_end_epoch, EXT_FAST, ", /, step=None",
        "Commit what is open, write the epoch's row and start the next epoch. All ranks call it."),
    EXT_METHOD(
        "flush", ext_run_flush, METH_NOARGS, ", /",
        "Exchange the commits so far, and wait for the disk and the file sinks. All ranks call "
        "it."),
    EXT_METHOD("close", ext_run_close, METH_NOARGS, ", /",
               "Write what is still open, and wait for the disk and the sinks. All ranks call it."),
    EXT_METHOD("update_config", ext_run_update_config, EXT_FAST, ", /, values",
               "Add a mapping, a dataclass or a namespace to the config."),
    EXT_METHOD("progress", python_progress, EXT_KEYWORDS, ", /, iterable, *, desc=None, total=None",
               "Iterate, showing the progress and progress_bar_metrics on the writer rank alone."),
    EXT_METHOD(
        "state_dict", python_state_dict, EXT_KEYWORDS, ", /",
        "The run's state, in plain types, for a checkpoint. On several ranks, flush() first."),
    EXT_METHOD("load_state_dict", python_load_state_dict, EXT_KEYWORDS, ", /, state",
               "Go back to a saved state, and supersede the rows after it. All ranks call it."),
    EXT_METHOD(
        "rewind", ext_run_rewind, EXT_KEYWORDS, ", /, step, epoch=None",
        "Supersede the rows at or after a step, and clear the open windows. All ranks call it."),
    EXT_METHOD("__enter__", run_itself, METH_NOARGS, ", /", "Return the run."),
    EXT_METHOD("__copy__", run_itself, METH_NOARGS, ", /", "Return the run, which copies share."),
    EXT_METHOD("__deepcopy__", run_itself, METH_O, ", memo, /",
               "Return the run, which copies share."),
    EXT_METHOD("__exit__", ext_run_exit, METH_VARARGS, ", type, value, traceback, /",
               "Close the run; after an exception, without communicating."),
    EXT_METHOD(
        "_tell_nonfinite", ext_run_tell_nonfinite, METH_VARARGS, ", name, value, step, rank, /",
        "Record the event of a value that another reducer met. Its message, or None if the name "
        "has had one."),
    EXT_METHOD("_tell_evaluation", ext_run_tell_evaluation, METH_O, ", step, /",
               "Record that the rows until the next resume or rewind are not of training."),
    EXT_METHOD("_add_aside", ext_run_add_aside, METH_VARARGS,
               ", step, epoch, wall_time, values, attachments, /",
               "Write a row at once, and leave the counters and the open windows alone."),
    EXT_METHOD("_append_aside", ext_run_append_aside, METH_NOARGS, ", /",
               "Write the points that wait in memory."),
    PACKER("_pack_table", ext_reducer_log_table, "name, rows"),
    PACKER("_pack_text", ext_reducer_log_text, "name, text"),
    PACKER("_pack_image", ext_reducer_log_image, "name, image, caption=None"),
    PACKER("_pack_buckets", ext_reducer_log_buckets,
           "name, edges, counts, min, max, sum, nonfinite=0"),
    EXT_METHOD("_save_state", ext_run_save_state, METH_NOARGS, ", /", "The state as text."),
    EXT_METHOD("_load_state", ext_run_load_state, METH_O, ", text, /",
               "Load what _save_state gave."),
    {0},
};

static PyTypeObject run_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally.Run",
    .tp_doc = "Run(dir=None, *, sinks=(), config=None, resume=True, backend='auto', group=None, "
              "writer_rank=0, sync_every=1, lag=0, timeout=1800.0, part=None)\n--\n\n"
              "Reduces logged values over steps, epochs and ranks, and records them in `dir`.\n\n"
              "All ranks open it. With dir=None nothing is written to disk.",
    .tp_basicsize = sizeof(ext_run),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(ext_run, weak_references),
    .tp_new = run_new,
    .tp_init = (initproc)ext_run_init,
    .tp_finalize = ext_run_finalize,
    .tp_dealloc = run_dealloc,
    .tp_traverse = run_traverse,
    .tp_clear = ext_reducer_clear,
    .tp_repr = run_repr,
    .tp_getset = attributes,
    .tp_methods = methods,
};

int ext_add_run(PyObject *module) {
    static PyMethodDef functions[] = {{"_checked_lag", ext_checked_lag, METH_O, NULL}, {0}};
    if (ext_intern_keywords() < 0 || PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return PyModule_AddType(module, &run_type);
}
