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
 * by a callback, is kept if the status is TALLY_INTERRUPTED, and becomes the cause otherwise. */
PyObject *ext_raise(const tally_error *error);

/* A new reference to an attribute of a module, which is imported at first use. */
PyObject *ext_import(const char *module, const char *attribute);

/* Each returns 0, or -1 with an exception set. */
int ext_add_errors(PyObject *module);

#endif
