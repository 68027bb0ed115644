/* steptally.Run: the object, and what its files offer each other.
 *
 * The GIL guards every field. Any call into Python may let another thread in, so each logging
 * method converts its arguments first, and from ext_admit on runs no Python until it is done. */
#ifndef EXT_RUN_RUN_H
#define EXT_RUN_RUN_H

#include "run/arguments.h"
#include "run/journal.h"

typedef enum ext_state {
    EXT_UNOPENED = 0,
    EXT_OPEN,
    EXT_CLOSING,
    EXT_CLOSED,
    EXT_FAILED,
    EXT_FORKED /* This process is a fork of the one that has the run open. */
} ext_state;

typedef enum ext_view {
    EXT_CALLBACK_METRICS,
    EXT_LOGGED_METRICS,
    EXT_PROGRESS_BAR_METRICS,
    EXT_VIEW_COUNT
} ext_view;

enum { EXT_RECENT_COUNT = 256 };

typedef struct ext_run {
    PyObject_HEAD
    tally_run *core;
    PyObject *metrics; /* A dict from each name to its ext_metric. */
    ext_state state;

    unsigned long turn;     /* The thread that is in a call other than logging, or 0. */
    int waiters;            /* Threads that want the turn. */
    bool deriving;          /* That call is in a derive function, so `core` may not even be read. */
    PyThreadState *waiting; /* That call has let go of the GIL. */
    PyObject *warnings;     /* A list of the messages that are still to be issued. */
    PyObject
        *interrupt; /* An exception such as Ctrl-C's from a derive function or a wait, or NULL. */

    ext_journal journal;
    bool has_logged_step; /* Since the last commit. */
    int64_t logged_step;
    int64_t commit_count; /* This rank's calls of commit and end_epoch. */

    PyObject *views[EXT_VIEW_COUNT];
    PyObject *series_names; /* A list of the views' keys by series number, with None in the gaps. */
    PyObject *graphs;       /* A set of the names that have a tensor in callback_metrics. */
    struct ext_derivation *derivations;

    struct ext_run *next_open;
    unsigned long opener; /* The thread that opened the run. */
    bool has_object_sinks;
    bool warned_of_fork;
    PyObject *extras; /* A dict for the methods that are written in Python. */
    PyObject *weak_references;

    struct ext_metric
        *recent[EXT_RECENT_COUNT]; /* Some of `metrics`, by the address of the name. */
} ext_run;

extern PyTypeObject ext_run_type;

/* Whether a value may go straight to the core, rather than through the journal. */
static inline bool ext_is_direct(const ext_run *run) {
    return run->state == EXT_OPEN && !run->turn && !run->journal.count;
}

/* ---- metric.c ---- */

typedef enum ext_field { EXT_SERIES = 0, EXT_STEP, EXT_EPOCH, EXT_WALL_TIME } ext_field;

/* Once it has been logged to, it lives as long as its run. */
typedef struct ext_metric {
    PyObject_HEAD
    tally_metric *core;
    ext_options options; /* 0 for a field, which ignores them. */
    uint8_t field;       /* An ext_field. */
    bool warned_of_weight;
    PyObject *name;
    struct ext_metric *older; /* The metric that the same call defined before this one. */
} ext_metric;

extern PyTypeObject ext_metric_type;

/* A new reference to `name` as an exact str. */
PyObject *ext_name(PyObject *name);
/* Only its refusal: 0, or -1 with an exception set. */
int ext_check_name(PyObject *name);
ext_field ext_field_of(PyObject *name);

/* The metric that `name`, an exact str, has been logged as; else NULL, with no exception. */
static inline ext_metric *ext_known_metric(const ext_run *run, PyObject *name) {
    return (ext_metric *)PyDict_GetItemWithError(run->metrics, name);
}

/* Finds or defines a metric, after ext_admit. The result is borrowed. One that is new is added to
 * the chain `*fresh`, which starts as NULL. */
ext_metric *ext_metric_for(ext_run *run, PyObject *name, ext_options options, double norm_order,
                           ext_metric **fresh);

/* Takes back the definitions of a call that was refused. */
void ext_forget(ext_run *run, ext_metric *fresh);

/* ---- turn.c ---- */

/* 1 if the run takes values now, 0 if they are to be dropped, -1 with an exception set. */
int ext_admit(ext_run *run, PyObject *name);

/* Waits for the run's other calls, logging aside. Returns 0 or -1. */
int ext_take_turn(ext_run *run, const char *method);

/* Gives up the turn and issues the warnings. Returns None; or NULL if `status` is a failure, which
 * it raises, or an exception was set before. */
PyObject *ext_end_turn(ext_run *run, tally_status status, const tally_error *error);

/* Lets other threads run for a moment. Returns -1 if a signal handler raised. */
int ext_pause(void);

/* Queues a warning. The format is PyUnicode_FromFormat's. */
void ext_warn(ext_run *run, const char *format, ...);

/* Returns -1 if an exception is set afterwards, which may be one that was set before. */
int ext_issue_warnings(ext_run *run);

void ext_set_hooks(ext_run *run, tally_run_options *options);

/* ---- views.c ---- */

PyObject *ext_get_view(ext_run *run, ext_view view);

/* Updates the views if anyone holds one. Otherwise that waits until one is asked for. */
int ext_update_held_views(ext_run *run);

/* After going back, the views start empty, as they would in a process that has just resumed. */
void ext_clear_views(ext_run *run);

/* A new reference to a copy of a tensor with its graph, or to None for any other value. */
PyObject *ext_with_graph(PyObject *value);

/* Shows what ext_with_graph gave in callback_metrics. */
int ext_show_graph(ext_run *run, PyObject *name, PyObject *copy);

/* ---- rows.c ---- */

int64_t ext_run_step(const ext_run *run);

/* ---- derive.c ---- */

int ext_visit_derivations(ext_run *run, visitproc visit, void *arg);
/* Lets go of the functions. The core may still call a derivation afterwards, and gets NaN. */
void ext_clear_derivations(ext_run *run);
void ext_free_derivations(ext_run *run);

/* ---- config.c ---- */

typedef struct ext_config {
    PyObject *leaves; /* Keeps the text alive. */
    tally_setting *settings;
    size_t count;
} ext_config;

/* `config` starts as all zeros, and is freed also after a failure. */
int ext_config_of(PyObject *values, ext_config *config);
void ext_config_free(ext_config *config);

/* ---- open.c and close.c ---- */

int ext_run_init(ext_run *run, PyObject *args, PyObject *keywords);

/* Sees to it that open runs are closed at exit and disowned by forks. */
int ext_watch_process(void);
void ext_mark_open(ext_run *run);
void ext_mark_ended(ext_run *run, ext_state state);
void ext_run_finalize(PyObject *object);

/* ---- The methods ---- */

typedef PyObject *ext_fast_method(ext_run *, PyObject *const *, Py_ssize_t, PyObject *);
typedef PyObject *ext_method(ext_run *, PyObject *);

ext_fast_method ext_run_log, ext_run_log_dict, ext_run_log_samples, ext_run_log_norms;
ext_fast_method ext_run_commit, ext_run_end_epoch, ext_run_update_config;
ext_method ext_run_flush, ext_run_close, ext_run_exit, ext_run_derive;
ext_method ext_run_save_state, ext_run_load_state;
PyObject *ext_run_log_gpu_memory(ext_run *run, PyObject *args, PyObject *keywords);
PyObject *ext_run_rewind(ext_run *run, PyObject *args, PyObject *keywords);

#endif
