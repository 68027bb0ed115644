/* The calls that write rows, and those that go back over them. */
#include "run/object.h"

#include "exchange/nonfinite.h"

/* A step or an epoch that may be left out. */
typedef struct counter {
    bool given;
    int64_t number;
} counter;

static const int64_t *if_given(const counter *count) {
    return count->given ? &count->number : NULL;
}

static int counter_of(PyObject *object, const char *what, counter *count) {
    tally_value value;
    *count = (counter){.given = object && object != Py_None};
    if (!count->given)
        return 0;
    if (ext_scalar(object, &value) < 0)
        return ext_explain("cannot use that %s", what);
    if (tally_step_from(value, &count->number, NULL) == TALLY_OK)
        return 0;
    PyErr_Format(PyExc_ValueError, "the %s must be a whole number within int64, not %.100R", what,
                 object);
    return -1;
}

/* Parses the arguments of commit, or with a NULL `advances` those of end_epoch. */
static int step_of(const char *method, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                   counter *step, int *advances) {
    const ext_signature signature = {
        method, 0, 1, {EXT_KEY_STEP}, 1 << EXT_KEY_STEP | (advances ? 1 << EXT_KEY_ADVANCE : 0)};
    ext_arguments given;
    given.given = 0;
    if ((count || keywords) && ext_parse_arguments(&signature, args, count, keywords, &given) < 0)
        return -1;
    PyObject *advance = ext_argument(&given, EXT_KEY_ADVANCE);
    if (advances && advance && (*advances = PyObject_IsTrue(advance)) < 0)
        return -1;
    return counter_of(ext_argument(&given, EXT_KEY_STEP), "step", step);
}

/* With the turn, which it gives up on failure. */
static bool catch_up(ext_run *run) {
    if (!run->base.scopes->journal.count || ext_replay(&run->base, 1) == 0)
        return true;
    ext_end_turn(&run->base, TALLY_OK, NULL);
    return false;
}

static bool begin(ext_run *run, const char *method) {
    return ext_take_turn(&run->base, method) == 0 && catch_up(run);
}

int64_t ext_run_step(const ext_run *run) {
    return run->base.scopes->journal.commits ? run->base.scopes->journal.next_step
                                             : tally_run_step(run->core);
}

static int hold_back(ext_run *run, const counter *step) {
    ext_journal *journal = &run->base.scopes->journal;
    const tally_run *core = run->core;
    /* The journal may hold several batches, and the core the start of the first. */
    bool closes_batch =
        core->lag && core->sync_every != TALLY_SYNC_NEVER &&
        (core->backlog.open.commit_count + journal->commits + 1) % core->sync_every == 0;
    int64_t row = step->given                 ? step->number
                  : run->base.has_logged_step ? run->base.logged_step
                                              : ext_run_step(run);
    if (ext_journal_commit(journal, run->core, if_given(step)) < 0)
        return -1;
    journal->next_step = tally_step_after(row);
    run->base.has_logged_step = false;
    if (closes_batch && ext_journal_close_batch(journal) < 0)
        return -1;
    return ext_journal_is_full(journal) ? ext_replay(&run->base, 1) : 0;
}

/* For a run with a lag, whose latest commits wait in the journal for their devices. */
static tally_status keep_pace(ext_run *run, tally_error *error) {
    const ext_journal *journal = &run->base.scopes->journal;
    tally_run *core = run->core;
    if (ext_replay_batches(&run->base, core->lag, tally_gather_overlaps(&core->reducer.gather)) < 0)
        return TALLY_OK;
    TALLY_TRY(tally_run_keep_pace(core, journal->commits, error));
    if (core->reducer.nonfinite.status == TALLY_OK || ext_replay(&run->base, 1) < 0)
        return TALLY_OK;
    return tally_run_keep_pace(core, 0, error);
}

PyObject *ext_run_commit(ext_run *run, PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords) {
    const ext_journal *journal = &run->base.scopes->journal;
    counter step;
    tally_error error;
    int advances = true;
    if (step_of("commit", args, count, keywords, &step, &advances) < 0 ||
        ext_take_turn(&run->base, "commit") < 0)
        return NULL;
    run->base.commit_count++;
    bool may_wait = journal->on_device && advances;
    if (may_wait && run->core->lag)
        return ext_end_turn(&run->base,
                            hold_back(run, &step) < 0 ? TALLY_OK : keep_pace(run, &error), &error);
    if (may_wait && tally_commits_to_exchange(run->core) - journal->commits > 1) {
        hold_back(run, &step);
        return ext_end_turn(&run->base, TALLY_OK, NULL);
    }
    if (!catch_up(run))
        return NULL;
    run->base.has_logged_step = false;
    tally_status status =
        (advances ? tally_commit : tally_commit_aside)(run->core, if_given(&step), &error);
    return ext_end_turn(&run->base, status, &error);
}

PyObject *ext_run_end_epoch(ext_run *run, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    counter step;
    tally_error error;
    if (step_of("end_epoch", args, count, keywords, &step, NULL) < 0 || !begin(run, "end_epoch"))
        return NULL;
    run->base.commit_count++;
    run->base.has_logged_step = false;
    return ext_end_turn(&run->base, tally_end_epoch(run->core, if_given(&step), &error), &error);
}

