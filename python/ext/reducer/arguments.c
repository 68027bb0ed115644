/* Python interns the keywords and the short strings in a program's source, so nearly every word
 * here is recognised by its address. */
#include "reducer/arguments.h"

#include "reduce/quantiles.h"
#include "reduce/reducers.h"

typedef struct word {
    const char *text;
    unsigned meaning;
    PyObject *interned;
} word;

/* An option that is True or False means its bit. */
static word keyword_words[EXT_KEY_COUNT] = {
    [EXT_KEY_WEIGHT] = {"weight", 0, NULL},
    [EXT_KEY_ON_EPOCH] = {"on_epoch", EXT_ON_EPOCH, NULL},
    [EXT_KEY_ON_STEP] = {"on_step", EXT_ON_STEP, NULL},
    [EXT_KEY_PROG_BAR] = {"prog_bar", EXT_PROG_BAR, NULL},
    [EXT_KEY_REDUCE] = {"reduce", 0, NULL},
    [EXT_KEY_SYNC_DIST] = {"sync_dist", EXT_SYNC_DIST, NULL},
    [EXT_KEY_LOGGER] = {"logger", EXT_LOGGER, NULL},
    [EXT_KEY_ACROSS] = {"across", 0, NULL},
    [EXT_KEY_NONFINITE] = {"nonfinite", 0, NULL},
    [EXT_KEY_ENABLE_GRAPH] = {"enable_graph", EXT_ENABLE_GRAPH, NULL},
    [EXT_KEY_STEP] = {"step", 0, NULL},
    [EXT_KEY_IDS] = {"ids", 0, NULL},
    [EXT_KEY_WEIGHTS] = {"weights", 0, NULL},
    [EXT_KEY_NAME] = {"name", 0, NULL},
    [EXT_KEY_VALUE] = {"value", 0, NULL},
    [EXT_KEY_VALUES] = {"values", 0, NULL},
    [EXT_KEY_DEVICE] = {"device", 0, NULL},
    [EXT_KEY_ADVANCE] = {"advance", 0, NULL},
};

enum { ACROSS_COUNT = 7, NONFINITE_COUNT = 3 };

/* From the core's table. */
static word reducer_words[EXT_ACROSS_SHIFT];
static size_t reducer_count;

/* Each list of quantiles that has been given, as bytes; and a dict of their places. */
static PyObject *quantile_lists, *quantile_places;

static word across_words[ACROSS_COUNT] = {
    {"mean", TALLY_MEAN, NULL},
    {"sum", TALLY_SUM, NULL},
    {"min", TALLY_MIN, NULL},
    {"max", TALLY_MAX, NULL},
    {"spread", TALLY_ACROSS_SPREAD, NULL},
    {"each", TALLY_ACROSS_EACH, NULL},
    {"mean_and_spread", TALLY_ACROSS_MEAN_AND_SPREAD, NULL},
};

static word nonfinite_words[NONFINITE_COUNT] = {
    {"keep", TALLY_NONFINITE_KEEP, NULL},
    {"skip", TALLY_NONFINITE_SKIP, NULL},
    {"raise", TALLY_NONFINITE_RAISE, NULL},
};

/* An adapter's run has the logging calls too, but no commit. */
#define STEP_ADVICE                                                                                \
    "under an adapter the trainer sets the step; otherwise give it to run.commit(step)"

/* Keywords from other tools, and from Run's other methods. */
static const struct {
    const char *keyword;
    const char *advice;
} habits[] = {
    {"step", STEP_ADVICE},
    {"global_step", STEP_ADVICE},
    {"commit", "under an adapter the trainer ends each row; otherwise call run.commit()"},
    {"batch_size", "write weight= instead"},
    {"reduce_fx", "write reduce= instead, with a name such as \"max\""},
    {"rank_zero_only", "just log on that rank, or write sync_dist=False"},
    {"sync_dist_group",
     "under an adapter all ranks are pooled; otherwise give the group to Run(group=...)"},
    {"ids", "use run.log_samples"},
    {"weights", "write weight=, or use run.log_samples"},
};

static int intern(word *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(words[i].interned = PyUnicode_InternFromString(words[i].text)))
            return -1;
    return 0;
}

