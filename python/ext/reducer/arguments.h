/* The arguments of the fast-call methods, and a metric's options packed into one word. */
#ifndef EXT_REDUCER_ARGUMENTS_H
#define EXT_REDUCER_ARGUMENTS_H

#include "module.h"
#include "steptally/steptally.h"

/* The low bits are the tally_reducer bits, and the upper half numbers a list of quantiles. Equal
 * options are equal words. */
typedef uint64_t ext_options;

enum {
    EXT_REDUCERS = 0xFFFF,
    EXT_ACROSS_SHIFT = 16,    /* Four bits. */
    EXT_NONFINITE_SHIFT = 20, /* Two bits of tally_nonfinite. */
    EXT_ON_STEP = 1 << 22,
    EXT_ON_EPOCH = 1 << 23,
    EXT_SYNC_DIST = 1 << 24,
    EXT_LOGGER = 1 << 25,
    EXT_PROG_BAR = 1 << 26,
    EXT_ENABLE_GRAPH = 1 << 27,
    EXT_NAME_REDUCERS = 1 << 28,
    EXT_DEFAULT_OPTIONS = TALLY_MEAN | EXT_ON_STEP | EXT_SYNC_DIST | EXT_LOGGER
};

tally_metric_options ext_unpack_options(ext_options options);

/* Takes the argument `reduce`, once. Returns 0, or -1 with an exception set. */
int ext_set_reducers(ext_options *options, PyObject *given);

/* Keywords are searched in this order, so the common ones come first. */
typedef enum ext_keyword {
    EXT_KEY_WEIGHT,
    EXT_KEY_ON_EPOCH,
    EXT_KEY_ON_STEP,
    EXT_KEY_PROG_BAR,
    EXT_KEY_REDUCE,
    EXT_KEY_SYNC_DIST,
    EXT_KEY_LOGGER,
    EXT_KEY_ACROSS,
    EXT_KEY_NONFINITE,
    EXT_KEY_ENABLE_GRAPH,
    EXT_KEY_STEP, /* The first that is not an option of every logging method. */
    EXT_KEY_IDS,
    EXT_KEY_WEIGHTS,
    EXT_KEY_NAME,
    EXT_KEY_VALUE,
    EXT_KEY_VALUES,
    EXT_KEY_DEVICE,
    EXT_KEY_ADVANCE,
    EXT_KEY_COUNT
} ext_keyword;

enum { EXT_OPTION_KEYS = (1 << EXT_KEY_STEP) - 1 };

typedef struct ext_signature {
    const char *method;
    Py_ssize_t required;
    Py_ssize_t positional_count;
    ext_keyword positional[2];
    unsigned keywords; /* A bit for each ext_keyword that the method takes. */
} ext_signature;

typedef struct ext_arguments {
    unsigned given;                  /* A bit for each ext_keyword. */
    PyObject *values[EXT_KEY_COUNT]; /* Borrowed, and set only where given. */
    ext_options options;
} ext_arguments;

/* NULL if it was not given. */
static inline PyObject *ext_argument(const ext_arguments *arguments, ext_keyword keyword) {
    return arguments->given >> keyword & 1 ? arguments->values[keyword] : NULL;
}

/* Returns 0, or -1 with an exception set. */
int ext_parse_arguments(const ext_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, ext_arguments *arguments);

/* For a method that takes a dict of keywords, which may be NULL. Returns 0, or -1 with an exception
 * that says where a step goes. */
int ext_check_no_step(const char *method, PyObject *keywords);

/* Puts `cannot log "<name>"` and `detail` in front of the refusal that is set. `name` may be NULL,
 * or not a str. Returns -1. */
int ext_refuse(PyObject *name, const char *detail);

bool ext_is_mapping(PyObject *object);

int ext_intern_keywords(void);

#endif
