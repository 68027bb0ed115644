/* The MLflow sink over MLflow's Python client, for the URIs that the C library cannot reach. */
#include "sinks.h"

#include "base/error.h"
#include "steptally/mlflow.h"

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

typedef struct python_client {
    PyObject *client; /* A steptally._mlflow.Client. */
    PyObject *answer; /* Keeps the last reply's body alive. */
} python_client;

/* A sink that the run gave up on may outlive the interpreter. */
static bool python_is_gone(void) { return !Py_IsInitialized() || Py_IsFinalizing(); }

static tally_status fail_with_exception(tally_error *error, tally_status status) {
    PyObject *exception = ext_take_exception();
    char message[sizeof error->message];
    ext_message_of(exception, message, sizeof message);
    tally_set_error(error, status, 0, "%s", *message ? message : Py_TYPE(exception)->tp_name);
    Py_DECREF(exception);
    return status;
}

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    (void)context;
    python_client *python = self;
    tally_status status = TALLY_OK;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type = ext_import("steptally._mlflow", "Client");
    if (type)
        python->client = PyObject_CallFunction(type, "N", PyUnicode_DecodeFSDefault(uri));
    if (!python->client)
        status = !ext_is_interrupted()
                     ? fail_with_exception(error, TALLY_UNSUPPORTED)
                     : tally_fail(error, TALLY_INTERRUPTED, "the import of mlflow was interrupted");
    Py_XDECREF(type);
    PyGILState_Release(gil);
    return status;
}

static tally_status call(void *self, const char *path, const char *body, tally_mlflow_reply *reply,
                         tally_error *error) {
    python_client *python = self;
    if (python_is_gone())
        return tally_fail(error, TALLY_INVALID, "Python has exited");
    tally_status status = TALLY_OK;
    Py_ssize_t length = 0;
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_XSETREF(python->answer, PyObject_CallMethod(python->client, "call", "sz", path, body));
    if (!python->answer ||
        !PyArg_ParseTuple(python->answer, "iy#", &reply->status, &reply->body, &length))
        status = fail_with_exception(error, TALLY_IO);
    reply->length = (size_t)length;
    PyGILState_Release(gil);
    return status;
}

static void release(void *self) {
    python_client *python = self;
    if (python->client && !python_is_gone()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(python->client);
        Py_XDECREF(python->answer);
        PyGILState_Release(gil);
    }
    free(python);
}

int ext_mlflow_sink(const char *name, tally_sink *sink) {
    static const char prefix[] = "mlflow:";
    bool has_uri = strncmp(name, prefix, sizeof prefix - 1) == 0;
    const char *uri = has_uri ? name + sizeof prefix - 1 : NULL;
    if ((!has_uri && strcmp(name, "mlflow") != 0) || !tally_mlflow_needs_client(uri))
        return 0;
    python_client *python = calloc(1, sizeof *python);
    if (!python) {
        PyErr_NoMemory();
        return -1;
    }
    tally_mlflow_client client = {sizeof client, python, open_client, call, release};
    tally_error error;
    if (tally_mlflow_client_sink(uri, &client, sink, &error) == TALLY_OK)
        return 1;
    ext_raise(&error);
    return -1;
}
