/* tally_sync, for the sinks that `steptally sync` hands over to Python. */
#include "history.h"
#include "sinks.h"

typedef struct hooks {
    PyObject *on_warning, *on_progress;
    PyThreadState *thread_state; /* The sinks' threads need the GIL meanwhile. */
} hooks;

/* Output that cannot be written is no reason to leave a sink behind. */
static void leave(hooks *self, PyObject *result) {
    if (!result)
        ext_forgive();
    Py_XDECREF(result);
    self->thread_state = PyEval_SaveThread();
}

static void on_warning(void *context, const char *message) {
    hooks *self = context;
    PyEval_RestoreThread(self->thread_state);
    leave(self, PyObject_CallFunction(self->on_warning, "N", ext_history_text(message)));
}

static void on_progress(void *context, const char *sink, int64_t rows, bool done) {
    hooks *self = context;
    PyEval_RestoreThread(self->thread_state);
    leave(self, PyObject_CallFunction(self->on_progress, "NLN", ext_history_text(sink),
                                      (long long)rows, PyBool_FromLong(done)));
}

static PyObject *sync_named(const char *dir, const tally_run_options *named, hooks *self) {
    tally_sync_options options = {.size = sizeof options,
                                  .sinks = named->sinks,
                                  .sink_count = named->sink_count,
                                  .custom_sinks = named->custom_sinks,
                                  .custom_sink_count = named->custom_sink_count,
                                  .context = self,
                                  .on_warning = on_warning,
                                  .on_progress = on_progress};
    tally_error error;
    self->thread_state = PyEval_SaveThread();
    tally_status status = tally_sync(dir, &options, &error);
    PyEval_RestoreThread(self->thread_state);
    return status == TALLY_OK ? ext_none_unless(0) : ext_raise(&error);
}

static PyObject *sync_folder(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *dir, *names;
    hooks self = {0};
    if (!PyArg_ParseTuple(arguments, "O&OOO", PyUnicode_FSConverter, &dir, &names, &self.on_warning,
                          &self.on_progress))
        return NULL;
    ext_sinks sinks;
    tally_run_options named = tally_run_defaults();
    PyObject *result = ext_sinks_parse(&sinks, names, 0, &named) == 0
                           ? sync_named(PyBytes_AS_STRING(dir), &named, &self)
                           : NULL;
    ext_sinks_free(&sinks);
    Py_DECREF(dir);
    return result;
}

static PyMethodDef functions[] = {
    {"_sync", sync_folder, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int ext_add_sync(PyObject *module) { return PyModule_AddFunctions(module, functions); }