int ext_intern_keywords(void) {
    reducer_count = 0;
    for (const tally_reducer_line *line = tally_reducer_table;
         line < tally_reducer_table + tally_reducer_count; line++)
        if (!(line->reducer & (TALLY_NORM | TALLY_QUANTILES))) /* A word does not say which. */
            reducer_words[reducer_count++] = (word){line->name, line->reducer, NULL};
    if (intern(keyword_words, EXT_KEY_COUNT) < 0 || intern(reducer_words, reducer_count) < 0)
        return -1;
    if (intern(across_words, ACROSS_COUNT) < 0)
        return -1;
    if (!quantile_places && !((quantile_lists = PyList_New(0)) && (quantile_places = PyDict_New())))
        return -1;
    return intern(nonfinite_words, NONFINITE_COUNT);
}

static const word *find_by_text(const word *words, size_t count, PyObject *text) {
    for (size_t i = 0; i < count && PyUnicode_Check(text); i++)
        if (PyUnicode_CompareWithASCIIString(text, words[i].text) == 0)
            return &words[i];
    return NULL;
}

static inline const word *find(const word *words, size_t count, PyObject *text) {
    for (size_t i = 0; i < count; i++)
        if (words[i].interned == text)
            return &words[i];
    return find_by_text(words, count, text);
}

int ext_refuse(PyObject *name, const char *detail) {
    if (!name || !PyUnicode_Check(name))
        return ext_explain("cannot log%s", detail);
    /* repr escapes what a terminal would act on. */
    PyObject *refusal = ext_take_exception();
    PyObject *shown = PyUnicode_Type.tp_repr(name);
    PyObject *bare = shown ? PyUnicode_Substring(shown, 1, PyUnicode_GET_LENGTH(shown) - 1) : NULL;
    ext_restore_exception(refusal);
    if (bare)
        ext_explain("cannot log \"%.200U\"%s", bare, detail);
    Py_XDECREF(shown);
    Py_XDECREF(bare);
    return -1;
}

static int refuse_choice(const char *rule, PyObject *given) {
    PyErr_Format(PyUnicode_Check(given) ? PyExc_ValueError : PyExc_TypeError, "%s, not %.100R",
                 rule, given);
    return -1;
}

#define REDUCE_RULE                                                                                \
    "reduce must be \"mean\", \"sum\", \"min\", \"max\", \"last\", \"std\", \"total\", \"rate\", " \
    "\"histogram\", a quantile from \"p0\" to \"p100\", or a tuple of these"

/* Puts the place of the list into the options. */
static int set_quantiles(ext_options *options, tally_buffer *list) {
    tally_quantile_list sorted;
    if (!tally_buffer_text(list)) {
        PyErr_NoMemory();
        return -1;
    }
    const char *objection = tally_sort_quantiles(tally_buffer_text(list), &sorted);
    if (objection) {
        PyErr_SetString(PyExc_ValueError, objection);
        return -1;
    }
    PyObject *text = PyBytes_FromString(sorted.text);
    PyObject *next = text ? PyLong_FromSsize_t(PyList_GET_SIZE(quantile_lists)) : NULL;
    PyObject *place = next ? PyDict_GetItemWithError(quantile_places, text) : NULL;
    if (next && !place && PyList_Append(quantile_lists, text) == 0)
        place = PyDict_SetDefault(quantile_places, text, next);
    if (place)
        *options |= (ext_options)PyLong_AsSsize_t(place) << 32 | TALLY_QUANTILES;
    Py_XDECREF(text);
    Py_XDECREF(next);
    return place ? 0 : -1;
}

static bool add_if_quantile(tally_buffer *list, PyObject *name) {
    if (!PyUnicode_Check(name) || !PyUnicode_IS_ASCII(name) ||
        !tally_is_quantile(PyUnicode_DATA(name), (size_t)PyUnicode_GET_LENGTH(name)))
        return false;
    tally_put_text(list, list->length ? "," : "");
    tally_put_text(list, PyUnicode_DATA(name));
    return true;
}

