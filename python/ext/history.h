/* What the files behind steptally.read share. */
#ifndef EXT_HISTORY_H
#define EXT_HISTORY_H

#include "module.h"
#include "steptally/read.h"

typedef enum ext_attached { EXT_HISTOGRAMS, EXT_MEDIA } ext_attached;

typedef struct ext_history {
    PyObject_HEAD
    tally_history *held;
    PyObject *owner;   /* A capsule that frees `held`, once no column needs it either. */
    PyObject *numbers; /* A dict of each series' number by its name. */
    PyObject *path;
    PyObject *format;
    PyObject *run_id;
    PyObject *status;
    PyObject *config;
    PyObject *events;
    PyObject *parent;
    PyObject *attached[2]; /* By ext_attached; NULL until fetched. */
    tally_reader *reader;  /* Until both are. */
    bool is_fetching;
} ext_history;

int ext_add_series(PyObject *module);

/* A tally_progress_hook for a thread without the GIL, whose saved state `context` points to. */
bool ext_check_signals(void *context, double fraction);

/* Each gives a new reference, or NULL with an exception set. */
PyObject *ext_history_read(PyObject *path, bool with_superseded); /* `path` is a str. */
PyObject *ext_history_setting(const tally_setting *setting);
PyObject *ext_series_new(ext_history *history, PyObject *name, uint32_t number);
PyObject *ext_history_config(const tally_setting *settings, size_t count);
PyObject *ext_history_to_pandas(PyObject *self, PyObject *unused);
PyObject *ext_history_arrow_stream(PyObject *self, PyObject *arguments, PyObject *keywords);

/* Borrowed, or NULL with an exception set. */
PyObject *ext_history_attached(ext_history *self, ext_attached which);
/* It fetches nothing. `name` is a str. */
bool ext_history_has_attached(const ext_history *self, ext_attached which, PyObject *name);
int ext_history_fetch_if_small(ext_history *self);

/* What __reduce__ gives. Takes over `arguments`, which may be NULL. Pickles hold the name of the
 * module's `function`, so it must stay. */
static inline PyObject *ext_reduced(const char *function, PyObject *arguments) {
    return arguments ? Py_BuildValue("NN", ext_import("steptally._core", function), arguments)
                     : NULL;
}

/* Text from a file, with U+FFFD for any byte that is not UTF-8. */
static inline PyObject *ext_history_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

/* Takes over `key` and `value`, which may be NULL with an exception set. 0, or -1 with one set. */
static inline int ext_put_entry(PyObject *dict, PyObject *key, PyObject *value) {
    int status = key && value ? PyDict_SetItem(dict, key, value) : -1;
    Py_XDECREF(key);
    Py_XDECREF(value);
    return status;
}

/* Takes over `entry`, which may be NULL. */
static inline int ext_append(PyObject *list, PyObject *entry) {
    int status = entry ? PyList_Append(list, entry) : -1;
    Py_XDECREF(entry);
    return status;
}

/* Adds a note to the events, and warns of it. */
static inline int ext_history_note(ext_history *self, const tally_note *note) {
    if (ext_append(self->events, Py_BuildValue("{sssOsOss}", "kind", note->kind, "step", Py_None,
                                               "wall_time", Py_None, "message", note->message)) < 0)
        return -1;
    return strcmp(note->kind, "info") != 0 ? PyErr_WarnEx(ext_Warning, note->message, 1) : 0;
}

#endif
