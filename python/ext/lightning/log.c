/* _Log: what stands in for LightningModule.log.
 *
 * A call takes the first of three ways that it can:
 *   1. here, if Lightning has checked the same call before and the value is a usual one;
 *   2. `add`, in Python, for such a call with any other value;
 *   3. `check`, which is Lightning's own method, and gives back the entry that the call reached. */
#include "lightning/entry.h"

typedef struct log_method {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *attributes; /* Its __dict__, which lets it pass for the function. */
    PyObject *module;
    PyObject *module_attributes;
    PyObject *tensor_type;
    PyObject *add, *check;

    PyObject *trainer;           /* Under any other, the module logs as if this were not there. */
    PyObject *results, *reached; /* For `add` and `check` to keep their collection and entry in. */
    PyObject *checked;     /* A dict from a name to a list of the entries that it may reach now. */
    PyObject *hook;        /* The one that logged last. */
    PyObject *first_batch; /* None outside the batches. Unless False, a new hook resets entries. */
    PyObject *batch_size;  /* That of the current batch, once it has been inferred. */
} log_method;

static PyObject *parameters[EXT_LOG_PARAMETERS], *hook_attribute, *trainer_attribute, *element_size;

static int intern_names(void) {
    static const char *const names[EXT_LOG_PARAMETERS] = {
        "name",
        "value",
        "prog_bar",
        "logger",
        "on_step",
        "on_epoch",
        "reduce_fx",
        "enable_graph",
        "sync_dist",
        "sync_dist_group",
        "add_dataloader_idx",
        "batch_size",
        "metric_attribute",
        "rank_zero_only",
    };
    for (size_t i = 0; i < EXT_LOG_PARAMETERS; i++)
        if (!(parameters[i] = PyUnicode_InternFromString(names[i])))
            return -1;
    hook_attribute = PyUnicode_InternFromString("_current_fx_name");
    trainer_attribute = hook_attribute ? PyUnicode_InternFromString("_trainer") : NULL;
    element_size = trainer_attribute ? PyUnicode_InternFromString("element_size") : NULL;
    return element_size ? 0 : -1;
}

/* ---- Recognising a call ---- */

/* Either may be NULL. */
static bool is_same(PyObject *a, PyObject *b) {
    return a == b || (a && b && PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b) &&
                      PyUnicode_Compare(a, b) == 0);
}

static size_t place_of(PyObject *keyword) {
    for (size_t place = 0; place < EXT_LOG_PARAMETERS; place++)
        if (parameters[place] == keyword)
            return place;
    size_t place = 0;
    while (place < EXT_LOG_PARAMETERS && !is_same(parameters[place], keyword))
        place++;
    return place;
}

typedef struct call {
    PyObject *hook;
    PyObject *batch_size; /* NULL if none was given. */
    /* The batch size may change from call to call, so its place says only whether there is one. */
    PyObject *given[EXT_LOG_PARAMETERS];
} call;

/* False for a call that only Lightning can judge. All references are borrowed. */
static bool parse(const log_method *self, PyObject *const *args, Py_ssize_t count,
                  PyObject *keywords, call *parsed) {
    if (count < 1 || count > 1 + EXT_LOG_PARAMETERS || args[0] != self->module ||
        PyDict_GetItem(self->module_attributes, trainer_attribute) != self->trainer)
        return false;
    PyObject **given = parsed->given;
    for (Py_ssize_t i = 0; i < EXT_LOG_PARAMETERS; i++)
        given[i] = i + 1 < count ? args[i + 1] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        size_t place = place_of(PyTuple_GET_ITEM(keywords, i));
        if (place == EXT_LOG_PARAMETERS || given[place])
            return false;
        given[place] = args[count + i];
    }
    parsed->batch_size = given[EXT_LOG_BATCH_SIZE] == Py_None ? NULL : given[EXT_LOG_BATCH_SIZE];
    given[EXT_LOG_BATCH_SIZE] = parsed->batch_size ? Py_True : NULL;
    parsed->hook = PyDict_GetItem(self->module_attributes, hook_attribute);
    return parsed->hook && given[EXT_LOG_VALUE] && given[EXT_LOG_NAME] &&
           PyUnicode_CheckExact(given[EXT_LOG_NAME]);
}

