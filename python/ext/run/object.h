/* steptally.Run: the object, and what its files offer each other. */
#ifndef EXT_RUN_OBJECT_H
#define EXT_RUN_OBJECT_H

#include "reducer/reducer.h"
#include "run/run.h"

typedef enum ext_view {
    EXT_CALLBACK_METRICS,
    EXT_LOGGED_METRICS,
    EXT_PROGRESS_BAR_METRICS,
    EXT_VIEW_COUNT
} ext_view;

typedef struct ext_run {
    ext_reducer base;
    tally_run *core;

    PyObject *views[EXT_VIEW_COUNT];
    PyObject *series_names; /* A list of the views' keys by series number, with None in the gaps. */

    unsigned long opener;  /* The thread that opened the run. */
    bool has_python_sinks; /* Or may come to have them. */
    PyObject *weak_references;
} ext_run;

/* ---- current.c ---- */

/* For a Run that has just opened, or an adapter's run. An adapter's record, to which it gives its
 * results, does not take that adapter's place. Returns 0 or -1. */
int ext_make_current(PyObject *run, bool is_record);

/* ---- views.c ---- */

PyObject *ext_get_view(ext_run *run, ext_view view);

/* Updates the views if anyone holds one. Otherwise that waits until one is asked for. */
int ext_update_held_views(ext_run *run);

/* After going back, the views start empty, as they would in a process that has just resumed. */
void ext_clear_views(ext_run *run);

/* ---- rows.c ---- */

int64_t ext_run_step(const ext_run *run);

/* ---- config.c ---- */

typedef struct ext_config {
    PyObject *leaves; /* Keeps the text alive. */
    tally_setting *settings;
    size_t count;
} ext_config;

/* `config` starts as all zeros, and is freed also after a failure. */
int ext_config_of(PyObject *values, ext_config *config);
void ext_config_free(ext_config *config);

/* What run.config gives. */
PyObject *ext_run_config(const ext_run *run);

/* ---- open.c and close.c ---- */

int ext_run_init(ext_run *run, PyObject *args, PyObject *keywords);
/* The int that a run would take as its lag, for an adapter that has one too. */
PyObject *ext_checked_lag(PyObject *module, PyObject *given);

void ext_abandon_unattended(ext_reducer *reducer);
void ext_run_finalize(PyObject *object);

/* ---- The methods ---- */

typedef PyObject *ext_run_fast_method(ext_run *, PyObject *const *, Py_ssize_t, PyObject *);
typedef PyObject *ext_run_method(ext_run *, PyObject *);

ext_run_fast_method ext_run_commit, ext_run_end_epoch, ext_run_update_config;
ext_run_method ext_run_flush, ext_run_close, ext_run_exit;
ext_run_method ext_run_save_state, ext_run_load_state, ext_run_tell_evaluation,
    ext_run_tell_nonfinite, ext_run_add_aside, ext_run_append_aside;
PyObject *ext_run_rewind(ext_run *run, PyObject *args, PyObject *keywords);

#endif
