/* The base of SummaryWriter: add_scalar, which training loops call far more than all else. */
#include "run/object.h"

#include <structmember.h>

typedef struct scalar_writer {
    PyObject_HEAD
    PyObject *run; /* The latest that the subclass's `_opened` gave, or NULL. */
} scalar_writer;

static PyTypeObject *run_type;

enum { TAG, VALUE, STEP, TIME, NEW_STYLE, DOUBLE_PRECISION, PARAMETER_COUNT };

/* False if they do not fit. `given` starts as all NULL. */
static bool match(PyObject *const *args, Py_ssize_t count, PyObject *keywords, PyObject **given) {
    static const char *const names[PARAMETER_COUNT] = {
        "tag", "scalar_value", "global_step", "walltime", "new_style", "double_precision"};
    if (count > PARAMETER_COUNT)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        given[i] = args[i];
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        Py_ssize_t place = count;
        while (place < PARAMETER_COUNT &&
               PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), names[place]) != 0)
            place++;
        if (place == PARAMETER_COUNT)
            return false;
        given[place] = args[count + i];
    }
    return given[TAG] && given[VALUE];
}

/* As int() does, so a fraction is cut off. */
static int step_of(PyObject *given, int64_t *step) {
    *step = 0;
    if (!given || given == Py_None)
        return 0;
    PyObject *whole = PyNumber_Long(given);
    if (!whole)
        return ext_explain("cannot use that global_step");
    int overflow;
    *step = PyLong_AsLongLongAndOverflow(whole, &overflow);
    Py_DECREF(whole);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "global_step must be within int64, not %.100R", given);
    return overflow ? -1 : 0;
}

static bool is_open(PyObject *run) {
    return run && Py_IS_TYPE(run, run_type) && ((ext_run *)run)->base.state == EXT_OPEN;
}

/* A new reference to an open run, with its turn. Another thread may close one meanwhile. */
static ext_run *take_run(scalar_writer *self) {
    for (;;) {
        if (!is_open(self->run)) {
            PyObject *opened = PyObject_CallMethod((PyObject *)self, "_opened", NULL);
            if (!opened)
                return NULL;
            Py_DECREF(opened);
            continue;
        }
        ext_run *run = (ext_run *)self->run;
        Py_INCREF(run);
        if (!run->base.turn) { /* It keeps the GIL, so it need not queue behind those that wait. */
            run->base.turn = PyThread_get_thread_ident();
            return run;
        }
        PyObject *done = NULL;
        if (ext_take_turn(&run->base, "add_scalar") == 0) {
            if (run->base.state == EXT_OPEN)
                return run;
            done = ext_end_turn(&run->base, TALLY_OK, NULL);
        }
        Py_DECREF(run);
        if (!done)
            return NULL;
        Py_DECREF(done);
    }
}

static PyObject *add_scalar(scalar_writer *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    PyObject *given[PARAMETER_COUNT] = {0};
    if (!match(args, count, keywords, given))
        return PyErr_Format(PyExc_TypeError,
                            "add_scalar() takes tag and scalar_value, and perhaps global_step, "
                            "walltime, new_style and double_precision, each once");
    int64_t step;
    if (ext_check_name(given[TAG]) < 0 || step_of(given[STEP], &step) < 0)
        return NULL;
    tally_value value;
    const char *tag = ext_text(given[TAG], "the name");
    if (!tag || ext_scalar(given[VALUE], &value) < 0)
        return ext_none_unless(ext_refuse(given[TAG], ""));
    bool has_time = given[TIME] && given[TIME] != Py_None;
    double time = has_time ? PyFloat_AsDouble(given[TIME]) : 0;
    if (has_time && PyErr_Occurred())
        return ext_none_unless(ext_explain("cannot use that walltime"));

    ext_run *run = take_run(self);
    if (!run)
        return NULL;
    tally_error error;
    tally_status status = tally_run_hold_aside(run->core, (tally_string){tag, strlen(tag)}, value,
                                               step, has_time ? &time : NULL, &error);
    PyObject *done = ext_end_turn(&run->base, status, &error);
    Py_DECREF(run);
    return done;
}

/* A run holds nothing of its writer's, so there is no cycle to collect. */
static void writer_dealloc(PyObject *object) {
    Py_XDECREF(((scalar_writer *)object)->run);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    EXT_METHOD(
        "add_scalar", add_scalar, EXT_FAST,
        ", /, tag, scalar_value, global_step=None, walltime=None, new_style=False, "
        "double_precision=False",
        "Adds a point to the series `tag`. It is exact, whatever the last two arguments say."),
    {0},
};

static PyMemberDef members[] = {{"_run", T_OBJECT, offsetof(scalar_writer, run), 0, NULL}, {0}};

static PyTypeObject writer_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._ScalarWriter",
    .tp_basicsize = sizeof(scalar_writer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = writer_dealloc,
    .tp_methods = methods,
    .tp_members = members,
};

int ext_add_scalar_writer(PyObject *module) {
    run_type = (PyTypeObject *)PyObject_GetAttrString(module, "Run");
    return run_type ? PyModule_AddType(module, &writer_type) : -1;
}
