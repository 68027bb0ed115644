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

static tally_status open_client(void *self, const tally_sink_context *context,
                                tally_buffer *command, tally_buffer *environment,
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
        status = ext_fail_to_open(context, error);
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

tally_status ext_wandb_sink(const char *project, tally_sink *sink, tally_error *error) {
    python_client *python = calloc(1, sizeof *python);
    if (!python)
        return tally_fail_memory(error);
    return tally_wandb_sink(project, &(tally_wandb_client){python, open_client, call, release},
                            sink, error);
}
