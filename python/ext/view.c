/* The view's board and page, for the server. Answers are computed without the GIL. */
#include "module.h"

#include "base/utf8.h"
#include "view/answers.h"
#include "view/page.h"

typedef struct board_object {
    PyObject_HEAD
    tally_board *board;
} board_object;

static PyObject *board_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *root;
    if (!PyArg_ParseTuple(arguments, "O&", PyUnicode_FSConverter, &root))
        return NULL;
    board_object *self = (board_object *)type->tp_alloc(type, 0);
    tally_error error;
    tally_status status = TALLY_OK;
    if (self) {
        PyThreadState *thread = PyEval_SaveThread();
        status = tally_board_watch(PyBytes_AS_STRING(root), &self->board, &error);
        PyEval_RestoreThread(thread);
    }
    Py_DECREF(root);
    if (status == TALLY_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return ext_raise(&error);
}

static void board_free(PyObject *self) {
    tally_board_free(((board_object *)self)->board);
    Py_TYPE(self)->tp_free(self);
}

typedef struct parameters {
    PyObject *pairs; /* A tuple, which keeps the texts alive. */
    tally_parameter *items;
    size_t count;
} parameters;

static void free_parameters(parameters *given) {
    Py_XDECREF(given->pairs);
    PyMem_Free(given->items);
}

static bool take_parameters(PyObject *sequence, parameters *given) {
    given->pairs = PySequence_Tuple(sequence);
    if (!given->pairs)
        return false;
    given->count = (size_t)PyTuple_GET_SIZE(given->pairs);
    given->items = PyMem_Calloc(given->count + 1, sizeof *given->items);
    if (!given->items)
        return PyErr_NoMemory() != NULL;
    for (size_t index = 0; index < given->count; index++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(given->pairs, index), "ss", &given->items[index].key,
                              &given->items[index].value))
            return false;
    return true;
}

/* A message may quote a path or a parameter, whose bytes need not be UTF-8. */
static PyObject *refuse(tally_error *error) {
    tally_utf8_make_printable(error->message);
    if (error->status != TALLY_UNSUPPORTED)
        return ext_raise(error);
    PyErr_SetString(PyExc_LookupError, error->message);
    return NULL;
}

static PyObject *board_answer(PyObject *self, PyObject *arguments) {
    const char *route;
    PyObject *sequence;
    TALLY_SCOPED(free_parameters) parameters given = {0};
    if (!PyArg_ParseTuple(arguments, "sO", &route, &sequence) || !take_parameters(sequence, &given))
        return NULL;
    TALLY_SCOPED(tally_buffer_free) tally_buffer out = {0};
    tally_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tally_status status = tally_board_answer(((board_object *)self)->board, route, given.items,
                                             given.count, &out, &error);
    PyEval_RestoreThread(thread);
    return status == TALLY_OK ? PyBytes_FromStringAndSize((char *)out.data, (Py_ssize_t)out.length)
                              : refuse(&error);
}

static bool send_part(void *send, const void *bytes, size_t count) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(send, "y#", bytes, (Py_ssize_t)count);
    bool is_sent = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return is_sent;
}

static PyObject *board_csv(PyObject *self, PyObject *arguments) {
    PyObject *sequence, *send;
    TALLY_SCOPED(free_parameters) parameters given = {0};
    if (!PyArg_ParseTuple(arguments, "OO", &sequence, &send) || !take_parameters(sequence, &given))
        return NULL;
    tally_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tally_status status = tally_board_csv(((board_object *)self)->board, given.items, given.count,
                                          send_part, send, &error);
    PyEval_RestoreThread(thread);
    return status == TALLY_OK ? ext_none_unless(0) : refuse(&error);
}

static PyTypeObject board_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Board",
    .tp_basicsize = sizeof(board_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_doc = "The runs under a folder, kept up to date. src/view/answers.h has its answers.",
    .tp_new = board_new,
    .tp_dealloc = board_free,
    .tp_methods = (PyMethodDef[]){{"answer", board_answer, METH_VARARGS, NULL},
                                  {"csv", board_csv, METH_VARARGS, NULL},
                                  {NULL, NULL, 0, NULL}},
};

static PyObject *live_page(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer page = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer policy = {0};
    tally_put_page(&page, NULL);
    tally_put_page_policy(&policy, true);
    if (!tally_buffer_text(&page) || !tally_buffer_text(&policy))
        return PyErr_NoMemory();
    return Py_BuildValue("ys", page.data, policy.data);
}

static PyMethodDef functions[] = {
    {"_live_page", live_page, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int ext_add_view(PyObject *module) {
    return PyModule_AddType(module, &board_type) < 0 ? -1
                                                     : PyModule_AddFunctions(module, functions);
}
