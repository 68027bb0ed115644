/* Run.timer. A timer keeps nothing of the blocks that it is in, so any number of threads and calls
 * may be inside one at once. */
#include "base/array.h"
#include "base/clock.h"
#include "reducer/log.h"

typedef struct timer_object {
    PyObject_HEAD
    PyObject *owner;    /* A Run, or the run of an adapter. */
    PyObject *keywords; /* For an adapter's run, by which it finds the scope; else NULL. */
    PyObject *name;
    PyObject *device; /* NULL for the host's clock. */
    ext_options options;
} timer_object;

/* A time on the host, or an owned event. */
typedef struct moment {
    double seconds;
    PyObject *event;
} moment;

/* A `with` that has not ended. It owns its timer. */
typedef struct block {
    timer_object *timer;
    unsigned long thread;
    moment start;
} block;

/* Oldest first. Nothing runs Python while it holds a pointer into them. */
static block *blocks;
static size_t block_count, block_capacity;

static int take_moment(const timer_object *self, moment *now) {
    static ext_untraced record = {{"steptally._timer", "record_event", NULL}, NULL};
    *now = (moment){tally_steady_time(), NULL};
    if (self->device && !(now->event = ext_call_untraced(&record, &self->device, 1)))
        return ext_refuse(self->name, "");
    return 0;
}

static PyObject *timer_enter(timer_object *self, PyObject *Py_UNUSED(nothing)) {
    moment start;
    if (take_moment(self, &start) < 0)
        return NULL;
    if (!TALLY_RESERVE(blocks, block_capacity, block_count + 1)) {
        Py_XDECREF(start.event);
        return PyErr_NoMemory();
    }
    Py_INCREF(self);
    blocks[block_count++] = (block){self, PyThread_get_thread_ident(), start};
    Py_RETURN_NONE;
}

/* This thread's innermost; or another's, for a generator that has moved between threads. */
static block *block_to_end(const timer_object *self) {
    unsigned long thread = PyThread_get_thread_ident();
    block *found = NULL;
    for (size_t i = block_count; i-- && !(found && found->thread == thread);)
        if (blocks[i].timer == self && (!found || blocks[i].thread == thread))
            found = &blocks[i];
    return found;
}

/* The oldest block that counts the same time as `like`. */
static block *oldest_like(const block *like) {
    for (size_t i = 0; i < block_count; i++) {
        const timer_object *its = blocks[i].timer, *own = like->timer;
        if (blocks[i].thread == like->thread && its->owner == own->owner &&
            !its->device == !own->device &&
            (its->name == own->name || !PyUnicode_Compare(its->name, own->name)))
            return &blocks[i];
    }
    return NULL;
}

static int log_in(ext_scope *scope, const timer_object *self, moment start, moment end) {
    static ext_untraced span = {{"steptally._timer", "span_between", NULL}, NULL};
    PyObject *value = self->device
                          ? ext_call_untraced(&span, (PyObject *[]){start.event, end.event}, 2)
                          : PyFloat_FromDouble(end.seconds - start.seconds);
    if (!value)
        return -1;
    int status =
        self->device
            ? ext_log_items(scope, &(ext_item){.name = self->name, .value.snapshot = value}, 1,
                            (ext_operand){tally_int(1), NULL}, self->options)
            : ext_log(scope, self->name, value, NULL, self->options);
    Py_DECREF(value);
    return status;
}

static int log_between(const timer_object *self, moment start, moment end) {
    if (!self->keywords)
        return log_in(((ext_logging *)self->owner)->scope, self, start, end);
    PyObject *scope = PyObject_CallMethod(self->owner, "_scope_for_timer", "O", self->keywords);
    int status = scope ? log_in(((ext_logging *)scope)->scope, self, start, end) : -1;
    Py_XDECREF(scope);
    return status;
}

/* A thread's time in a section counts once: a block inside an older one logs nothing, and one that
 * outlasts the older, as a coroutine's may, starts where that has ended. */
static int end_block(timer_object *self) {
    moment end;
    int status = take_moment(self, &end);
    block *found = block_to_end(self);
    if (!found) {
        Py_XDECREF(end.event);
        if (status == 0)
            PyErr_Format(ext_Error, "the timer of %R has not been entered", self->name);
        return -1;
    }
    bool logs = status == 0 && oldest_like(found) == found;
    block ended = *found;
    memmove(found, found + 1, (size_t)(blocks + --block_count - found) * sizeof *found);
    block *heir = logs ? oldest_like(&ended) : NULL;
    if (heir) {
        PyObject *replaced = heir->start.event;
        Py_XINCREF(end.event);
        heir->start = end;
        Py_XDECREF(replaced);
    }
    if (logs)
        status = log_between(self, ended.start, end);
    Py_XDECREF(ended.start.event);
    Py_XDECREF(end.event);
    Py_DECREF(ended.timer);
    return status;
}

static PyObject *timer_exit(timer_object *self, PyObject *const *args, Py_ssize_t count) {
    int status = end_block(self);
    /* The block's own exception comes first, and may be why the run takes no more. */
    if (status < 0 && count && args[0] != Py_None && !ext_is_interrupted()) {
        PyErr_Clear();
        status = 0;
    }
    return ext_none_unless(status);
}