static __attribute__((noinline)) int parse_reducers(PyObject *given, ext_options *options) {
    bool several = PyTuple_Check(given) || PyList_Check(given);
    PyObject **names = several ? PySequence_Fast_ITEMS(given) : &given;
    Py_ssize_t count = several ? PySequence_Fast_GET_SIZE(given) : 1;
    TALLY_SCOPED(tally_buffer_free) tally_buffer quantiles = {0};
    *options = several ? EXT_NAME_REDUCERS : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (add_if_quantile(&quantiles, names[i]))
            continue;
        const word *reducer = find(reducer_words, reducer_count, names[i]);
        if (!reducer)
            return refuse_choice(REDUCE_RULE, names[i]);
        if (*options & reducer->meaning) {
            PyErr_Format(PyExc_ValueError, "reduce has \"%s\" twice", reducer->text);
            return -1;
        }
        *options |= reducer->meaning;
    }
    if (count == 0) {
        PyErr_SetString(PyExc_ValueError, REDUCE_RULE ", but it is empty");
        return -1;
    }
    return quantiles.length || quantiles.failed ? set_quantiles(options, &quantiles) : 0;
}

/* Whether it can be kept, and let go of, with no effect that anyone could see. */
static bool is_constant(PyObject *given) {
    for (Py_ssize_t i = 0; PyTuple_CheckExact(given) && i < PyTuple_GET_SIZE(given); i++)
        if (!PyUnicode_CheckExact(PyTuple_GET_ITEM(given, i)))
            return false;
    return PyTuple_CheckExact(given) || PyUnicode_CheckExact(given);
}

/* A string or a tuple that is written in the program is the same object at every call. */
int ext_set_reducers(ext_options *options, PyObject *given) {
    static struct parsed {
        PyObject *given; /* Owned. */
        ext_options options;
    } recent[127];
    struct parsed *known = &recent[(uintptr_t)given / 16 % Py_ARRAY_LENGTH(recent)];
    ext_options parsed = known->options;
    if (known->given != given && parse_reducers(given, &parsed) < 0)
        return -1;
    if (known->given != given && is_constant(given)) {
        Py_INCREF(given);
        Py_XSETREF(known->given, given);
        known->options = parsed;
    }
    *options = (*options & ~(ext_options)EXT_REDUCERS) | parsed;
    return 0;
}

/* Ints and numpy's bool will do. None and strings would be mistakes that pass unseen. */
static int truth_of(PyObject *given, const char *option) {
    if (PyLong_Check(given) || !strncmp(Py_TYPE(given)->tp_name, "numpy.bool", 10))
        return PyObject_IsTrue(given);
    PyErr_Format(PyExc_TypeError, "%s must be True or False, not %.100R", option, given);
    return -1;
}

static inline int set_option(ext_options *options, ext_keyword keyword, PyObject *given) {
    const word *flag = &keyword_words[keyword], *choice;
    if (flag->meaning) {
        int truth = given == Py_True ? 1 : given == Py_False ? 0 : truth_of(given, flag->text);
        *options = truth ? *options | flag->meaning : *options & ~(ext_options)flag->meaning;
        return truth < 0 ? -1 : 0;
    }
    if (keyword == EXT_KEY_REDUCE)
        return ext_set_reducers(options, given);
    if (keyword == EXT_KEY_ACROSS && given != Py_None) {
        if (!(choice = find(across_words, ACROSS_COUNT, given)))
            return refuse_choice("across must be None, \"mean\", \"sum\", \"min\", \"max\", "
                                 "\"spread\", \"each\" or \"mean_and_spread\"",
                                 given);
        *options |= choice->meaning << EXT_ACROSS_SHIFT;
    } else if (keyword == EXT_KEY_NONFINITE) {
        if (!(choice = find(nonfinite_words, NONFINITE_COUNT, given)))
            return refuse_choice("nonfinite must be \"keep\", \"skip\" or \"raise\"", given);
        *options |= choice->meaning << EXT_NONFINITE_SHIFT;
    }
    return 0;
}

