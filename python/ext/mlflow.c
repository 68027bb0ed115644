/* The MLflow sink over MLflow's Python client, for the URIs that the C library cannot reach. */
#include "sinks.h"

#include "base/error.h"
#include "steptally/mlflow.h"

typedef struct python_client {
    PyObject *client; /* A steptally._mlflow.Client. */
    PyObject *answer; /* Keeps the last reply's body alive. */
} python_client;

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    python_client *python = self;
    tally_status status = TALLY_OK;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type = ext_import("steptally._mlflow", "Client");
    if (type)
        python->client = PyObject_CallFunction(type, "N", PyUnicode_DecodeFSDefault(uri));
    if (!python->client)
        status = ext_fail_to_open(context, error);
    Py_XDECREF(type);
    PyGILState_Release(gil);
    return status;
}

static tally_status call(void *self, const char *path, const char *body, tally_mlflow_reply *reply,
                         tally_error *error) {
    python_client *python = self;
    if (ext_python_is_gone())
        return tally_fail(error, TALLY_INVALID, "Python has exited");
    tally_status status = TALLY_OK;
    Py_ssize_t length = 0;
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_XSETREF(python->answer, PyObject_CallMethod(python->client, "call", "sz", path, body));
    if (!python->answer ||
        !PyArg_ParseTuple(python->answer, "iy#", &reply->status, &reply->body, &length))
        status = ext_fail_with_exception(error, TALLY_IO);
    reply->length = (size_t)length;
    PyGILState_Release(gil);
    return status;
}

static void release(void *self) {
    python_client *python = self;
    if (python->client && !ext_python_is_gone()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(python->client);
        Py_XDECREF(python->answer);
        PyGILState_Release(gil);
    }
    free(python);
}

tally_status ext_mlflow_sink(const char *uri, tally_sink *sink, tally_error *error) {
    python_client *python = calloc(1, sizeof *python);
    if (!python)
        return tally_fail_memory(error);
    tally_mlflow_client client = {sizeof client, python, open_client, call, release};
    *sink = (tally_sink){0};
    TALLY_TRY(tally_mlflow_client_sink(uri, &client, sink, error));
    sink->size = sizeof *sink;
    sink->attachment_kinds = TALLY_ALL_ATTACHMENTS; /* This client stores files too. */
    return TALLY_OK;
}
