/* One call at a time goes into the core, while logging goes on beside it. */
#include <time.h>

#include "reducer/reducer.h"

int ext_pause(void) {
    const struct timespec moment = {0, 100000};
    Py_BEGIN_ALLOW_THREADS
    nanosleep(&moment, NULL);
    Py_END_ALLOW_THREADS
    return PyErr_CheckSignals();
}

const char *ext_why_not_open(const ext_reducer *reducer) {
    switch (reducer->state) {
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
static int drop_in_fork(ext_reducer *reducer) {
    if (reducer->warned_of_fork)
        return 0;
    reducer->warned_of_fork = true;
    return PyErr_WarnFormat(ext_Warning, 1,
                            "values logged here are dropped: %s; return them to that process",
                            ext_why_not_open(reducer));
}

int ext_admit(ext_reducer *reducer, PyObject *name) {
    while (reducer->deriving) {
        if (reducer->turn == PyThread_get_thread_ident()) {
            if (ext_is_in_handler()) /* Its value waits in the journal, as during an exchange. */
                break;
            PyErr_SetString(ext_Error, "cannot log from inside a derive function");
            return -1;
        }
        if (ext_pause() < 0)
            return -1;
    }
    if (reducer->state == EXT_OPEN)
        return 1;
    if (reducer->state == EXT_FORKED)
        return drop_in_fork(reducer);
    if (name && PyUnicode_Check(name))
        PyErr_Format(ext_Error, "cannot log %.200R: %s", name, ext_why_not_open(reducer));
    else
        PyErr_Format(ext_Error, "cannot log: %s", ext_why_not_open(reducer));
    return -1;
}

/* Polling needs no lock, which a fork could inherit shut. Whoever finds others waiting pauses too,
 * or a thread that commits in a loop would never let them in. */
static int wait_for_turn(ext_reducer *reducer) {
    int status;
    reducer->waiters++;
    do
        status = ext_pause();
    while (status == 0 && reducer->turn);
    reducer->waiters--;
    return status;
}

int ext_take_turn(ext_reducer *reducer, const char *method) {
    unsigned long thread = PyThread_get_thread_ident();
    if (reducer->state == EXT_UNOPENED || reducer->state == EXT_FORKED) {
        PyErr_Format(ext_Error, "cannot call %s(): %s", method, ext_why_not_open(reducer));
        return -1;
    }
    if (reducer->turn == thread) {
        PyErr_Format(ext_Error,
                     "cannot call %s() from inside another call of the run; in a signal handler, "
                     "set a flag for the training loop instead",
                     method);
        return -1;
    }
    if ((reducer->turn || reducer->waiters) && wait_for_turn(reducer) < 0)
        return -1;
    reducer->turn = thread;
    reducer->has_lost_device = false;
    return 0;
}

PyObject *ext_end_turn_with(ext_reducer *reducer, PyObject *result, tally_status status,
                            const tally_error *error) {
    if (status != TALLY_OK)
        ext_raise(error);
    tally_deliver_warnings(&reducer->core->caller);
    PyObject *failure = PyErr_Occurred() ? ext_take_exception() : NULL;
    if (reducer->interrupt) {
        ext_restore_exception(reducer->interrupt);
        ext_take_over(&failure);
        reducer->interrupt = NULL;
    }
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        const ext_scope *scope = &reducer->scopes[i];
        if (scope->journal.count && !scope->journal.on_device && !scope->core->table.closed)
            ext_replay(reducer, 1U << i | EXT_BUT_HELD);
    }
    reducer->turn = 0;

    if (reducer->after_turn)
        reducer->after_turn(reducer);
    ext_restore_exception(failure);
    if (ext_issue_warnings(reducer) < 0)
        Py_CLEAR(result);
    return result;
}

int ext_catch_up(ext_reducer *reducer, const ext_scope *scope) {
    if (reducer->turn == PyThread_get_thread_ident())
        return 0;
    if (ext_take_turn(reducer, "log") < 0)
        return -1;
    bool spares_held = ext_journal_is_full(&scope->journal) && scope->journal.unheld;
    ext_replay(reducer, 1U << (scope - reducer->scopes) | (spares_held ? EXT_BUT_HELD : 0));
    PyObject *done = ext_end_turn(reducer, TALLY_OK, NULL);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static void on_warning(void *context, const char *message) {
    PyGILState_STATE gil = PyGILState_Ensure();
    ext_warn(context, "%s", message);
    PyGILState_Release(gil);
}

static void before_wait(void *context) { ((ext_reducer *)context)->waiting = PyEval_SaveThread(); }

static void after_wait(void *context) { PyEval_RestoreThread(((ext_reducer *)context)->waiting); }

bool ext_keep_waiting(void *context) {
    ext_reducer *reducer = context;
    after_wait(reducer);
    PyObject *pending = ext_take_exception();
    if (!reducer->interrupt && PyErr_CheckSignals() < 0)
        reducer->interrupt = ext_take_exception();
    /* An open run's warnings wait for the end of the call, since a filter may make them errors. */
    if (!reducer->interrupt && !reducer->core && ext_issue_warnings(reducer) < 0)
        reducer->interrupt = ext_take_exception();
    ext_restore_exception(pending);
    bool keep = !reducer->interrupt;
    before_wait(reducer);
    return keep;
}

tally_caller ext_caller(ext_reducer *reducer) {
    return (tally_caller){NULL, reducer, on_warning, before_wait, after_wait};
}