tally_metric_options ext_unpack_options(ext_options options) {
    tally_metric_options unpacked = tally_metric_defaults();
    unpacked.reduce = options & EXT_REDUCERS;
    unpacked.across = options >> EXT_ACROSS_SHIFT & 15;
    unpacked.nonfinite = (tally_nonfinite)(options >> EXT_NONFINITE_SHIFT & 3);
    unpacked.on_step = options & EXT_ON_STEP;
    unpacked.on_epoch = options & EXT_ON_EPOCH;
    unpacked.sync_dist = options & EXT_SYNC_DIST;
    unpacked.logger = options & EXT_LOGGER;
    unpacked.prog_bar = options & EXT_PROG_BAR;
    unpacked.name_reducers = options & EXT_NAME_REDUCERS;
    if (options & TALLY_QUANTILES)
        unpacked.quantiles = PyBytes_AS_STRING(PyList_GET_ITEM(quantile_lists, options >> 32));
    return unpacked;
}

static bool is_logging(const ext_signature *signature) {
    return signature->keywords & EXT_OPTION_KEYS;
}

/* Names the metric in the exception that is set, if the call has got as far as giving one. */
static int fail(const ext_arguments *arguments) {
    PyObject *name = ext_argument(arguments, EXT_KEY_NAME);
    return name && PyUnicode_Check(name) ? ext_refuse(name, "") : -1;
}

static int refuse_keyword(const ext_signature *signature, PyObject *keyword) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(habits) && is_logging(signature); i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, habits[i].keyword) == 0) {
            PyErr_Format(PyExc_TypeError, "%s() takes no %U=; %s", signature->method, keyword,
                         habits[i].advice);
            return -1;
        }
    }
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature->method,
                 keyword);
    return -1;
}

int ext_check_no_step(const char *method, PyObject *keywords) {
    if (!keywords ||
        !(PyDict_GetItemString(keywords, "step") || PyDict_GetItemString(keywords, "global_step")))
        return 0;
    PyErr_Format(PyExc_TypeError, "%s() takes no step; " STEP_ADVICE, method);
    return -1;
}

static int refuse_count(const ext_signature *signature, Py_ssize_t count) {
    PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional argument%s, not %zd%s",
                 signature->method, signature->positional_count,
                 signature->positional_count == 1 ? "" : "s", count,
                 is_logging(signature) ? "; options go by keyword. If one is a step: " STEP_ADVICE
                                       : "");
    return -1;
}

/* Asks the type, since a failed look-up on the object would cost more than logging does. */
bool ext_is_mapping(PyObject *object) {
    static PyObject *items;
    if (PyDict_Check(object))
        return true;
    if (!PyMapping_Check(object) || (!items && !(items = PyUnicode_InternFromString("items"))))
        return false;
    return _PyType_Lookup(Py_TYPE(object), items) != NULL;
}

int ext_parse_arguments(const ext_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, ext_arguments *arguments) {
    arguments->given = 0;
    arguments->options = EXT_DEFAULT_OPTIONS;
    for (Py_ssize_t i = 0; i < count && i < signature->positional_count; i++) {
        arguments->values[signature->positional[i]] = args[i];
        arguments->given |= 1U << signature->positional[i];
    }
    if (count && signature->positional[0] == EXT_KEY_NAME && ext_is_mapping(args[0])) {
        PyErr_Format(PyExc_TypeError,
                     "%s() takes one name, not a mapping; write run.log_dict(values). "
                     "As for the step: " STEP_ADVICE,
                     signature->method);
        return -1;
    }
    if (count > signature->positional_count) {
        refuse_count(signature, count);
        return fail(arguments);
    }

    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *text = PyTuple_GET_ITEM(keywords, i);
        const word *found = find(keyword_words, EXT_KEY_COUNT, text);
        ext_keyword keyword = found ? (ext_keyword)(found - keyword_words) : EXT_KEY_COUNT;
        if (!(signature->keywords >> keyword & 1)) {
            refuse_keyword(signature, text);
            return fail(arguments);
        }
        if (arguments->given >> keyword & 1) {
            PyErr_Format(PyExc_TypeError, "%s() got %R twice", signature->method, text);
            return fail(arguments);
        }
        arguments->given |= 1U << keyword;
        arguments->values[keyword] = args[count + i];
        if (set_option(&arguments->options, keyword, args[count + i]) < 0)
            return fail(arguments);
    }

    for (Py_ssize_t i = count; i < signature->required; i++) {
        if (!ext_argument(arguments, signature->positional[i])) {
            PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'", signature->method,
                         keyword_words[signature->positional[i]].text);
            return fail(arguments);
        }
    }
    return 0;
}
