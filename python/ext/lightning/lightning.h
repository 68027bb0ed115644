/* The parts of steptally.lightning that must be fast, or must reach the core's windows. */
#ifndef EXT_LIGHTNING_LIGHTNING_H
#define EXT_LIGHTNING_LIGHTNING_H

#include "module.h"

#include <structmember.h>

#include "steptally/private/pool.h"

/* ---- window.c ---- */

typedef struct ext_window {
    PyObject_HEAD
    tally_window *core;
    tally_reducer reducer;
} ext_window;

extern PyTypeObject ext_window_type;

/* A converter for PyArg_Parse: a reducer's name to a tally_reducer. */
int ext_reducer_named(PyObject *name, void *reducer);

/* Only a mean looks at `weight`. Returns 0 or -1. */
int ext_window_add(ext_window *window, tally_value value, tally_value weight);

/* ---- entry.c ---- */

/* The parameters of LightningModule.log, in order. */
enum {
    EXT_LOG_NAME = 0,
    EXT_LOG_VALUE = 1,
    EXT_LOG_FIRST_OPTION = 2,
    EXT_LOG_BATCH_SIZE = 11,
    EXT_LOG_PARAMETERS = 14
};

/* What one hook logs under one name. steptally.lightning._entries builds on it. */
typedef struct ext_entry {
    PyObject_HEAD
    ext_window *epoch, *span; /* Either may be NULL. */
    tally_value latest;
    long long count; /* Of the values since the last reset. */
    char is_plain;   /* The recorder may add host values by itself. */
    char needs_batch_size;
    char is_default_wide; /* torch's default dtype was float64. */
    char is_wide;         /* The latest value is shown as float64, */
    char was_wide;        /* and some value since the last reset was. */
    char is_number;       /* The latest value was no tensor. */

    /* The latest call that Lightning has checked. NULL stands for an option left out. */
    PyObject *hook;
    PyObject *options[EXT_LOG_PARAMETERS];
} ext_entry;

extern PyTypeObject ext_entry_type;

int ext_entry_add(ext_entry *entry, tally_value value, tally_value weight);

/* ---- recorder.c and pool.c ---- */

extern PyTypeObject ext_recorder_type;
extern PyTypeObject ext_pool_type;

int ext_intern_log_parameters(void);

#endif
