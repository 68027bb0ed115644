/* Run(...): from Python's arguments to an open run. */
#include "run/object.h"
#include "sinks.h"
#include "transport.h"

/* Each is NULL if it was not given. */
typedef struct request {
    PyObject *dir, *sinks, *config, *resume, *backend, *group, *writer_rank, *sync_every, *lag,
        *timeout, *part;
    int is_record;   /* An adapter opens it, to keep its results. */
    int is_reopened; /* Continuing the folder needs no warning. */
    int is_hidden;   /* Users never hold it, so it is never the current run. */
    /* A SummaryWriter opens it: it raises BlockingIOError at once if its log has another writer. */
    int is_summaries;
} request;

/* What the options point into. */
typedef struct converted {
    PyObject *dir;
    ext_sinks sinks;
    ext_config config;
} converted;

static int whole_number(PyObject *object, const char *rule, long long least, long long most,
                        long long *number) {
    if (!PyIndex_Check(object) || PyBool_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s, not %.100R", rule, object);
        return -1;
    }
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!PyErr_Occurred() && (overflow || *number < least || *number > most))
        PyErr_Format(PyExc_ValueError, "%s, not %.100R", rule, object);
    return PyErr_Occurred() ? -1 : 0;
}

static int lag_of(PyObject *given, long long *lag) {
    return whole_number(given, "lag must be a whole number from 0 to " Py_STRINGIFY(TALLY_MAX_LAG),
                        0, TALLY_MAX_LAG, lag);
}

PyObject *ext_checked_lag(PyObject *Py_UNUSED(module), PyObject *given) {
    long long lag;
    return lag_of(given, &lag) < 0 ? NULL : PyLong_FromLongLong(lag);
}

static int convert_numbers(const request *given, tally_run_options *options) {
    long long writer_rank = 0, lag = 0, sync_every = given->sync_every ? TALLY_SYNC_NEVER : 1;
    if (given->writer_rank && whole_number(given->writer_rank, "writer_rank must be a rank", 0,
                                           INT_MAX, &writer_rank) < 0)
        return -1;
    if (given->sync_every && given->sync_every != Py_None &&
        whole_number(given->sync_every, "sync_every must be None or a whole number from 1", 1,
                     INT64_MAX, &sync_every) < 0)
        return -1;
    if (given->lag && lag_of(given->lag, &lag) < 0)
        return -1;
    options->lag = lag;
    options->writer_rank = (int)writer_rank;
    options->sync_every = sync_every;
    options->next_free_dir = given->resume && PyUnicode_Check(given->resume) &&
                             PyUnicode_CompareWithASCIIString(given->resume, "new") == 0;
    /* Other tools take other words here, and "never" is true. */
    if (given->resume && !PyLong_Check(given->resume) && !options->next_free_dir) {
        PyErr_Format(PyExc_TypeError, "resume must be True or False, or \"new\", not %.100R",
                     given->resume);
        return -1;
    }
    options->resume = !given->resume || PyObject_IsTrue(given->resume) == 1;
    return 0;
}

static int convert(const request *given, converted *kept, tally_run_options *options) {
    if (convert_numbers(given, options) < 0)
        return -1;
    if (given->dir && given->dir != Py_None) {
        if (!PyUnicode_FSConverter(given->dir, &kept->dir))
            return ext_explain("cannot use that dir");
        options->dir = PyBytes_AS_STRING(kept->dir);
    }
    if (given->part && given->part != Py_None &&
        !PyArg_Parse(given->part, "s;part must be a str, such as \"eval\"", &options->part))
        return -1;
    if (given->config && given->config != Py_None) {
        if (ext_config_of(given->config, &kept->config) < 0)
            return -1;
        options->config = kept->config.settings;
        options->config_count = kept->config.count;
    }
    int global_rank = options->transport ? ext_job_rank(options->transport) : 0;
    return global_rank < 0 ? -1 : ext_sinks_parse(&kept->sinks, given->sinks, global_rank, options);
}

/* Tells the other ranks of the exception that is set, and leaves it set. */
static void refuse(tally_run_options *options) {
    PyObject *exception = ext_take_exception();
    char reason[512];
    ext_describe(exception, reason, sizeof reason);
    options->refusal = reason;
    tally_run *never;
    tally_run_open(options, &never, NULL);
    options->refusal = NULL;
    ext_restore_exception(exception);
}

static bool wait_once_open(void *context) {
    return ((ext_reducer *)context)->core && ext_keep_waiting(context);
}

static void open_core(ext_run *run, const request *given, const tally_transport *transport) {
    tally_run_options options = tally_run_defaults();
    options.transport = transport;
    tally_caller hooks = ext_caller(&run->base);
    options.context = hooks.context;
    options.on_warning = hooks.on_warning;
    options.before_wait = hooks.before_wait;
    options.after_wait = hooks.after_wait;
    options.keep_waiting = given->is_summaries ? wait_once_open : ext_keep_waiting;
    converted kept = {0};
    tally_run *core;
    tally_error error;
    if (convert(given, &kept, &options) < 0) {
        if (transport)
            refuse(&options);
    } else if (tally_run_start(&options, given->is_reopened, &core, &error) != TALLY_OK) {
        ext_restore_exception(run->base.interrupt);
        run->base.interrupt = NULL;
        if (given->is_summaries &&
            (error.status == TALLY_BUSY || error.status == TALLY_INTERRUPTED))
            PyErr_Format(PyExc_BlockingIOError, "%s", error.message);
        else
            ext_raise(&error);
    } else {
        core->told_step_back = given->is_record; /* An adapter's steps are its framework's. */
        run->core = core;
        run->base.core = &core->reducer;
        run->base.scopes->core = &core->scope;
        run->has_python_sinks = options.custom_sink_count > 0 || options.part;
        if (options.part && core->recorder.sinks)
            tally_sinks_make_saved_with(core->recorder.sinks, ext_sink_named);
        ext_mark_open(&run->base);
        if (!given->is_hidden)
            ext_make_current((PyObject *)run, given->is_record);
    }
    Py_XDECREF(kept.dir);
    ext_sinks_free(&kept.sinks);
    ext_config_free(&kept.config);
}

int ext_run_init(ext_run *run, PyObject *args, PyObject *keywords) {
    static char *names[] = {"dir",          "sinks",      "config",        "resume",
                            "backend",      "group",      "writer_rank",   "sync_every",
                            "lag",          "timeout",    "part",          "_is_record",
                            "_is_reopened", "_is_hidden", "_is_summaries", NULL};
    request given = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O$OOOOOOOOOOpppp:Run", names, &given.dir,
                                     &given.sinks, &given.config, &given.resume, &given.backend,
                                     &given.group, &given.writer_rank, &given.sync_every,
                                     &given.lag, &given.timeout, &given.part, &given.is_record,
                                     &given.is_reopened, &given.is_hidden, &given.is_summaries) ||
        ext_watch_process() < 0)
        return -1;
    if (run->core || run->base.turn) {
        PyErr_SetString(ext_Error, "a Run opens once; make a new one");
        return -1;
    }
    if (given.timeout && ext_set_timeout(&run->base, given.timeout) < 0)
        return -1;
    run->base.turn = run->opener = PyThread_get_thread_ident();
    tally_transport transport;
    int connected = ext_connect(given.backend, given.group, given.timeout, &transport);
    if (connected >= 0)
        open_core(run, &given, connected ? &transport : NULL);
    run->base.turn = 0;
    return ext_issue_warnings(&run->base);
}