static PyObject *timer_call(PyObject *self, PyObject *args, PyObject *keywords) {
    static ext_function decorate = {"steptally._timer", "decorate", NULL};
    static char *names[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:timer", names, &function))
        return NULL;
    return ext_call(&decorate, (PyObject *[]){self, function}, 2);
}

static int timer_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(((timer_object *)object)->owner);
    return 0;
}

static void timer_dealloc(PyObject *object) {
    timer_object *self = (timer_object *)object;
    PyObject_GC_UnTrack(object);
    Py_DECREF(self->owner);
    Py_XDECREF(self->keywords);
    Py_XDECREF(self->name);
    Py_XDECREF(self->device);
    PyObject_GC_Del(object);
}

static PyTypeObject timer_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Timer",
    .tp_basicsize = sizeof(timer_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = timer_dealloc,
    .tp_traverse = timer_traverse,
    .tp_call = timer_call,
    .tp_methods =
        (PyMethodDef[]){EXT_METHOD("__enter__", timer_enter, METH_NOARGS, ", /", ""),
                        EXT_METHOD("__exit__", timer_exit, METH_FASTCALL, ", /, *exception", ""),
                        {0}},
};

/* ---- Making one ---- */

/* From sections to the names of their metrics, so that a loop makes each name once. */
static PyObject *known_names;

static PyObject *name_for(PyObject *section) {
    enum { MOST_KNOWN = 4096 };
    PyObject *name =
        PyUnicode_CheckExact(section) ? PyDict_GetItemWithError(known_names, section) : NULL;
    if (name) {
        Py_INCREF(name);
        return name;
    }
    if (ext_check_name(section) < 0)
        return NULL;
    if (!PyUnicode_GET_LENGTH(section))
        return PyErr_Format(PyExc_ValueError, "a timer's name must not be empty");
    if (PyDict_GET_SIZE(known_names) >= MOST_KNOWN)
        PyDict_Clear(known_names);
    name = PyUnicode_FromFormat("time/%U", section);
    if (name && PyUnicode_CheckExact(section) && PyDict_SetItem(known_names, section, name) < 0)
        Py_CLEAR(name);
    return name;
}

static ext_options timer_options(const ext_arguments *given) {
    ext_options options = given->options;
    if (!ext_argument(given, EXT_KEY_REDUCE))
        options = (options & ~(ext_options)EXT_REDUCERS) | TALLY_SUM;
    if (!ext_argument(given, EXT_KEY_ACROSS) && !(options & (TALLY_TOTAL | TALLY_HISTOGRAM)))
        options |= TALLY_ACROSS_MEAN_AND_SPREAD << EXT_ACROSS_SHIFT;
    return options;
}

static int set_device(timer_object *self, PyObject *given) {
    static ext_untraced find = {{"steptally._timer", "device_with_events", NULL}, NULL};
    if (!given || given == Py_None)
        return 0;
    if (!(self->device = ext_call_untraced(&find, &given, 1)))
        return ext_refuse(self->name, "");
    if (self->device == Py_None)
        Py_CLEAR(self->device);
    return 0;
}

static PyObject *new_timer(PyObject *owner, PyObject *adapters_keywords, PyObject *const *args,
                           Py_ssize_t count, PyObject *keywords) {
    enum { UNUSED_KEYS = 1 << EXT_KEY_WEIGHT | 1 << EXT_KEY_ENABLE_GRAPH };
    static const ext_signature signature = {"timer",
                                            1,
                                            1,
                                            {EXT_KEY_NAME},
                                            (EXT_OPTION_KEYS & ~UNUSED_KEYS) | 1 << EXT_KEY_NAME |
                                                1 << EXT_KEY_DEVICE};
    ext_arguments given;
    if (ext_parse_arguments(&signature, args, count, keywords, &given) < 0)
        return NULL;
    timer_object *self = PyObject_GC_New(timer_object, &timer_type);
    if (!self)
        return NULL;
    Py_INCREF(owner);
    Py_XINCREF(adapters_keywords);
    *self =
        (timer_object){self->ob_base, owner, adapters_keywords, .options = timer_options(&given)};
    PyObject_GC_Track(self);
    if (!(self->name = name_for(given.values[EXT_KEY_NAME])) ||
        set_device(self, ext_argument(&given, EXT_KEY_DEVICE)) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

PyObject *ext_reducer_timer(ext_logging *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    return new_timer((PyObject *)self, NULL, args, count, keywords);
}

static PyObject *adapter_timer(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    if (count < 2)
        return PyErr_Format(PyExc_TypeError, "_adapter_timer() needs a run and its options");
    return new_timer(args[0], args[1], args + 2, count - 2, keywords);
}

int ext_add_timer(PyObject *module) {
    static PyMethodDef functions[] = {
        {"_adapter_timer", (PyCFunction)(void (*)(void))adapter_timer, EXT_FAST,
         "_adapter_timer(run, options, /, *arguments, **keywords)\n--\n\n"
         "A timer that asks the run for its scope at the end of each block."},
        {0}};
    if (!known_names && !(known_names = PyDict_New()))
        return -1;
    return PyModule_AddType(module, &timer_type) < 0 ? -1
                                                     : PyModule_AddFunctions(module, functions);
}
