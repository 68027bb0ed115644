/* The W&B sink's way into this interpreter: the worker's command, and the program's own W&B run. */
#include "sinks.h"

#include "sinks/wandb/sink.h"

typedef struct python_client {
    PyObject *guest; /* A steptally._wandb.Guest. */
} python_client;

/* Takes over `bytes`, which may be NULL. False with an exception set. */
static bool put_result(tally_buffer *out, PyObject *bytes) {
    char *data;
    Py_ssize_t length;
    bool is_bytes = bytes && PyBytes_AsStringAndSize(bytes, &data, &length) == 0;
    if (is_bytes)
        tally_put_bytes(out, data, (size_t)length);
    Py_XDECREF(bytes);
    return is_bytes;
}

static tally_status open_client(void *self, tally_buffer *command, tally_buffer *environment,
                                tally_error *error) {
    static ext_function new_guest = {"steptally._wandb", "Guest", NULL};
    static ext_function worker_command = {"steptally._wandb.worker", "command", NULL};
    static ext_function worker_environment = {"steptally._wandb.worker", "environment", NULL};
    python_client *python = self;
    tally_status status = TALLY_OK;
    PyGILState_STATE gil = PyGILState_Ensure();
    python->guest = ext_call(&new_guest, NULL, 0);
    if (!python->guest || !put_result(command, ext_call(&worker_command, NULL, 0)) ||
        !put_result(environment, ext_call(&worker_environment, NULL, 0)))
        status = !ext_is_interrupted() ? ext_fail_with_exception(error, TALLY_UNSUPPORTED)
                                       : tally_fail(error, TALLY_INTERRUPTED,
                                                    "the W&B sink's opening was interrupted");
    PyGILState_Release(gil);
    return status;
}

static tally_status call(void *self, const tally_buffer *request, tally_buffer *reply,
                         tally_error *error) {
    python_client *python = self;
    if (ext_python_is_gone())
        return tally_fail(error, TALLY_CLOSED, "Python has exited");
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *answer = PyObject_CallMethod(python->guest, "answer", "y#", request->data,
                                           (Py_ssize_t)request->length);
    tally_status status =
        put_result(reply, answer) ? TALLY_OK : ext_fail_with_exception(error, TALLY_IO);
    PyGILState_Release(gil);
    return status;
}

static void release(void *self) {
    python_client *python = self;
    if (python->guest && !ext_python_is_gone()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(python->guest);
        PyGILState_Release(gil);
    }
    free(python);
}

int ext_wandb_sink(const char *project, tally_sink *sink) {
    python_client *python = calloc(1, sizeof *python);
    if (!python) {
        PyErr_NoMemory();
        return -1;
    }
    tally_wandb_client client = {python, open_client, call, release};
    tally_error error;
    if (tally_wandb_sink(project, &client, sink, &error) == TALLY_OK)
        return 0;
    ext_raise(&error);
    return -1;
}
