/* Run.log_dict: nested mappings, flattened and logged whole or not at all. */
#include "reducer/log.h"

enum { MAX_NESTING = 64, MAX_ITEMS = 1 << 22, USUAL_ITEMS = 32 };

typedef struct item_list {
    ext_item *items;
    size_t count, capacity;
    size_t mappings; /* Those that share their parts can be countless, and hold no value. */
    size_t sources;  /* At least as many as there are items with a source. */
    ext_options options;
    ext_item usual[USUAL_ITEMS];
} item_list;

static int grow(item_list *list) {
    if (list->capacity >= MAX_ITEMS) {
        PyErr_Format(PyExc_ValueError, "log_dict() takes at most %d values", MAX_ITEMS);
        return -1;
    }
    ext_item *items = PyMem_New(ext_item, 2 * list->capacity);
    if (!items) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(items, list->items, list->count * sizeof *items);
    if (list->items != list->usual)
        PyMem_Free(list->items);
    list->items = items;
    list->capacity *= 2;
    return 0;
}

static int collect_value(item_list *list, PyObject *name, PyObject *value) {
    if (list->count == list->capacity && grow(list) < 0)
        return -1;
    ext_item *item = &list->items[list->count++];
    Py_INCREF(name);
    *item = (ext_item){.name = name};
    if (PyFloat_CheckExact(value))
        item->value.value = tally_float(PyFloat_AS_DOUBLE(value));
    else if (ext_operand_or_source(value, &item->value, &item->source) < 0)
        return ext_refuse(name, "");
    list->sources += item->source.array != NULL;
    return ext_complete_item(item, value, list->options);
}

/* Below the top, a key may be an int, such as the number of a class. */
static PyObject *name_under(PyObject *prefix, PyObject *key) {
    if (!prefix)
        return ext_name(key);
    PyObject *level = PyIndex_Check(key) ? PyNumber_ToBase(key, 10) : ext_name(key);
    PyObject *name = level ? PyUnicode_FromFormat("%U/%U", prefix, level) : NULL;
    if (!name)
        ext_refuse(prefix, "");
    Py_XDECREF(level);
    return name;
}

static int collect(item_list *list, PyObject *mapping, PyObject *prefix, int depth) {
    if (depth == MAX_NESTING) {
        PyErr_Format(PyExc_ValueError, "it is nested %d deep, or contains itself", MAX_NESTING);
        return ext_refuse(prefix, "");
    }
    if (++list->mappings > MAX_ITEMS) {
        PyErr_Format(PyExc_ValueError, "log_dict() takes at most %d mappings", MAX_ITEMS);
        return -1;
    }
    PyObject *pairs = NULL, *dict = mapping, *key, *value;
    if (!PyDict_CheckExact(mapping)) {
        pairs = PyMapping_Items(mapping);
        dict = pairs ? PyObject_CallOneArg((PyObject *)&PyDict_Type, pairs) : NULL;
        Py_XDECREF(pairs);
        if (!dict)
            return -1;
    }
    int status = 0;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(dict, &position, &key, &value);) {
        Py_INCREF(key);
        Py_INCREF(value);
        PyObject *name = name_under(prefix, key);
        status = !name                   ? -1
                 : ext_is_mapping(value) ? collect(list, value, name, depth + 1)
                                         : collect_value(list, name, value);
        Py_XDECREF(name);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    if (dict != mapping)
        Py_DECREF(dict);
    return status;
}

static PyObject *first_name(const item_list *list) {
    return list->count ? list->items[0].name : NULL;
}

static int refuse_weight(const item_list *list) {
    return ext_refuse(first_name(list), " with that weight");
}

static ext_item *item_of(ext_operand *value) {
    return (ext_item *)((char *)value - offsetof(ext_item, value));
}

/* The weight is the item after the last. */
static ext_item *item_at(const item_list *list, ext_item *weight, size_t index) {
    return index < list->count ? &list->items[index] : weight;
}

/* Copies the source of item `first` together with all later ones that are like it. `operands` has
 * room for them. Returns as ext_take_sources does. */
static int take_alike(const item_list *list, ext_item *weight, size_t first,
                      ext_operand **operands) {
    const ext_source *model = &item_at(list, weight, first)->source;
    Py_ssize_t count = 0;
    for (size_t i = first; i <= list->count; i++) {
        ext_item *item = item_at(list, weight, i);
        if (item->source.array && ext_are_alike(model, &item->source))
            operands[count++] = &item->value;
    }
    PyObject *arrays = PyTuple_New(count);
    if (!arrays)
        return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_INCREF(item_of(operands[i])->source.array);
        PyTuple_SET_ITEM(arrays, i, item_of(operands[i])->source.array);
    }
    int status = ext_take_sources(model, arrays, operands);
    Py_DECREF(arrays);
    for (Py_ssize_t i = 0; status > 0 && i < count; i++)
        ext_release_source(&item_of(operands[i])->source);
    return status;
}

static int take_sources(const item_list *list, ext_item *weight) {
    ext_operand **operands = PyMem_New(ext_operand *, list->sources + 1);
    int status = operands ? 1 : -1;
    if (!operands)
        PyErr_NoMemory();
    for (size_t i = 0; status >= 0 && i <= list->count; i++) {
        ext_item *item = item_at(list, weight, i);
        if (status > 0 && item->source.array) /* Once that has declined, the rest go one by one. */
            status = take_alike(list, weight, i, operands);
        if (status == 0 && item->source.array &&
            ext_operand_of_source(&item->source, &item->value) < 0)
            status = item == weight ? refuse_weight(list) : ext_refuse(item->name, "");
    }
    PyMem_Free(operands);
    return status < 0 ? -1 : 0;
}

/* Completes the values and the weight, whose `object` may be NULL. */
static int complete(const item_list *list, PyObject *object, ext_item *weight) {
    if (object && ext_operand_or_source(object, &weight->value, &weight->source) < 0)
        return refuse_weight(list);
    if ((list->sources || weight->source.array) && take_sources(list, weight) < 0)
        return -1;
    return ext_check_weight(first_name(list), object, weight->value);
}

PyObject *ext_reducer_log_dict(ext_logging *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    static const ext_signature signature = {
        "log_dict", 1, 1, {EXT_KEY_VALUES}, EXT_OPTION_KEYS | 1 << EXT_KEY_VALUES};
    ext_arguments given;
    if (ext_parse_arguments(&signature, args, count, keywords, &given) < 0)
        return NULL;
    PyObject *values = given.values[EXT_KEY_VALUES];
    if (!ext_is_mapping(values))
        return PyErr_Format(PyExc_TypeError, "log_dict() takes a mapping, not a value of type %s",
                            Py_TYPE(values)->tp_name);
    item_list list;
    list.items = list.usual;
    list.count = list.mappings = list.sources = 0;
    list.capacity = USUAL_ITEMS;
    list.options = given.options;
    ext_item weight = {.value = {tally_int(1), NULL}};

    int status = collect(&list, values, NULL, 0);
    if (status == 0)
        status = complete(&list, ext_argument(&given, EXT_KEY_WEIGHT), &weight);
    if (status == 0)
        status = ext_log_items(self->scope, list.items, list.count, weight.value, given.options);

    ext_release_item(&weight);
    for (size_t i = 0; i < list.count; i++)
        ext_release_item(&list.items[i]);
    if (list.items != list.usual)
        PyMem_Free(list.items);
    return ext_none_unless(status);
}
