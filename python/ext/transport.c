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
    if (PyErr_ExceptionMatches(ext_SyncError) && !ext_is_interrupted()) {
        PyObject *exception = ext_take_exception();
        report.status = TALLY_SYNC;
        ext_message_of(exception, report.message, sizeof report.message);
        if (!*report.message)
            strcpy(report.message, "the ranks lost each other");
        Py_DECREF(exception);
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
    if (!result && !ext_put_off_interrupt())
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

/* Takes over `found`, which may be NULL. */
static bool take_int(PyObject *found, int *number) {
    bool is_read = found && PyArg_Parse(found, "i", number);
    Py_XDECREF(found);
    return is_read;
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
    if (!transport->name || !take_int(PyObject_GetAttrString(channel, "rank"), &transport->rank) ||
        !take_int(PyObject_GetAttrString(channel, "world_size"), &transport->world_size)) {
        free_link(link);
        return -1;
    }
    link->world_size = (size_t)transport->world_size;
    return 0;
}

int ext_connect(PyObject *backend, PyObject *group, PyObject *timeout, tally_transport *transport) {
    ext_function connect = {"steptally._backends", "connect", NULL};
    PyObject *name = backend ? NULL : PyUnicode_FromString("auto");
    PyObject *arguments[] = {backend ? backend : name, group ? group : Py_None, timeout};
    PyObject *channel = arguments[0] ? ext_call(&connect, arguments, timeout ? 3 : 2) : NULL;
    Py_XDECREF(connect.found);
    Py_XDECREF(name);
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
    int rank;
    return take_int(PyObject_CallMethod(link->channel, "job_rank", NULL), &rank) ? rank : -1;
}
