#include "transport.h"

#include "exchange/tree.h"

typedef struct channel_link {
    PyObject *channel;
    PyObject *name; /* Owns the text of the transport's name. */
    size_t world_size;
    size_t received_size; /* Of the operation that has been started. */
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

/* Calls a function of steptally._backends with the channel and the arguments, which it takes over,
 * and which may be NULL with an exception set. */
static PyObject *call_channel(ext_untraced *function, const channel_link *link, size_t count,
                              PyObject *first, PyObject *second) {
    PyObject *result = NULL;
    if ((count < 1 || first) && (count < 2 || second))
        result =
            ext_call_untraced(function, (PyObject *[]){link->channel, first, second}, count + 1);
    Py_XDECREF(first);
    Py_XDECREF(second);
    return result;
}

/* Takes over what the channel gave. */
static tally_status take_blocks(PyObject *gathered, void *blocks, size_t size, tally_error *error) {
    bool is_copied = gathered && copy_blocks(gathered, blocks, size) == 0;
    Py_XDECREF(gathered);
    return is_copied ? TALLY_OK : report_exception(error);
}

/* The channel gets a copy, because an engine may hold on to the buffers of a failed collective. */
static PyObject *copy_of(const void *block, size_t block_size) {
    return PyBytes_FromStringAndSize(block, (Py_ssize_t)block_size);
}

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    static ext_untraced function = {{"steptally._backends", "all_gather", NULL}, NULL};
    const channel_link *link = self;
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *gathered = call_channel(&function, link, 1, copy_of(block, block_size), NULL);
    tally_status status = take_blocks(gathered, blocks, block_size * link->world_size, error);
    PyGILState_Release(lock);
    return status;
}

static tally_status start_swap(void *self, int peer, const void *block, size_t block_size,
                               tally_error *error) {
    static ext_untraced function = {{"steptally._backends", "start", NULL}, NULL};
    channel_link *link = self;
    link->received_size = block_size * (peer == TALLY_ALL_RANKS ? link->world_size : 1);
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *mine = copy_of(block, block_size);
    PyObject *whom = !mine                     ? NULL
                     : peer == TALLY_ALL_RANKS ? Py_BuildValue("")
                                               : PyLong_FromLong(peer);
    PyObject *result = call_channel(&function, link, 2, mine, whom);
    tally_status status = result ? TALLY_OK : report_exception(error);
    Py_XDECREF(result);
    PyGILState_Release(lock);
    return status;
}

static tally_status start_all_gather(void *self, const void *block, size_t block_size,
                                     tally_error *error) {
    return start_swap(self, TALLY_ALL_RANKS, block, block_size, error);
}

static tally_status is_done(void *self, bool *done, tally_error *error) {
    static ext_untraced function = {{"steptally._backends", "is_done", NULL}, NULL};
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *answer = call_channel(&function, self, 0, NULL, NULL);
    *done = answer == Py_True;
    tally_status status = answer ? TALLY_OK : report_exception(error);
    Py_XDECREF(answer);
    PyGILState_Release(lock);
    return status;
}

static tally_status finish(void *self, double waited, void *received, tally_error *error) {
    static ext_untraced function = {{"steptally._backends", "finish", NULL}, NULL};
    const channel_link *link = self;
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *gathered = call_channel(&function, link, 1, PyFloat_FromDouble(waited), NULL);
    tally_status status = take_blocks(gathered, received, link->received_size, error);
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
    int can_start;
    if (!transport->name || !take_int(PyObject_GetAttrString(channel, "can_start"), &can_start) ||
        !take_int(PyObject_GetAttrString(channel, "rank"), &transport->rank) ||
        !take_int(PyObject_GetAttrString(channel, "world_size"), &transport->world_size)) {
        free_link(link);
        return -1;
    }
    link->world_size = (size_t)transport->world_size;
    if (can_start) {
        transport->start_all_gather = start_all_gather;
        transport->start_swap = start_swap;
        transport->is_done = is_done;
        transport->finish = finish;
    }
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

/* The ranks that one will swap with, in order; none if a job of that size uses the all-gather. */
static PyObject *tree_peers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int rank, world_size, peers[TALLY_MOST_PEERS];
    if (!PyArg_ParseTuple(arguments, "ii", &rank, &world_size))
        return NULL;
    if (rank < 0 || rank >= world_size)
        return PyErr_Format(PyExc_ValueError, "there is no rank %d of %d", rank, world_size);
    int count = tally_tree_pays(world_size) ? tally_tree_peers(rank, world_size, peers) : 0;
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *peer = PyLong_FromLong(peers[i]);
        if (peer)
            PyList_SET_ITEM(list, i, peer);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyMethodDef functions[] = {
    {"_tree_peers", tree_peers, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int ext_add_transport(PyObject *module) { return PyModule_AddFunctions(module, functions); }