static bool was_checked(const ext_entry *entry, const call *parsed) {
    for (size_t i = EXT_LOG_FIRST_OPTION; i < EXT_LOG_PARAMETERS; i++)
        if (!is_same(entry->options[i], parsed->given[i]))
            return false;
    return is_same(entry->hook, parsed->hook);
}

static ext_entry *find_entry(const log_method *self, const call *parsed) {
    if (!self->checked || (self->first_batch != Py_False && !is_same(self->hook, parsed->hook)))
        return NULL;
    PyObject *entries = PyDict_GetItem(self->checked, parsed->given[EXT_LOG_NAME]);
    Py_ssize_t count = entries && PyList_CheckExact(entries) ? PyList_GET_SIZE(entries) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *entry = PyList_GET_ITEM(entries, i);
        if (PyObject_TypeCheck(entry, &ext_entry_type) && was_checked((ext_entry *)entry, parsed))
            return (ext_entry *)entry;
    }
    return NULL;
}

static void hold(PyObject **place, PyObject *object) {
    Py_XINCREF(object);
    Py_XSETREF(*place, object);
}

/* ---- Reading a plain tensor. Each gives 1 if it did, 0 if it cannot, or -1. ---- */

/* For torch before 2.10, which does not lend a tensor's memory. */
static int ask_tensor(PyObject *tensor, tally_value *value, size_t *float_width) {
    PyObject *item = ext_item_on_cpu(tensor);
    if (!item)
        return PyErr_Occurred() ? -1 : 0;
    bool is_float = PyFloat_Check(item);
    bool is_read = (is_float || PyLong_Check(item)) && ext_scalar(item, value) == 0;
    Py_DECREF(item);
    if (!is_read || !is_float)
        return is_read;
    PyObject *width = PyObject_CallMethodNoArgs(tensor, element_size);
    *float_width = width ? PyLong_AsSize_t(width) : 0;
    Py_XDECREF(width);
    return PyErr_Occurred() ? -1 : 1;
}

/* `float_width`, in bytes, is set only for a floating dtype. */
static int read_tensor(PyObject *tensor, tally_value *value, size_t *float_width) {
    ext_elements elements;
    int found = ext_elements_of(tensor, &elements);
    if (found <= 0)
        return found < 0 ? -1 : ask_tensor(tensor, value, float_width);
    if (elements.count != 1)
        return 0;
    *value = ext_element(&elements, 0);
    if (elements.kind == EXT_FLOAT)
        *float_width = elements.width;
    return 1;
}

/* The same for a tensor on a device, of which it takes a snapshot. */
static int copy_tensor(PyObject *tensor, ext_operand *value, size_t *float_width) {
    ext_source source;
    int status = ext_source_of(tensor, &source);
    if (status > 0) {
        *float_width = source.float_width;
        status = ext_take_source(&source, value);
    }
    ext_release_source(&source);
    return status;
}

/* ---- The three ways. The first two give 1 if they took the value, 0 if not, or -1. ---- */

static int add_here(const log_method *self, ext_entry *entry, const call *parsed) {
    ext_operand value = {0};
    tally_value weight = tally_int(1);
    if (entry->needs_batch_size) {
        PyObject *size = parsed->batch_size ? parsed->batch_size : self->batch_size;
        if (!size || !PyLong_CheckExact(size) || ext_scalar(size, &weight) < 0 ||
            weight.kind != TALLY_INT || weight.as_int < 0)
            return 0;
    }
    PyObject *object = parsed->given[EXT_LOG_VALUE];
    bool is_number = !PyObject_TypeCheck(object, (PyTypeObject *)self->tensor_type);
    bool is_wide = entry->is_default_wide;
    if (is_number) {
        if (!PyFloat_Check(object) && !PyLong_Check(object))
            return 0;
        if (ext_scalar(object, &value.value) < 0)
            return -1;
    } else {
        size_t float_width = 0;
        int found = read_tensor(object, &value.value, &float_width);
        if (found == 0)
            found = copy_tensor(object, &value, &float_width);
        if (found <= 0)
            return found;
        if (float_width >= sizeof(float))
            is_wide = float_width == sizeof(double);
    }
    int status = ext_entry_add(entry, value, (ext_operand){weight, NULL});
    Py_XDECREF(value.snapshot);
    if (status < 0)
        return -1;
    entry->is_number = (char)is_number;
    entry->is_wide = (char)is_wide;
    entry->was_wide = (char)(entry->was_wide || is_wide);
    return 1;
}

