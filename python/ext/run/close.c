/* How a run ends: by close, by an exception, with its last reference, or at exit. */
#include "run/object.h"

static bool needs_ending(const ext_run *run) {
    return run->base.state == EXT_OPEN || run->base.state == EXT_CLOSING;
}

PyObject *ext_run_close(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    if (!needs_ending(run))
        Py_RETURN_NONE;
    if (ext_take_turn(&run->base, "close") < 0)
        return NULL;
    tally_status status = TALLY_OK;
    tally_error error;
    if (run->base.state == EXT_OPEN) {
        run->base.state = EXT_CLOSING;
        if (ext_replay(&run->base, 1) == 0)
            status = tally_close(run->core, &error);
        /* Ctrl-C ends the call early, and so does another rank's non-finite value. */
        if (tally_run_is_open(run->core))
            run->base.state = EXT_OPEN;
        else
            ext_mark_ended(&run->base,
                           !status || status == TALLY_NONFINITE ? EXT_CLOSED : EXT_FAILED);
    }
    return ext_end_turn(&run->base, status, &error);
}

/* On several ranks a device may be stuck in a collective that will never end. */
static void replay_what_is_safe(ext_run *run) {
    if (tally_run_world_size(run->core) == 1) {
        if (ext_replay(&run->base, 1) == 0)
            return;
        ext_take_over(&run->base.interrupt);
    } else if (ext_replay_batches(&run->base, INT64_MAX, true) < 0) {
        ext_take_over(&run->base.interrupt);
    }
    size_t left_out = ext_replay_host_only(&run->base);
    if (left_out)
        ext_warn(&run->base, "the run ended without waiting for %zu value%s on a device", left_out,
                 left_out == 1 ? "" : "s");
}

static PyObject *abandon(ext_run *run, tally_outcome outcome, const char *reason) {
    if (!needs_ending(run))
        Py_RETURN_NONE;
    if (ext_take_turn(&run->base, "close") < 0)
        return NULL;
    if (run->base.state == EXT_OPEN) {
        run->base.state = EXT_CLOSING;
        replay_what_is_safe(run);
        tally_abandon(run->core, outcome, reason);
        ext_mark_ended(&run->base, outcome == TALLY_FAILED ? EXT_FAILED : EXT_CLOSED);
    }
    return ext_end_turn(&run->base, TALLY_OK, NULL);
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
        ext_print_warning(warning);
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

static void warn_of_uncaught(ext_run *run, PyObject *cause) {
    if (tally_run_is_writer(run->core))
        ext_warn(&run->base,
                 "the run is marked failed, since an uncaught %s ends the process. Its rows are "
                 "kept: mend the cause and resume it, or, if it was complete, close it sooner",
                 Py_TYPE(cause)->tp_name);
}

void ext_abandon_unattended(ext_reducer *reducer) {
    ext_run *run = (ext_run *)reducer;
    if (!needs_ending(run))
        return;
    PyObject *pending = ext_take_exception(), *cause = ext_uncaught();
    if (cause)
        warn_of_uncaught(run, cause);
    PyObject *done =
        cause ? ext_none_unless(abandon_after(run, cause)) : abandon(run, TALLY_EXITED, NULL);
    if (!done && !ext_put_off_interrupt())
        PyErr_WriteUnraisable((PyObject *)run);
    Py_XDECREF(done);
    Py_XDECREF(cause);
    ext_restore_exception(pending);
}

static int abandon_on_main_thread(void *run) {
    ext_abandon_unattended(run);
    Py_DECREF((PyObject *)run);
    return 0;
}

void ext_run_finalize(PyObject *object) {
    ext_run *run = (ext_run *)object;
    /* The garbage collector may be running on a sink's thread, which closing would wait for. */
    if (run->base.state == EXT_OPEN && run->has_python_sinks &&
        run->opener != PyThread_get_thread_ident() &&
        Py_AddPendingCall(abandon_on_main_thread, run) == 0)
        Py_INCREF(run);
    else
        ext_abandon_unattended(&run->base);
    if (run->base.state != EXT_OPEN)
        ext_unlist(&run->base);
}