/* `values` is a tuple of pairs, which keeps the names alive. */
static int points_of(PyObject *values, tally_point *points) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(values); i++) {
        PyObject *name, *value;
        if (!PyArg_Parse(PyTuple_GET_ITEM(values, i), "(OO)", &name, &value) ||
            ext_check_name(name) < 0)
            return -1;
        if (!(points[i].name = ext_text(name, "the name")) ||
            ext_scalar(value, &points[i].value) < 0)
            return ext_refuse(name, "");
    }
    return 0;
}

PyObject *ext_run_add_aside(ext_run *run, PyObject *args) {
    PyObject *given_step, *given_epoch, *values, *packed;
    tally_row row = {.size = sizeof row};
    counter step, epoch;
    if (!PyArg_ParseTuple(args, "OOdO!S", &given_step, &given_epoch, &row.wall_time, &PyTuple_Type,
                          &values, &packed) ||
        counter_of(given_step, "step", &step) < 0 || counter_of(given_epoch, "epoch", &epoch) < 0)
        return NULL;
    row.count = (size_t)PyTuple_GET_SIZE(values);
    tally_point *points = PyMem_New(tally_point, row.count);
    if (!points)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    if (points_of(values, points) == 0 && ext_take_turn(&run->base, "log") == 0) {
        row.points = points;
        row.step = step.number;
        row.epoch = epoch.given ? epoch.number : tally_run_epoch(run->core);
        tally_cursor attachments =
            tally_cursor_over(PyBytes_AS_STRING(packed), (size_t)PyBytes_GET_SIZE(packed));
        tally_error error;
        result = ext_end_turn(&run->base, tally_run_add_aside(run->core, &row, attachments, &error),
                              &error);
    }
    PyMem_Free(points);
    return result;
}

PyObject *ext_run_append_aside(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    if (ext_take_turn(&run->base, "_append_aside") < 0)
        return NULL;
    if (run->base.state == EXT_OPEN)
        tally_run_append_aside(run->core);
    return ext_end_turn(&run->base, TALLY_OK, NULL);
}

PyObject *ext_run_flush(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    tally_error error;
    return begin(run, "flush") ? ext_end_turn(&run->base, tally_flush(run->core, &error), &error)
                               : NULL;
}

PyObject *ext_run_save_state(ext_run *run, PyObject *Py_UNUSED(nothing)) {
    if (!begin(run, "state_dict"))
        return NULL;
    const char *text;
    tally_error error;
    tally_status status = tally_save_state(run->core, &text, &error);
    PyObject *state = status == TALLY_OK ? PyUnicode_FromString(text) : NULL;
    return ext_end_turn_with(&run->base, state, status, &error);
}

static PyObject *end_going_back(ext_run *run, tally_status status, const tally_error *error) {
    if (status == TALLY_OK) {
        run->base.has_logged_step = false;
        ext_clear_views(run);
    }
    return ext_end_turn(&run->base, status, error);
}

PyObject *ext_run_load_state(ext_run *run, PyObject *state) {
    tally_error error;
    const char *text = ext_text(state, "the state");
    if (!text || !begin(run, "load_state_dict"))
        return NULL;
    return end_going_back(run, tally_load_state(run->core, text, &error), &error);
}

PyObject *ext_run_rewind(ext_run *run, PyObject *args, PyObject *keywords) {
    static char *names[] = {"step", "epoch", NULL};
    PyObject *given_step, *given_epoch = NULL;
    counter step, epoch;
    tally_error error;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O:rewind", names, &given_step,
                                     &given_epoch) ||
        counter_of(given_step, "step", &step) < 0 || counter_of(given_epoch, "epoch", &epoch) < 0)
        return NULL;
    if (!step.given)
        return PyErr_Format(PyExc_TypeError, "rewind() needs a step, not None");
    if (!begin(run, "rewind"))
        return NULL;
    return end_going_back(run, tally_rewind(run->core, step.number, if_given(&epoch), &error),
                          &error);
}

PyObject *ext_run_tell_evaluation(ext_run *run, PyObject *given_step) {
    counter step;
    if (counter_of(given_step, "step", &step) < 0 || !begin(run, "_tell_evaluation"))
        return NULL;
    tally_recorder_tell(&run->core->recorder, "evaluation",
                        step.given ? step.number : ext_run_step(run),
                        "an evaluation apart from training began");
    tally_recorder_append(&run->core->recorder);
    return ext_end_turn(&run->base, TALLY_OK, NULL);
}

PyObject *ext_run_tell_nonfinite(ext_run *run, PyObject *args) {
    const char *name;
    double value;
    long long step;
    int rank;
    if (!PyArg_ParseTuple(args, "sdLi", &name, &value, &step, &rank) ||
        ext_take_turn(&run->base, "_tell_nonfinite") < 0)
        return NULL;
    tally_nonfinite_event told;
    tally_describe_nonfinite(name, isnan(value) ? TALLY_MET_NAN : TALLY_MET_INFINITY, step, rank,
                             &told);
    bool is_first = tally_scope_tell_once(&run->core->scope, name);
    if (is_first) {
        tally_recorder_add_event(&run->core->recorder, &told.event);
        tally_recorder_append(&run->core->recorder);
    }
    PyObject *message = is_first ? PyUnicode_FromString(told.message) : ext_none_unless(0);
    return ext_end_turn_with(&run->base, message, TALLY_OK, NULL);
}