static int add_in_python(const log_method *self, ext_entry *entry, const call *parsed) {
    PyObject *args[] = {(PyObject *)entry, parsed->given[EXT_LOG_VALUE],
                        parsed->batch_size ? parsed->batch_size : Py_None};
    PyObject *taken = PyObject_Vectorcall(self->add, args, Py_ARRAY_LENGTH(args), NULL);
    if (!taken)
        return -1;
    Py_DECREF(taken);
    return taken == Py_True;
}

/* With `parsed`, the entry remembers the call. */
static int check(const log_method *self, PyObject *const *args, size_t count, PyObject *keywords,
                 const call *parsed) {
    PyObject *reached = PyObject_Vectorcall(self->check, args, count, keywords);
    if (!reached)
        return -1;
    if (parsed && PyObject_TypeCheck(reached, &ext_entry_type)) {
        ext_entry *entry = (ext_entry *)reached;
        hold(&entry->hook, parsed->hook);
        for (size_t i = EXT_LOG_FIRST_OPTION; i < EXT_LOG_PARAMETERS; i++)
            hold(&entry->options[i], parsed->given[i]);
    }
    Py_DECREF(reached);
    return 0;
}

static PyObject *log_call(PyObject *object, PyObject *const *args, size_t count,
                          PyObject *keywords) {
    log_method *self = (log_method *)object;
    call parsed;
    if (!parse(self, args, PyVectorcall_NARGS(count), keywords, &parsed))
        return ext_none_unless(check(self, args, count, keywords, NULL));

    ext_entry *entry = find_entry(self, &parsed);
    Py_INCREF(parsed.hook);
    Py_XINCREF(entry);
    int status = entry && entry->is_plain ? add_here(self, entry, &parsed) : 0;
    if (status == 0 && entry)
        status = add_in_python(self, entry, &parsed);
    if (status == 0)
        status = check(self, args, count, keywords, &parsed);
    else if (status > 0)
        hold(&self->hook, parsed.hook);
    Py_XDECREF(entry);
    Py_DECREF(parsed.hook);
    return ext_none_unless(status);
}

/* ---- The type ---- */

#define REFERENCES(self)                                                                           \
    {                                                                                              \
        &(self)->attributes, &(self)->module, &(self)->module_attributes, &(self)->tensor_type,    \
            &(self)->add, &(self)->check, &(self)->checked, &(self)->hook, &(self)->first_batch,   \
            &(self)->batch_size, &(self)->trainer, &(self)->results, &(self)->reached              \
    }

static int log_traverse(PyObject *object, visitproc visit, void *arg) {
    PyObject **references[] = REFERENCES((log_method *)object);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(references); i++)
        Py_VISIT(*references[i]);
    return 0;
}

static int log_clear(PyObject *object) {
    PyObject **references[] = REFERENCES((log_method *)object);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(references); i++)
        hold(references[i], NULL);
    return 0;
}

static void log_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    log_clear(object);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *log_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *module, *tensor_type, *add, *checker;
    if (!PyArg_ParseTuple(args, "OO!OO", &module, &PyType_Type, &tensor_type, &add, &checker))
        return NULL;
    log_method *self = (log_method *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->vectorcall = log_call;
    hold(&self->module, module);
    hold(&self->tensor_type, tensor_type);
    hold(&self->add, add);
    hold(&self->check, checker);
    if (!(self->module_attributes = PyObject_GenericGetDict(module, NULL)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

#define MEMBER(name)                                                                               \
    { #name, T_OBJECT, offsetof(log_method, name), 0, NULL }

static PyMemberDef members[] = {
    MEMBER(trainer), MEMBER(results),     MEMBER(reached),    MEMBER(checked),
    MEMBER(hook),    MEMBER(first_batch), MEMBER(batch_size), {0}};

static PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL}, {0}};

static PyTypeObject log_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "steptally._core._Log",
    .tp_basicsize = sizeof(log_method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(log_method, vectorcall),
    .tp_dictoffset = offsetof(log_method, attributes),
    .tp_call = PyVectorcall_Call,
    .tp_new = log_new,
    .tp_dealloc = log_dealloc,
    .tp_traverse = log_traverse,
    .tp_clear = log_clear,
    .tp_members = members,
    .tp_getset = attributes,
};

int ext_add_lightning(PyObject *module) {
    return intern_names() < 0 || PyModule_AddType(module, &ext_entry_type) < 0
               ? -1
               : PyModule_AddType(module, &log_type);
}
