/* What is open in this process is abandoned when it exits, and disowned by its forks. */
#include "reducer/reducer.h"

/* How often to pause at exit for a daemon thread that is inside a run: some five seconds' worth. */
enum { PAUSES_AT_EXIT = 30000 };

static ext_reducer *first_open; /* The list holds no references. */

void ext_mark_open(ext_reducer *reducer) {
    reducer->state = EXT_OPEN;
    reducer->next_open = first_open;
    first_open = reducer;
}

void ext_unlist(ext_reducer *reducer) {
    for (ext_reducer **link = &first_open; *link; link = &(*link)->next_open) {
        if (*link == reducer) {
            *link = reducer->next_open;
            return;
        }
    }
}

void ext_mark_ended(ext_reducer *reducer, ext_state state) {
    reducer->state = state;
    ext_unlist(reducer);
    for (unsigned i = 0; i < reducer->scope_count; i++)
        ext_journal_free(&reducer->scopes[i].journal);
}

static PyObject *at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    while (first_open) {
        ext_reducer *reducer = first_open;
        Py_INCREF(reducer);
        ext_unlist(reducer);
        int status = 0;
        for (int pauses = 0; status == 0 && reducer->turn && pauses < PAUSES_AT_EXIT; pauses++)
            status = ext_pause();
        if (!reducer->turn)
            reducer->abandon(reducer);
        Py_DECREF(reducer);
        if (status < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *in_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    for (; first_open; first_open = first_open->next_open) {
        first_open->state = EXT_FORKED;
        first_open->turn = 0;
        first_open->deriving = false;
    }
    Py_RETURN_NONE;
}

int ext_watch_process(void) {
    static PyMethodDef exit_hook = {"close_open_runs", at_exit, METH_NOARGS, NULL};
    static PyMethodDef fork_hook = {"disown_open_runs", in_fork, METH_NOARGS, NULL};
    static ext_function watch = {"steptally._process", "watch", NULL};
    PyObject *hooks[] = {PyCFunction_New(&exit_hook, NULL), PyCFunction_New(&fork_hook, NULL)};
    PyObject *done = hooks[0] && hooks[1] ? ext_call(&watch, hooks, 2) : NULL;
    Py_XDECREF(hooks[0]);
    Py_XDECREF(hooks[1]);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

PyObject *ext_uncaught(void) {
    static ext_function uncaught = {"steptally._process", "uncaught", NULL};
    PyObject *exception = ext_call(&uncaught, NULL, 0);
    if (!exception)
        ext_forgive();
    if (exception == Py_None)
        Py_CLEAR(exception);
    return exception;
}
