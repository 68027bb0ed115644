/* One call at a time goes into the core, while logging goes on beside it. What such a call has to
 * say is kept until the core has returned, since a warning may run any code, or raise. */
#include <time.h>

#include "run/run.h"

int ext_pause(void) {
    const struct timespec moment = {0, 100000};
    Py_BEGIN_ALLOW_THREADS
    nanosleep(&moment, NULL);
    Py_END_ALLOW_THREADS
    return PyErr_CheckSignals();
}

static const char *why_not_open(const ext_run *run) {
    switch (run->state) {
    case EXT_UNOPENED:
        return "the run has not been opened";
    case EXT_FAILED:
        return "the run has failed";
    case EXT_FORKED:
        return "the run belongs to the process that this one was forked from";
    default:
        return "the run is closed";
    }
}

/* A data loader's worker should not die of logging, and its values have no way to the parent. */
static int drop_in_fork(ext_run *run) {
    if (run->warned_of_fork)
        return 0;
    run->warned_of_fork = true;
    return PyErr_WarnFormat(ext_Warning, 1,
                            "values logged here are dropped: %s; return them to that process",
                            why_not_open(run));
}

int ext_admit(ext_run *run, PyObject *name) {
    while (run->deriving) {
        if (run->turn == PyThread_get_thread_ident()) {
            PyErr_SetString(ext_Error, "cannot log from inside a derive function");
            return -1;
        }
        if (ext_pause() < 0)
            return -1;
    }
    if (run->state == EXT_OPEN)
        return 1;
    if (run->state == EXT_FORKED)
        return drop_in_fork(run);
    if (name && PyUnicode_Check(name))
        PyErr_Format(ext_Error, "cannot log %.200R: %s", name, why_not_open(run));
    else
        PyErr_Format(ext_Error, "cannot log: %s", why_not_open(run));
    return -1;
}

/* Polling needs no lock, which a fork could inherit shut. Whoever finds others waiting pauses too,
 * or a thread that commits in a loop would never let them in. */
static int wait_for_turn(ext_run *run) {
    int status;
    run->waiters++;
    do
        status = ext_pause();
    while (status == 0 && run->turn);
    run->waiters--;
    return status;
}

int ext_take_turn(ext_run *run, const char *method) {
    unsigned long thread = PyThread_get_thread_ident();
    if (run->state == EXT_UNOPENED || run->state == EXT_FORKED) {
        PyErr_Format(ext_Error, "cannot call %s(): %s", method, why_not_open(run));
        return -1;
    }
    if (run->turn == thread) {
        PyErr_Format(ext_Error,
                     "cannot call %s() from inside another call of the run; in a signal handler, "
                     "set a flag for the training loop instead",
                     method);
        return -1;
    }
    if ((run->turn || run->waiters) && wait_for_turn(run) < 0)
        return -1;
    run->turn = thread;
    return 0;
}

PyObject *ext_end_turn(ext_run *run, tally_status status, const tally_error *error) {
    if (status != TALLY_OK)
        ext_raise(error);
    PyObject *failure = PyErr_Occurred() ? ext_take_exception() : NULL;
    if (run->interrupt) {
        Py_XSETREF(failure, run->interrupt);
        run->interrupt = NULL;
    }
    if (run->state == EXT_OPEN && !tally_run_is_open(run->core))
        ext_mark_ended(run, EXT_FAILED);
    if (run->journal.count && !run->journal.on_device)
        ext_replay_host_only(run);
    run->turn = 0;

    ext_update_held_views(run);
    ext_restore_exception(failure);
    return ext_none_unless(ext_issue_warnings(run));
}

void ext_warn(ext_run *run, const char *format, ...) {
    PyObject *pending = ext_take_exception();
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (!message || PyList_Append(run->warnings, message) < 0)
        PyErr_Clear();
    Py_XDECREF(message);
    ext_restore_exception(pending);
}

int ext_issue_warnings(ext_run *run) {
    if (!PyList_GET_SIZE(run->warnings))
        return PyErr_Occurred() ? -1 : 0;
    PyObject *failure = ext_take_exception();
    while (PyList_GET_SIZE(run->warnings)) {
        PyObject *message = PyList_GET_ITEM(run->warnings, 0);
        Py_INCREF(message);
        PySequence_DelItem(run->warnings, 0);
        /* A filter may make warnings errors. Only one can be raised, and none may be lost. */
        if (PyErr_WarnFormat(ext_Warning, 1, "%U", message) < 0) {
            if (failure) {
                PyErr_Clear();
                PySys_FormatStderr("steptally.Warning: %U\n", message);
            } else {
                failure = ext_take_exception();
            }
        }
        Py_DECREF(message);
    }
    ext_restore_exception(failure);
    return failure ? -1 : 0;
}

static void on_warning(void *context, const char *message) {
    PyGILState_STATE gil = PyGILState_Ensure();
    ext_warn(context, "%s", message);
    PyGILState_Release(gil);
}

static void before_wait(void *context) { ((ext_run *)context)->waiting = PyEval_SaveThread(); }

static void after_wait(void *context) { PyEval_RestoreThread(((ext_run *)context)->waiting); }

static bool keep_waiting(void *context) {
    ext_run *run = context;
    after_wait(run);
    PyObject *pending = ext_take_exception();
    if (!run->interrupt && PyErr_CheckSignals() < 0)
        run->interrupt = ext_take_exception();
    /* An open run's warnings wait for the end of the call, since a filter may make them errors. */
    if (!run->interrupt && !run->core && ext_issue_warnings(run) < 0)
        run->interrupt = ext_take_exception();
    ext_restore_exception(pending);
    bool keep = !run->interrupt;
    before_wait(run);
    return keep;
}

void ext_set_hooks(ext_run *run, tally_run_options *options) {
    options->context = run;
    options->on_warning = on_warning;
    options->before_wait = before_wait;
    options->after_wait = after_wait;
    options->keep_waiting = keep_waiting;
}
