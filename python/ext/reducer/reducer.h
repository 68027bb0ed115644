/* The reducer in Python: what a Run and an adapter's _Reducer share, which is all of logging.
 *
 * The GIL guards every field. Any call into Python may let another thread in, so each logging
 * method converts its arguments first, and from ext_admit on runs no Python until it is done. */
#ifndef EXT_REDUCER_REDUCER_H
#define EXT_REDUCER_REDUCER_H

#include "reducer/arguments.h"
#include "reducer/journal.h"
#include "reducer/media.h"

#include "exchange/reducer.h"

typedef enum ext_state {
    EXT_UNOPENED = 0,
    EXT_OPEN,
    EXT_CLOSING,
    EXT_CLOSED,
    EXT_FAILED,
    EXT_FORKED /* This process is a fork of the one that has it open. */
} ext_state;

enum { EXT_RECENT_COUNT = 256, EXT_MAX_SCOPES = 16 };

typedef struct ext_scope {
    struct ext_reducer *reducer;
    tally_scope *core;
    ext_journal journal;
    PyObject *metrics;                           /* A dict from each name to its ext_metric. */
    struct ext_metric *recent[EXT_RECENT_COUNT]; /* Some of those, by the address of the name. */
} ext_scope;

/* What has the logging methods: a Run, or a _Scope of a _Reducer. */
typedef struct ext_logging {
    PyObject_HEAD
    ext_scope *scope;
} ext_logging;

/* The head of both objects. */
typedef struct ext_reducer {
    ext_logging logging;
    tally_job_reducer *core; /* NULL until a Run has opened. */
    ext_scope *scopes;       /* Derived series belong to the last. */
    unsigned scope_count;
    ext_state state;

    unsigned long turn;     /* The thread that is in a call other than logging, or 0. */
    int waiters;            /* Threads that want the turn. */
    bool deriving;          /* That call is in a derive function, so its results may not be read. */
    PyThreadState *waiting; /* That call has let go of the GIL. */
    PyObject *warnings;     /* A list of the messages that are still to be issued. */
    PyObject *interrupt; /* From a derive function or a wait, for the end of the call; or NULL. */

    double timeout;       /* The seconds that a call waits for a device. */
    bool has_lost_device; /* The call with the turn has given up on one, and waits no more. */

    bool has_logged_step; /* Since the last commit. */
    int64_t logged_step;
    int64_t commit_count; /* How often this rank has closed the step windows of scope 0. */

    /* Where enable_graph shows a tensor, and a set of the names that have one there; or NULL. */
    PyObject *shown, *graphs;
    struct ext_derivation *derivations;
    struct tally_gpu_gauge *gpu_gauge;
    struct tally_monitor *monitor;
    PyObject *element_names; /* A dict from the name of each vector to a list of its elements'. */
    PyObject *extras;        /* A dict for the methods that are written in Python. */

    void (*after_turn)(struct ext_reducer *); /* May be NULL. */
    void (*abandon)(struct ext_reducer *);    /* Ends it at exit, without communicating. */
    struct ext_reducer *next_open;
    bool warned_of_fork;
} ext_reducer;

/* ---- metric.c ---- */

/* Once it has been logged to, it lives as long as its reducer. */
typedef struct ext_metric {
    PyObject_HEAD
    tally_metric *core;
    ext_scope *scope;
    ext_options options; /* 0 for a field, which ignores them. */
    uint8_t field;       /* As in `core`. */
    bool warned_of_weight;
    bool is_dropped; /* For ext_journal_drop, and false otherwise. */
    PyObject *name;
    struct ext_metric *older; /* The metric that the same call defined before this one. */
} ext_metric;

extern PyTypeObject ext_metric_type;

/* Whether a value may go straight to the core, rather than through the journal. */
static inline bool ext_is_direct(const ext_scope *scope) {
    const ext_reducer *reducer = scope->reducer;
    return reducer->state == EXT_OPEN && !reducer->turn && !scope->journal.count &&
           !scope->journal.holds;
}

