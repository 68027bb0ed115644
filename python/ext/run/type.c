/* The Run type: its memory, its attributes, and the table of its methods. */
#include "run/run.h"

static PyObject *run_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw)) {
    ext_run *run = (ext_run *)type->tp_alloc(type, 0);
    if (!run)
        return NULL;
    bool made = (run->metrics = PyDict_New()) && (run->warnings = PyList_New(0)) &&
                (run->series_names = PyList_New(0)) && (run->graphs = PySet_New(NULL)) &&
                (run->extras = PyDict_New());
    for (size_t view = 0; made && view < EXT_VIEW_COUNT; view++)
        made = (run->views[view] = PyDict_New());
    if (!made)
        Py_CLEAR(run);
    return (PyObject *)run;
}

static int run_traverse(PyObject *object, visitproc visit, void *arg) {
    ext_run *run = (ext_run *)object;
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        Py_VISIT(run->views[view]);
    Py_VISIT(run->extras);
    return ext_visit_derivations(run, visit, arg);
}

/* A cycle through one of the dicts is broken by that dict. */
static int run_clear(PyObject *object) {
    ext_clear_derivations((ext_run *)object);
    return 0;
}

static void run_dealloc(PyObject *object) {
    ext_run *run = (ext_run *)object;
    if (PyObject_CallFinalizerFromDealloc(object) < 0)
        return;
    PyObject_GC_UnTrack(object);
    if (run->weak_references)
        PyObject_ClearWeakRefs(object);
    /* A fork may have caught the core halfway through a call, and must not touch a device. */
    if (run->state != EXT_FORKED) {
        ext_mark_ended(run, EXT_CLOSED);
        tally_run_free(run->core);
    }
    ext_free_derivations(run);
    for (size_t view = 0; view < EXT_VIEW_COUNT; view++)
        Py_XDECREF(run->views[view]);
    Py_XDECREF(run->metrics);
    Py_XDECREF(run->warnings);
    Py_XDECREF(run->series_names);
    Py_XDECREF(run->graphs);
    Py_XDECREF(run->extras);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *run_repr(PyObject *object) {
    static const char *const states[] = {
        [EXT_UNOPENED] = "unopened", [EXT_OPEN] = "open",     [EXT_CLOSING] = "closing",
        [EXT_CLOSED] = "closed",     [EXT_FAILED] = "failed", [EXT_FORKED] = "forked"};
    ext_run *run = (ext_run *)object;
    if (!run->core)
        return PyUnicode_FromFormat("<steptally.Run, %s>", states[run->state]);
    return PyUnicode_FromFormat("<steptally.Run, %s, step %lld, epoch %lld, rank %d of %d>",
                                states[run->state], (long long)ext_run_step(run),
                                (long long)tally_run_epoch(run->core), tally_run_rank(run->core),
                                tally_run_world_size(run->core));
}

/* ---- Attributes ---- */

typedef enum attribute {
    STEP = EXT_VIEW_COUNT, /* The views come first. */
    EPOCH,
    RANK,
    WORLD_SIZE,
    IS_WRITER,
    IS_OPEN,
    COMMIT_COUNT,
    EXTRAS
} attribute;

static PyObject *get(PyObject *object, void *closure) {
    ext_run *run = (ext_run *)object;
    int which = *(const int *)closure;
    if (which < EXT_VIEW_COUNT)
        return ext_get_view(run, (ext_view)which);
    if (!run->core)
        return PyErr_Format(PyExc_AttributeError, "the run has not been opened");
    switch (which) {
    case STEP:
        return PyLong_FromLongLong(ext_run_step(run));
    case EPOCH:
        return PyLong_FromLongLong(tally_run_epoch(run->core));
    case RANK:
        return PyLong_FromLong(tally_run_rank(run->core));
    case WORLD_SIZE:
        return PyLong_FromLong(tally_run_world_size(run->core));
    case IS_WRITER:
        return PyBool_FromLong(tally_run_is_writer(run->core));
    case IS_OPEN:
        return PyBool_FromLong(run->state == EXT_OPEN);
    case COMMIT_COUNT:
        return PyLong_FromLongLong(run->commit_count);
    default:
        Py_INCREF(run->extras);
        return run->extras;
    }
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

static PyGetSetDef attributes[] = {
    ATTRIBUTE("callback_metrics", EXT_CALLBACK_METRICS,
              "The latest result of each series, and of the plain name of a _step/_epoch pair."),
    ATTRIBUTE("logged_metrics", EXT_LOGGED_METRICS,
              "The latest result of each series with logger=True."),
    ATTRIBUTE("progress_bar_metrics", EXT_PROGRESS_BAR_METRICS,
              "The latest result of each series with prog_bar=True."),
    {"step", get, refuse_counter, "The step of the next commit, unless it is given another.",
     &(int){STEP}},
    {"epoch", get, refuse_counter, "The number of the epoch in progress, from 0.", &(int){EPOCH}},
    ATTRIBUTE("_rank", RANK, NULL),
    ATTRIBUTE("_world_size", WORLD_SIZE, NULL),
    ATTRIBUTE("_is_writer", IS_WRITER, NULL),
    ATTRIBUTE("_is_open", IS_OPEN, NULL),
    ATTRIBUTE("_commit_count", COMMIT_COUNT, NULL),
    ATTRIBUTE("_extras", EXTRAS, NULL),
    {0},
};

/* ---- Methods ---- */

static PyObject *run_enter(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    Py_INCREF(run);
    return (PyObject *)run;
}

static PyObject *call_as_method(ext_untraced *untraced, PyObject *run, PyObject *args,
                                PyObject *keywords) {
    PyObject *function = ext_find_untraced(untraced);
    PyObject *bound = function ? PyMethod_New(function, run) : NULL;
    PyObject *result = bound ? PyObject_Call(bound, args, keywords) : NULL;
    Py_XDECREF(bound);
    return result;
}

/* Defines a method that calls `module.name(run, ...)`, and imports the module at its first use. */
#define WRITTEN_IN_PYTHON(name, module)                                                            \
    static PyObject *python_##name(PyObject *run, PyObject *args, PyObject *keywords) {            \
        static ext_untraced function = {{module, #name, NULL}, NULL};                              \
        return call_as_method(&function, run, args, keywords);                                     \
    }

WRITTEN_IN_PYTHON(log_grad_norms, "steptally._gradients")
WRITTEN_IN_PYTHON(progress, "steptally._progress")
WRITTEN_IN_PYTHON(state_dict, "steptally._state")
WRITTEN_IN_PYTHON(load_state_dict, "steptally._state")

#define FAST (METH_FASTCALL | METH_KEYWORDS)
#define KEYWORDS (METH_VARARGS | METH_KEYWORDS)
#define METHOD(name, function, convention, parameters, doc)                                        \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), convention,                                 \
            name "($self" parameters ")\n--\n\n" doc                                               \
    }
#define OPTIONS                                                                                    \
    "weight=1, reduce='mean', across=None, on_step=True, on_epoch=False, sync_dist=True, "         \
    "prog_bar=False, logger=True, nonfinite='keep', enable_graph=False"

static PyMethodDef methods[] = {
    METHOD("log", ext_run_log, FAST, ", /, name, value, *, " OPTIONS,
           "Add a scalar to a metric's step window, its epoch window, or both.\n\n"
           "It never communicates or waits for a device, and any thread may call it."),
    METHOD("log_dict", ext_run_log_dict, FAST, ", /, values, *, " OPTIONS,
           "Log each value of a mapping, or none if one is refused. Nested names join with '/'."),
    METHOD(
        "log_samples", ext_run_log_samples, FAST,
        ", /, name, values, *, ids=None, weights=None, " OPTIONS,
        "Log each element of a vector. With ids, a sample counts once however many ranks saw it."),
    METHOD("log_grad_norms", python_log_grad_norms, KEYWORDS,
           ", /, module, p=2.0, per_parameter=True",
           "Log the p-norm of each parameter's gradient, and of all of them together.\n\n"
           "Shards are joined in the commit's exchange, so it neither communicates nor waits."),
    METHOD(
        "log_gpu_memory", ext_run_log_gpu_memory, KEYWORDS, ", /, mode='all'",
        "Log the MiB in use on each of this rank's GPUs, or with 'min_max' the extremes of all."),
    METHOD("derive", ext_run_derive, METH_VARARGS, ", name, function, /, *sources",
           "Give each row that has all of the sources the value function(*their results)."),
    METHOD("commit", ext_run_commit, FAST, ", /, step=None",
           "Close the step windows into a row. All ranks call it."),
    METHOD(
        "end_epoch", ext_run_end_epoch, FAST, ", /, step=None",
        "Commit what is open, write the epoch's row and start the next epoch. All ranks call it."),
    METHOD("flush", ext_run_flush, METH_NOARGS, ", /",
           "Exchange the commits so far, and wait for the disk and the file sinks. All ranks call "
           "it."),
    METHOD("close", ext_run_close, METH_NOARGS, ", /",
           "Write what is still open, and wait for the disk and the sinks. All ranks call it."),
    METHOD("update_config", ext_run_update_config, FAST, ", /, values",
           "Add a mapping, a dataclass or a namespace to the config."),
    METHOD("progress", python_progress, KEYWORDS, ", /, iterable, *, desc=None, total=None",
           "Iterate, showing the progress and progress_bar_metrics on the writer rank alone."),
    METHOD("state_dict", python_state_dict, KEYWORDS, ", /",
           "The run's state, in plain types, for a checkpoint. On several ranks, flush() first."),
    METHOD("load_state_dict", python_load_state_dict, KEYWORDS, ", /, state",
           "Go back to a saved state, and supersede the rows after it. All ranks call it."),
    METHOD("rewind", ext_run_rewind, KEYWORDS, ", /, step, epoch=None",
           "Supersede the rows at or after a step, and clear the open windows. All ranks call it."),
    METHOD("__enter__", run_enter, METH_NOARGS, ", /", "Return the run."),
    METHOD("__exit__", ext_run_exit, METH_VARARGS, ", type, value, traceback, /",
           "Close the run; after an exception, without communicating."),
    METHOD("_log_norms", ext_run_log_norms, FAST, ", names, total, norms, id, order, /, **options",
           "Log norms[i] as a shard of the vector `id`, under names[i] and under `total`."),
    METHOD("_save_state", ext_run_save_state, METH_NOARGS, ", /", "The state as text."),
    METHOD("_load_state", ext_run_load_state, METH_O, ", text, /", "Load what _save_state gave."),
    {0},
};

PyTypeObject ext_run_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally.Run",
    .tp_doc = "Run(dir=None, *, sinks=(), config=None, resume=True, backend='auto', group=None, "
              "writer_rank=0, sync_every=1, timeout=1800.0)\n--\n\n"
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
    .tp_clear = run_clear,
    .tp_repr = run_repr,
    .tp_getset = attributes,
    .tp_methods = methods,
};

int ext_add_run(PyObject *module) {
    if (ext_intern_keywords() < 0 || PyType_Ready(&ext_metric_type) < 0)
        return -1;
    return PyModule_AddType(module, &ext_run_type);
}
