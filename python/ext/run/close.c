/* How a run ends: by close, by an exception, with its last reference, at exit, or in a fork. */
#include <unistd.h>

#include "run/run.h"

/* How often to pause at exit for a daemon thread that is inside a run: some five seconds' worth. */
enum { PAUSES_AT_EXIT = 30000 };

static ext_run *open_runs; /* The list holds no references. */

void ext_mark_open(ext_run *run) {
    run->state = EXT_OPEN;
    run->next_open = open_runs;
    open_runs = run;
}

static void unlist(ext_run *run) {
    for (ext_run **link = &open_runs; *link; link = &(*link)->next_open) {
        if (*link == run) {
            *link = run->next_open;
            return;
        }
    }
}

void ext_mark_ended(ext_run *run, ext_state state) {
    run->state = state;
    unlist(run);
    ext_journal_free(&run->journal);
}

static bool needs_ending(const ext_run *run) {
    return run->state == EXT_OPEN || run->state == EXT_CLOSING;
}

PyObject *ext_run_close(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    if (!needs_ending(run))
        Py_RETURN_NONE;
    if (ext_take_turn(run, "close") < 0)
        return NULL;
    tally_status status = TALLY_OK;
    tally_error error;
    if (run->state == EXT_OPEN) {
        run->state = EXT_CLOSING;
        if (ext_replay(run) == 0)
            status = tally_close(run->core, &error);
        /* Ctrl-C ends the call early, and so does another rank's non-finite value. */
        if (tally_run_is_open(run->core))
            run->state = EXT_OPEN;
        else
            ext_mark_ended(run, !status || status == TALLY_NONFINITE ? EXT_CLOSED : EXT_FAILED);
    }
    return ext_end_turn(run, status, &error);
}

/* On several ranks a device may be stuck in a collective that will never end. */
static void replay_what_is_safe(ext_run *run) {
    if (tally_run_world_size(run->core) == 1) {
        if (ext_replay(run) == 0)
            return;
        Py_XSETREF(run->interrupt, ext_take_exception());
    }
    size_t left_out = ext_replay_host_only(run);
    if (left_out)
        ext_warn(run, "the run ended without waiting for %zu value%s on a device", left_out,
                 left_out == 1 ? "" : "s");
}

static PyObject *abandon(ext_run *run, tally_outcome outcome, const char *reason) {
    if (!needs_ending(run))
        Py_RETURN_NONE;
    if (ext_take_turn(run, "close") < 0)
        return NULL;
    if (run->state == EXT_OPEN) {
        run->state = EXT_CLOSING;
        replay_what_is_safe(run);
        tally_abandon(run->core, outcome, reason);
        ext_mark_ended(run, outcome == TALLY_FAILED ? EXT_FAILED : EXT_CLOSED);
    }
    return ext_end_turn(run, TALLY_OK, NULL);
}

/* Returns -1 only for an exception that matters more than `cause`, such as Ctrl-C's. */
static int abandon_after(ext_run *run, PyObject *cause) {
    char reason[512];
    ext_describe(cause, reason, sizeof reason);
    bool exited = PyErr_GivenExceptionMatches(cause, PyExc_SystemExit) ||
                  PyErr_GivenExceptionMatches(cause, PyExc_GeneratorExit);
    PyObject *done = exited ? abandon(run, TALLY_EXITED, NULL) : abandon(run, TALLY_FAILED, reason);
    if (!done && !PyErr_ExceptionMatches(ext_Warning))
        return -1;
    PyObject *warning = ext_take_exception(); /* One that a filter has made an error. */
    if (warning)
        PySys_FormatStderr("steptally.Warning: %S\n", warning);
    Py_XDECREF(warning);
    Py_XDECREF(done);
    return 0;
}

PyObject *ext_run_exit(ext_run *run, PyObject *args) {
    PyObject *type, *exception, *traceback;
    if (!PyArg_UnpackTuple(args, "__exit__", 3, 3, &type, &exception, &traceback))
        return NULL;
    if (type != Py_None)
        return ext_none_unless(abandon_after(run, exception));
    PyObject *done = ext_run_close(run, NULL);
    if (done || !needs_ending(run))
        return done;
    PyObject *failure = ext_take_exception();
    if (abandon_after(run, failure) < 0)
        Py_CLEAR(failure);
    ext_restore_exception(failure);
    return NULL;
}

static void abandon_unattended(ext_run *run) {
    PyObject *pending = ext_take_exception();
    PyObject *done = abandon(run, TALLY_EXITED, NULL);
    if (!done)
        PyErr_WriteUnraisable((PyObject *)run);
    Py_XDECREF(done);
    ext_restore_exception(pending);
}

static int abandon_on_main_thread(void *run) {
    abandon_unattended(run);
    Py_DECREF((PyObject *)run);
    return 0;
}

void ext_run_finalize(PyObject *object) {
    ext_run *run = (ext_run *)object;
    /* The garbage collector may be running on a sink's thread, which closing would wait for. */
    if (run->state == EXT_OPEN && run->has_object_sinks &&
        run->opener != PyThread_get_thread_ident() &&
        Py_AddPendingCall(abandon_on_main_thread, run) == 0)
        Py_INCREF(run);
    else
        abandon_unattended(run);
    if (run->state != EXT_OPEN)
        unlist(run);
}

static PyObject *at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    while (open_runs) {
        ext_run *run = open_runs;
        Py_INCREF(run);
        unlist(run);
        int status = 0;
        for (int pauses = 0; status == 0 && run->turn && pauses < PAUSES_AT_EXIT; pauses++)
            status = ext_pause();
        if (!run->turn)
            abandon_unattended(run);
        Py_DECREF(run);
        if (status < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *in_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    for (; open_runs; open_runs = open_runs->next_open) {
        open_runs->state = EXT_FORKED;
        open_runs->turn = 0;
        open_runs->deriving = false;
    }
    Py_RETURN_NONE;
}

/* Calls `module.function(*args, **keywords)`, and takes both references. `keywords` may be NULL. */
static int call(const char *module, const char *function, PyObject *args, PyObject *keywords) {
    PyObject *found = PyErr_Occurred() ? NULL : ext_import(module, function);
    PyObject *result = found ? PyObject_Call(found, args, keywords) : NULL;
    Py_XDECREF(found);
    Py_XDECREF(args);
    Py_XDECREF(keywords);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int ext_watch_process(void) {
    static PyMethodDef exit_hook = {"close_open_runs", at_exit, METH_NOARGS, NULL};
    static PyMethodDef fork_hook = {"disown_open_runs", in_fork, METH_NOARGS, NULL};
    static pid_t watched;
    pid_t before = watched;
    if (before == getpid())
        return 0;
    watched = getpid();
    if (!before &&
        call("os", "register_at_fork", PyTuple_New(0),
             Py_BuildValue("{sN}", "after_in_child", PyCFunction_New(&fork_hook, NULL))) < 0)
        return -1;
    if (call("atexit", "register", Py_BuildValue("(N)", PyCFunction_New(&exit_hook, NULL)), NULL) <
        0)
        return -1;
    /* A process that multiprocessing has forked leaves through these hooks, not through atexit. */
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "multiprocessing.util"))
        return 0;
    return call("multiprocessing.util", "Finalize",
                Py_BuildValue("(ON)", Py_None, PyCFunction_New(&exit_hook, NULL)),
                Py_BuildValue("{si}", "exitpriority", 0));
}