/* A new reference to `name` as an exact str. */
PyObject *ext_name(PyObject *name);
/* Only its refusal: 0, or -1 with an exception set. */
int ext_check_name(PyObject *name);

/* The metric that `name`, an exact str, has been logged as; else NULL, with no exception. */
static inline ext_metric *ext_known_metric(const ext_scope *scope, PyObject *name) {
    return (ext_metric *)PyDict_GetItemWithError(scope->metrics, name);
}

/* Finds or defines a metric, after ext_admit. The result is borrowed. One that is new is added to
 * the chain `*fresh`, which starts as NULL. */
ext_metric *ext_metric_for(ext_scope *scope, PyObject *name, ext_options options, double norm_order,
                           ext_metric **fresh);

/* Takes back the definitions of a call that was refused. */
void ext_forget(ext_reducer *reducer, ext_metric *fresh);

/* The scope holds it under `key`, and the result is borrowed. `name` is for messages. */
ext_metric *ext_remember(ext_scope *scope, PyObject *key, PyObject *name, tally_metric *core);

/* ---- warnings.c ---- */

/* Queues a warning. The format is PyUnicode_FromFormat's. */
void ext_warn(ext_reducer *reducer, const char *format, ...);

/* Shows a warning that cannot be raised. No exception may be set. */
void ext_print_warning(PyObject *message);

/* Returns -1 if an exception is set afterwards, which may be one that was set before. */
int ext_issue_warnings(ext_reducer *reducer);

/* ---- turn.c ---- */

/* 1 if the reducer takes values now, 0 if they are to be dropped, -1 with an exception set. */
int ext_admit(ext_reducer *reducer, PyObject *name);
const char *ext_why_not_open(const ext_reducer *reducer);

/* Waits for the other calls, logging aside. Returns 0 or -1. */
int ext_take_turn(ext_reducer *reducer, const char *method);

/* Gives up the turn and issues the warnings. Takes the reference to `result`, and returns it; or
 * NULL if `status` is a failure, which it raises, or an exception was set before. */
PyObject *ext_end_turn_with(ext_reducer *reducer, PyObject *result, tally_status status,
                            const tally_error *error);
#define ext_end_turn(reducer, ...) ext_end_turn_with(reducer, ext_none_unless(0), __VA_ARGS__)

/* Takes a turn to empty the scope's journal, unless this thread has one. Returns 0 or -1. */
int ext_catch_up(ext_reducer *reducer, const ext_scope *scope);

/* Lets other threads run for a moment. Returns -1 if a signal handler raised. */
int ext_pause(void);

/* The hooks by which the core warns, and lets go of the GIL. */
tally_caller ext_caller(ext_reducer *reducer);
bool ext_keep_waiting(void *reducer);

/* ---- process.c ---- */

/* Sees to it that what is open is abandoned at exit and disowned by forks. */
int ext_watch_process(void);
/* A new reference to the exception that is ending the process, or NULL. It raises nothing. */
PyObject *ext_uncaught(void);
void ext_mark_open(ext_reducer *reducer);
void ext_mark_ended(ext_reducer *reducer, ext_state state);
void ext_unlist(ext_reducer *reducer);

/* ---- derive.c ---- */

int ext_visit_derivations(ext_reducer *reducer, visitproc visit, void *arg);
/* Lets go of the functions. The core may still call a derivation afterwards, and gets NaN. */
void ext_clear_derivations(ext_reducer *reducer);
void ext_free_derivations(ext_reducer *reducer);

/* ---- object.c ---- */

/* Returns 0 or -1. Release the head either way. */
int ext_reducer_init(ext_reducer *reducer, unsigned scope_count);
/* Takes a number of seconds or a timedelta. Returns 0 or -1. */
int ext_set_timeout(ext_reducer *reducer, PyObject *timeout);
void ext_reducer_release(ext_reducer *reducer);
int ext_reducer_traverse(PyObject *object, visitproc visit, void *arg);
int ext_reducer_clear(PyObject *object);

