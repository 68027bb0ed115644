#include "transport.h"

typedef struct channel_link {
    PyObject *channel;
    PyObject *name; /* Owns the text of the transport's name. */
    size_t world_size;
} channel_link;

/* A channel raises SyncError when the ranks fail it. Any other exception, such as a signal
 * handler's, is the program's own and stays set. */
static tally_status report_exception(tally_error *error) {
    tally_error report = {TALLY_INTERRUPTED, "the wait for the other ranks was interrupted"};
    if (PyErr_ExceptionMatches(ext_SyncError)) {
        PyObject *exception = ext_take_exception();
        PyObject *text = PyObject_Str(exception);
        const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
        report.status = TALLY_SYNC;
        snprintf(report.message, sizeof report.message, "%s",
                 message ? message : "the ranks lost each other");
        Py_XDECREF(text);
        Py_DECREF(exception);
        PyErr_Clear();
    }
    if (error)
        *error = report;
    return report.status;
}

static int copy_blocks(PyObject *gathered, void *blocks, size_t size) {
    Py_buffer view;
    if (PyObject_GetBuffer(gathered, &view, PyBUF_SIMPLE) < 0)
        return -1;
    bool fits = (size_t)view.len == size;
    if (fits)
        memcpy(blocks, view.buf, size);
    else
        PyErr_Format(ext_SyncError,
                     "the ranks gave %zd bytes where %zu were due, so they are in different calls",
                     view.len, size);
    PyBuffer_Release(&view);
    return fits ? 0 : -1;
}

/* The channel gets a copy, because an engine may hold on to the buffers of a failed collective. */
static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    const channel_link *link = self;
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *mine = PyBytes_FromStringAndSize(block, (Py_ssize_t)block_size);
    static ext_untraced gather = {{"steptally._backends", "all_gather", NULL}, NULL};
    PyObject *gathered =
        mine ? ext_call_untraced(&gather, (PyObject *[]){link->channel, mine}, 2) : NULL;
    tally_status status = TALLY_OK;
    if (!gathered || copy_blocks(gathered, blocks, block_size * link->world_size) < 0)
        status = report_exception(error);
    Py_XDECREF(gathered);
    Py_XDECREF(mine);
    PyGILState_Release(lock);
    return status;
}

static void release_channel(PyObject *channel) {
    PyObject *pending = ext_take_exception();
    PyObject *result = PyObject_CallMethod(channel, "release", NULL);
    if (!result)
        PyErr_WriteUnraisable(channel);
    Py_XDECREF(result);
    ext_restore_exception(pending);
}

static void free_link(channel_link *link) {
    Py_XDECREF(link->name);
    Py_DECREF(link->channel);
    PyMem_Free(link);
}

static void release(void *self) {
    channel_link *link = self;
    PyGILState_STATE lock = PyGILState_Ensure();
    release_channel(link->channel);
    free_link(link);
    PyGILState_Release(lock);
}

static int read_int(PyObject *channel, const char *attribute, int *number) {
    PyObject *found = PyObject_GetAttrString(channel, attribute);
    int read = found && PyArg_Parse(found, "i", number);
    Py_XDECREF(found);
    return read ? 0 : -1;
}

int ext_transport_over(PyObject *channel, tally_transport *transport) {
    channel_link *link = PyMem_Calloc(1, sizeof *link);
    if (!link) {
        PyErr_NoMemory();
        return -1;
    }
    Py_INCREF(channel);
    link->channel = channel;
    *transport = (tally_transport){
        .size = sizeof *transport, .self = link, .all_gather = all_gather, .release = release};
    link->name = PyObject_GetAttrString(channel, "name");
    transport->name = link->name ? PyUnicode_AsUTF8(link->name) : NULL;
    if (!transport->name || read_int(channel, "rank", &transport->rank) < 0 ||
        read_int(channel, "world_size", &transport->world_size) < 0) {
        free_link(link);
        return -1;
    }
    link->world_size = (size_t)transport->world_size;
    return 0;
}

static int add_argument(PyObject *arguments, const char *name, PyObject *value) {
    return value ? PyDict_SetItemString(arguments, name, value) : 0;
}

static PyObject *open_channel(PyObject *backend, PyObject *group, PyObject *timeout) {
    PyObject *connect = ext_import("steptally._backends", "connect");
    PyObject *arguments = connect ? PyDict_New() : NULL;
    PyObject *channel = NULL;
    if (arguments && add_argument(arguments, "backend", backend) == 0 &&
        add_argument(arguments, "group", group) == 0 &&
        add_argument(arguments, "timeout", timeout) == 0)
        channel = PyObject_VectorcallDict(connect, NULL, 0, arguments);
    Py_XDECREF(arguments);
    Py_XDECREF(connect);
    return channel;
}

int ext_connect(PyObject *backend, PyObject *group, PyObject *timeout, tally_transport *transport) {
    PyObject *channel = open_channel(backend, group, timeout);
    if (!channel)
        return -1;
    int connected = 0;
    if (channel != Py_None)
        connected = ext_transport_over(channel, transport) < 0 ? -1 : 1;
    if (connected < 0)
        release_channel(channel);
    Py_DECREF(channel);
    return connected;
}

int ext_job_rank(const tally_transport *transport) {
    const channel_link *link = transport->self;
    PyObject *found = PyObject_CallMethod(link->channel, "job_rank", NULL);
    int rank;
    int read = found && PyArg_Parse(found, "i", &rank);
    Py_XDECREF(found);
    return read ? rank : -1;
}
