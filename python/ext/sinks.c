#include "sinks.h"

#include "sinks/catalog.h"

tally_status ext_sink_named(const char *name, tally_sink *sink, tally_error *error) {
    if (!tally_sink_needs_python(name))
        return tally_sink_named(name, sink, error);
    const char *project = tally_sink_argument(name, "wandb");
    return project ? ext_wandb_sink(project, sink, error)
                   : ext_mlflow_sink(tally_sink_argument(name, "mlflow"), sink, error);
}

static bool has_log_metrics(PyObject *object) {
    return !PyUnicode_Check(object) && ext_has_attribute(object, "log_metrics");
}

static int add_name(ext_sinks *sinks, PyObject *item) {
    Py_ssize_t length;
    const char *name = PyUnicode_AsUTF8AndSize(item, &length);
    if (!name)
        return -1;
    if (strlen(name) != (size_t)length) {
        PyErr_SetString(PyExc_ValueError, "the name of a sink cannot hold a NUL character");
        return -1;
    }
    if (!tally_sink_needs_python(name)) {
        sinks->names[sinks->name_count++] = name;
        return 0;
    }
    tally_error error;
    if (ext_sink_named(name, sinks->custom[sinks->custom_count], &error) != TALLY_OK) {
        ext_raise(&error);
        return -1;
    }
    sinks->custom_count++;
    return 0;
}

static int add_sink(ext_sinks *sinks, PyObject *item, int global_rank) {
    if (PyUnicode_Check(item))
        return add_name(sinks, item);
    if (PyType_Check(item)) {
        PyErr_Format(PyExc_TypeError, "the sink %s is a class; pass an instance of it",
                     ((PyTypeObject *)item)->tp_name);
        return -1;
    }
    if (!has_log_metrics(item)) {
        PyErr_Format(PyExc_TypeError,
                     "a sink is a name such as \"csv\", or an object with log_metrics(metrics, "
                     "step), not %s",
                     Py_TYPE(item)->tp_name);
        return -1;
    }
    if (ext_object_sink(item, global_rank, sinks->custom[sinks->custom_count]) < 0)
        return -1;
    sinks->custom_count++;
    return 0;
}

/* A new tuple. */
static PyObject *items_of(PyObject *argument) {
    if (!argument || argument == Py_None)
        return PyTuple_New(0);
    bool is_iterable = Py_TYPE(argument)->tp_iter || PySequence_Check(argument);
    if (!is_iterable || PyUnicode_Check(argument) || PyBytes_Check(argument) ||
        has_log_metrics(argument))
        return PyTuple_Pack(1, argument);
    return PySequence_Tuple(argument);
}

int ext_sinks_parse(ext_sinks *sinks, PyObject *argument, int global_rank,
                    tally_run_options *options) {
    *sinks = (ext_sinks){.items = items_of(argument)};
    if (!sinks->items)
        return -1;
    size_t count = (size_t)PyTuple_GET_SIZE(sinks->items);
    sinks->names = (const char **)PyMem_Calloc(count, sizeof(char *));
    sinks->custom = (tally_sink **)PyMem_Calloc(count, sizeof(tally_sink *));
    sinks->tables = PyMem_Calloc(count, sizeof(tally_sink));
    if (!sinks->names || !sinks->custom || !sinks->tables) {
        PyErr_NoMemory();
        return -1;
    }
    int status = 0;
    for (size_t index = 0; status == 0 && index < count; index++) {
        sinks->custom[index] = &sinks->tables[index];
        status = add_sink(sinks, PyTuple_GET_ITEM(sinks->items, index), global_rank);
    }
    if (status < 0) {
        for (size_t index = 0; index < sinks->custom_count; index++)
            sinks->tables[index].release(sinks->tables[index].self);
        return -1;
    }
    options->sinks = sinks->names;
    options->sink_count = sinks->name_count;
    options->custom_sinks = (const tally_sink *const *)sinks->custom;
    options->custom_sink_count = sinks->custom_count;
    return 0;
}

void ext_sinks_free(ext_sinks *sinks) {
    PyMem_Free((void *)sinks->names);
    PyMem_Free((void *)sinks->custom);
    PyMem_Free(sinks->tables);
    Py_XDECREF(sinks->items);
}