typedef enum ext_attribute {
    EXT_RANK,
    EXT_WORLD_SIZE,
    EXT_IS_OPEN,
    EXT_COMMIT_COUNT,
    EXT_EXTRAS
} ext_attribute;

PyObject *ext_reducer_get(PyObject *object, void *attribute);

#define EXT_ATTRIBUTE(name, which)                                                                 \
    {                                                                                              \
        name, ext_reducer_get, NULL, NULL, &(ext_attribute) { which }                              \
    }
#define EXT_REDUCER_ATTRIBUTES                                                                     \
    EXT_ATTRIBUTE("_rank", EXT_RANK), EXT_ATTRIBUTE("_world_size", EXT_WORLD_SIZE),                \
        EXT_ATTRIBUTE("_is_open", EXT_IS_OPEN), EXT_ATTRIBUTE("_commit_count", EXT_COMMIT_COUNT),  \
        EXT_ATTRIBUTE("_extras", EXT_EXTRAS)

/* Calls a Python function as a method of `self`. */
PyObject *ext_call_as_method(ext_untraced *untraced, PyObject *self, PyObject *args,
                             PyObject *keywords);

/* ---- The logging methods ---- */

typedef PyObject *ext_fast_method(ext_logging *, PyObject *const *, Py_ssize_t, PyObject *);
ext_fast_method ext_reducer_log, ext_reducer_log_dict, ext_reducer_log_samples;
ext_fast_method ext_reducer_log_vector, ext_reducer_timer;
PyObject *ext_reducer_log_system(ext_logging *self, PyObject *args, PyObject *keywords);
PyObject *ext_reducer_log_norms(ext_logging *self, PyObject *args);
PyObject *ext_reducer_derive(ext_reducer *reducer, PyObject *args);
PyObject *ext_reducer_log_gpu_memory(ext_logging *self, PyObject *args, PyObject *keywords);
PyObject *ext_reducer_log_histogram(ext_logging *self, PyObject *args);
PyObject *ext_reducer_log_histograms(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *ext_reducer_log_grad_norms(PyObject *self, PyObject *args, PyObject *keywords);

#define EXT_FAST (METH_FASTCALL | METH_KEYWORDS)
#define EXT_KEYWORDS (METH_VARARGS | METH_KEYWORDS)
#define EXT_METHOD(name, function, convention, parameters, doc)                                    \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), convention,                                 \
            name "($self" parameters ")\n--\n\n" doc                                               \
    }
#define EXT_SWITCHES_TEXT                                                                          \
    "on_step=True, on_epoch=False, sync_dist=True, prog_bar=False, logger=True, nonfinite='keep'"
#define EXT_OPTIONS_TEXT                                                                           \
    "weight=1, reduce='mean', across=None, " EXT_SWITCHES_TEXT ", enable_graph=False"

