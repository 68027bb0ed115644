/* History.histograms and History.media. Large contents stay in the file until they are asked for.
 */
#include "attachments.h"
#include "history.h"
#include "history/history.h"

/* Up to this many bytes are fetched at once, so that most histories keep no file open. */
enum { FETCHED_AT_ONCE = 1 << 20 };

static bool belongs(const tally_held_attachment *held, ext_attached which) {
    return (held->listed.kind == TALLY_ATTACHMENT_HISTOGRAM) == (which == EXT_HISTOGRAMS);
}

bool ext_history_has_attached(const ext_history *self, ext_attached which, PyObject *name) {
    if (self->attached[which])
        return PyDict_GetItem(self->attached[which], name) != NULL;
    const char *text = PyUnicode_AsUTF8(name);
    if (!text)
        PyErr_Clear();
    for (size_t i = 0; text && i < self->held->attachment_count; i++)
        if (belongs(&self->held->attachments[i], which) &&
            strcmp(self->held->attachments[i].listed.name, text) == 0)
            return true;
    return false;
}

static int add_fetched(ext_history *self, PyObject *by_name, const tally_held_attachment *held,
                       PyObject *damage) {
    tally_attachment attachment = held->listed;
    tally_error error;
    tally_status status = tally_reader_fetch(self->reader, &attachment, &error);
    if (status == TALLY_FORMAT)
        return ext_append(damage, ext_history_text(error.message));
    if (status != TALLY_OK)
        return ext_raise(&error) ? 0 : -1;
    PyObject *items = PyDict_GetItemString(by_name, attachment.name);
    if (!items &&
        ext_put_entry(by_name, PyUnicode_FromString(attachment.name), items = PyList_New(0)) < 0)
        return -1;
    tally_row row = {.step = held->step, .epoch = held->epoch, .wall_time = held->wall_time};
    PyObject *item = ext_attachment_dict(&row, &attachment);
    if (item && self->held->superseded &&
        PyDict_SetItemString(item, "superseded", held->is_superseded ? Py_True : Py_False) < 0)
        Py_CLEAR(item);
    return ext_append(items, item);
}

static int tell_damage(ext_history *self, PyObject *messages) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(messages); i++) {
        const char *message = PyUnicode_AsUTF8(PyList_GET_ITEM(messages, i));
        if (!message || ext_history_note(self, &(tally_note){"damage", message}) < 0)
            return -1;
    }
    return 0;
}

static int fetch_all(ext_history *self, ext_attached which) {
    PyObject *by_name = PyDict_New(), *damage = PyList_New(0);
    int status = by_name && damage ? 0 : -1;
    /* A cell's JSON is read by Python code, in which another thread could fetch over the table. */
    self->is_fetching = true;
    for (size_t i = 0; status == 0 && i < self->held->attachment_count; i++) {
        const tally_held_attachment *held = &self->held->attachments[i];
        if (belongs(held, which))
            status = add_fetched(self, by_name, held, damage);
    }
    self->is_fetching = false;
    if (status == 0)
        self->attached[which] = by_name;
    else
        Py_XDECREF(by_name);
    if (self->attached[EXT_HISTOGRAMS] && self->attached[EXT_MEDIA]) {
        tally_reader_free(self->reader);
        self->reader = NULL;
    }
    if (status == 0)
        status = tell_damage(self, damage);
    Py_XDECREF(damage);
    return status;
}

PyObject *ext_history_attached(ext_history *self, ext_attached which) {
    while (self->is_fetching) {
        PyEval_RestoreThread(PyEval_SaveThread());
        if (PyErr_CheckSignals() < 0)
            return NULL;
    }
    return self->attached[which] || fetch_all(self, which) == 0 ? self->attached[which] : NULL;
}

int ext_history_fetch_if_small(ext_history *self) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < self->held->attachment_count; i++)
        bytes += self->held->attachments[i].listed.stored_bytes;
    if (bytes > FETCHED_AT_ONCE)
        return 0;
    return ext_history_attached(self, EXT_HISTOGRAMS) && ext_history_attached(self, EXT_MEDIA) ? 0
                                                                                               : -1;
}
