/* What the files of the extension share: its exceptions, and how each adds its part. */
#ifndef EXT_MODULE_H
#define EXT_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "steptally/types.h"

extern PyObject *ext_Error;
extern PyObject *ext_SyncError;
extern PyObject *ext_NonFiniteError;
extern PyObject *ext_Warning;

/* Raises the exception that stands for `error`, and returns NULL. An exception that is already set,
 * by a callback, is kept if it is an interrupt or the status is TALLY_INTERRUPTED, and becomes the
 * cause otherwise. */
PyObject *ext_raise(const tally_error *error);

/* Puts "<context>: " in front of the message of the TypeError or ValueError that is set, and leaves
 * any other exception as it is. The format is PyUnicode_FromFormat's. Returns -1. */
int ext_explain(const char *format, ...);

/* Clears the exception that is set and returns it, or NULL if there is none. */
PyObject *ext_take_exception(void);

/* Sets an exception again, and takes the reference. Does nothing with NULL. */
void ext_restore_exception(PyObject *exception);

/* Write "message" and "Type: message", cut to fit. No exception may be set, and none is after. */
void ext_message_of(PyObject *exception, char *text, size_t size);
void ext_describe(PyObject *exception, char *text, size_t size);

/* An interrupt is an exception that is no failure of the code it came out of: a signal handler's,
 * or one such as Ctrl-C's that is not an Exception. It is never dropped or reworded. */

/* Whether an interrupt is set. */
bool ext_is_interrupted(void);

/* For where nothing can be raised. Clears an interrupt that is set, and says if there was one.
 * Python raises it again at its next instruction, as if the signal had come then. */
bool ext_put_off_interrupt(void);

/* The same, but drops any other exception. */
void ext_forgive(void);

/* For a short way that has failed, where the long way will explain or avoid the failure: drops the
 * exception, if one is set, and gives 0. An interrupt stays, and gives -1. */
static inline int ext_decline(void) {
    if (ext_is_interrupted())
        return -1;
    PyErr_Clear();
    return 0;
}

/* Moves the exception that is set into `*held`. One that was there becomes its context. */
void ext_take_over(PyObject **held);

/* Whether this thread is inside a signal handler. No exception may be set. */
bool ext_is_in_handler(void);

/* A new reference to an attribute of a module, which is imported at first use. */
PyObject *ext_import(const char *module, const char *attribute);

/* A Python function whose module is imported at the first call. Keep one in a static variable. */
typedef struct ext_function {
    const char *module;
    const char *name;
    PyObject *found;
} ext_function;

PyObject *ext_call(ext_function *function, PyObject *const *arguments, size_t count);

/* The same for a function that handles tensors, which torch.compile must not try to trace. */
typedef struct ext_untraced {
    ext_function function;
    PyObject *disabled;
} ext_untraced;

PyObject *ext_call_untraced(ext_untraced *untraced, PyObject *const *arguments, size_t count);
/* What that would call, borrowed. */
PyObject *ext_find_untraced(ext_untraced *untraced);

/* As PyObject_HasAttrString, which would drop an interrupt. */
static inline bool ext_has_attribute(PyObject *object, const char *name) {
    PyObject *found = PyObject_GetAttrString(object, name);
    if (!found)
        ext_forgive();
    Py_XDECREF(found);
    return found != NULL;
}

/* The UTF-8 of a str that has no NUL, which lives as long as the str. `what` names it in errors. */
static inline const char *ext_text(PyObject *object, const char *what) {
    if (!PyUnicode_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be a str, not %.100R", what, object);
        return NULL;
    }
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text || strlen(text) == (size_t)size)
        return text;
    PyErr_Format(PyExc_ValueError, "%s must not have a NUL character", what);
    return NULL;
}

/* Takes the reference to `answer`, which may be NULL. */
static inline bool ext_answer_is(PyObject *answer, PyObject *expected) {
    bool same = answer == expected;
    Py_XDECREF(answer);
    return same;
}

/* None, or NULL if `status` is negative. */
static inline PyObject *ext_none_unless(int status) {
    if (status < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* Each returns 0, or -1 with an exception set. */
int ext_add_adapter(PyObject *module);
int ext_add_aggregates(PyObject *module);
int ext_add_current(PyObject *module);
int ext_add_errors(PyObject *module);
int ext_add_history(PyObject *module);
int ext_add_interrupts(PyObject *module);
int ext_add_lightning(PyObject *module);
int ext_add_run(PyObject *module);
int ext_add_runs(PyObject *module);
int ext_add_secrets(PyObject *module);
int ext_add_sync(PyObject *module);
int ext_add_view(PyObject *module);
int ext_add_transport(PyObject *module);
int ext_add_timer(PyObject *module);
int ext_add_scalar_writer(PyObject *module);
int ext_add_collectives(PyObject *module);

#endif