/* Both types list them, since Python calls an inherited method more slowly. */
/* clang-format off */
#define EXT_LOGGING_METHODS                                                                        \
    EXT_METHOD("log", ext_reducer_log, EXT_FAST, ", /, name, value, *, " EXT_OPTIONS_TEXT,         \
        "Add a scalar to a metric's step window, its epoch window, or both.\n\n"                   \
        "It never communicates or waits for a device, and any thread may call it."),               \
    EXT_METHOD("log_dict", ext_reducer_log_dict, EXT_FAST, ", /, values, *, " EXT_OPTIONS_TEXT,    \
        "Log each value of a mapping, or none if one is refused. Nested names join with '/'."),    \
    EXT_METHOD("log_samples", ext_reducer_log_samples, EXT_FAST,                                   \
        ", /, name, values, *, ids=None, weights=None, " EXT_OPTIONS_TEXT,                         \
        "Log each element of a vector. With ids, a sample counts once however many ranks saw it."),\
    EXT_METHOD("log_grad_norms", ext_reducer_log_grad_norms, EXT_KEYWORDS,                         \
        ", /, module, p=2.0, per_parameter=True",                                                  \
        "Log the p-norm of each parameter's gradient, and of all of them together.\n\n"            \
        "Shards are joined in the commit's exchange, so it neither communicates nor waits."),      \
    EXT_METHOD("log_histograms", ext_reducer_log_histograms, EXT_KEYWORDS,                         \
        ", /, model, of='gradients'",                                                              \
        "Log a histogram of each parameter's gradient or, with of='parameters', its values.\n\n"   \
        "Shards are joined in the commit's exchange, so it neither communicates nor waits."),      \
    EXT_METHOD("_log_histogram", ext_reducer_log_histogram, METH_VARARGS,                          \
        ", name, values, copy, /",                                                                 \
        "Log a part of one copy of a model. Of several copies, only the lowest counts."),          \
    EXT_METHOD("log_gpu_memory", ext_reducer_log_gpu_memory, EXT_KEYWORDS, ", /, mode='all'",      \
        "Log the MiB in use on each of this rank's GPUs, or with 'min_max' the extremes of all."), \
    EXT_METHOD("log_vector", ext_reducer_log_vector, EXT_FAST,                                     \
        ", /, name, values, *, weights=None, weight=1, reduce='mean', across=None, "               \
        EXT_SWITCHES_TEXT,                                                                         \
        "Log each element to a metric of its own: name/0, name/1 and so on."),                     \
    EXT_METHOD("timer", ext_reducer_timer, EXT_FAST,                                               \
        ", /, name, *, device=None, reduce='sum', across='mean_and_spread', " EXT_SWITCHES_TEXT,   \
        "Log the seconds of a `with` block, or of a function that it decorates, as time/name.\n\n" \
        "With a device, it times that device's work by events, and does not wait for it."),        \
    EXT_METHOD("log_system", ext_reducer_log_system, EXT_KEYWORDS, ", /, *, disk='.'",             \
        "Log the use of CPUs, memory, disks, the network and GPUs, under system/."),               \
    EXT_METHOD("log_text", ext_reducer_log_text, EXT_KEYWORDS, ", /, name, text",                  \
        "Add a text to the next commit's row. Any rank may."),                                     \
    EXT_METHOD("log_table", ext_reducer_log_table, EXT_KEYWORDS, ", /, name, rows",                \
        "Add a list of dicts, a dict of columns or a DataFrame to the next commit's row.\n\n"      \
        "The ranks' rows are joined in order of rank."),                                           \
    EXT_METHOD("log_image", ext_reducer_log_image, EXT_KEYWORDS, ", /, name, image, caption=None", \
        "Add an image to the next commit's row. Any rank may.\n\n"                                 \
        "It is an array, a tensor, a PIL image, a matplotlib figure, or PNG or JPEG bytes."),      \
    EXT_METHOD("_log_buckets", ext_reducer_log_buckets, EXT_KEYWORDS,                              \
        ", /, name, edges, counts, min, max, sum, nonfinite=0",                                    \
        "Add a histogram that was counted elsewhere to the next commit's row, as it is."),         \
    EXT_METHOD("_attach", ext_reducer_attach, METH_O, ", attachments, /",                          \
        "Add what a _Reducer's take_attachments gave to the next commit's row."),                  \
    EXT_METHOD("_log_norms", ext_reducer_log_norms, METH_VARARGS,                                  \
        ", names, total, norms, id, order, /",                                                     \
        "Log norms[i] as a shard of the vector `id`, under names[i] and under `total`.")
#define EXT_DERIVE_METHOD                                                                          \
    EXT_METHOD("derive", ext_reducer_derive, METH_VARARGS, ", name, function, /, *sources",        \
        "Give each row that has all of the sources the value function(*their results).")
/* clang-format on */

#endif
