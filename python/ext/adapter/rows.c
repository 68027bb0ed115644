/* The calls of a _Reducer that give rows, and its saved state. */
#include "adapter/adapter.h"
#include "exchange/nonfinite.h"
#include "run/state.h"

/* Takes the reference. After a failure `*list` is NULL. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* The results of the row that the scope has just formed. */
static PyObject *take_results(tally_scope *scope) {
    tally_series_set *set = &scope->catalog.series;
    PyObject *results = PyList_New(0);
    for (uint32_t number; results && (number = tally_series_take_change(set)) != TALLY_NO_NAME;) {
        const tally_series_state *series = &set->items[number];
        const char *label =
            series->owner == TALLY_NO_OWNER ? NULL : scope->catalog.metrics[series->owner].label;
        append(&results,
               Py_BuildValue("sNNNN", label ? label : set->names.texts[number],
                             ext_number(tally_series_latest(series)),
                             PyBool_FromLong(series->logger), PyBool_FromLong(series->prog_bar),
                             PyBool_FromLong(series->plain)));
    }
    return results;
}

static void append_sighting(PyObject **list, const tally_scope *scope, tally_sighting seen,
                            uint32_t series) {
    const char *label = scope->catalog.metrics[seen.metric].label;
    if (*list)
        append(list, Py_BuildValue("sdi", label ? label : scope->catalog.series.names.texts[series],
                                   seen.met == TALLY_MET_NAN ? NAN : INFINITY, seen.rank));
}

typedef struct exchange {
    tally_job_reducer *core;
    long long step;
    PyObject *rows; /* NULL after a failure. */
    tally_buffer *attachments;
} exchange;

/* Whether the row pools values that have no ids, so that a sample on two ranks counts twice. */
static bool counts_repeats(tally_scope *scope, const tally_section *section) {
    for (size_t i = 0; i < section->metric_count; i++) {
        tally_shared_metric *metric = &scope->catalog.metrics[section->metrics[i]];
        if (metric->options.sync_dist && metric->combined.state != TALLY_HOLDS_IDS)
            return true;
    }
    return false;
}

static void take_row(void *context, tally_scope *scope, tally_period Py_UNUSED(period),
                     const tally_section *section) {
    exchange *self = context;
    const tally_attachments *attached = &scope->catalog.series.attachments;
    for (size_t i = 0; scope->outbox.media.stays && i < attached->count; i++)
        tally_put_attachment(self->attachments, &attached->items[i]);
    PyObject *sightings = self->rows ? PyList_New(0) : NULL;
    for (size_t i = 0; sightings && i < section->sighting_count; i++) {
        tally_sighting seen = section->sightings[i];
        const tally_shared_metric *metric = &scope->catalog.metrics[seen.metric];
        tally_nonfinite_event told;
        tally_tell_sighting(self->core, scope, seen, self->step, &told);
        for (size_t k = 0; k < metric->output_count; k++) {
            const uint32_t *series = metric->outputs[k].series;
            append_sighting(&sightings, scope, seen, series[TALLY_PERIOD_STEP]);
            if (tally_is_pair(&metric->options)) /* Its epoch has no sighting of its own. */
                append_sighting(&sightings, scope, seen, series[TALLY_PERIOD_EPOCH]);
        }
    }
    if (sightings)
        append(&self->rows, Py_BuildValue("nNNN", scope - self->core->scopes,
                                          PyBool_FromLong(counts_repeats(scope, section)),
                                          take_results(scope), sightings));
    else
        Py_CLEAR(self->rows);
}

/* With the turn. A new reference to the rows, or NULL with an exception set. */
static PyObject *go_round(ext_reducer *reducer, tally_request *request, unsigned scopes,
                          long long step) {
    if (reducer->state != EXT_OPEN)
        return PyErr_Format(ext_SyncError, "the ranks cannot exchange metrics: %s",
                            ext_why_not_open(reducer));
    exchange made = {reducer->core, step, ext_replay(reducer, scopes) < 0 ? NULL : PyList_New(0),
                     &((ext_adapter *)reducer)->attachments};
    tally_error error;
    if (made.rows &&
        tally_reducer_exchange(reducer->core, request, take_row, &made, &error) != TALLY_OK) {
        Py_CLEAR(made.rows);
        ext_raise(&error);
        tally_reducer_close(reducer->core);
        ext_mark_ended(reducer, EXT_FAILED);
    }
    return made.rows;
}

PyObject *ext_adapter_exchange(ext_reducer *reducer, PyObject *args) {
    tally_request request = {.call = TALLY_CALL_END_EPOCH};
    unsigned long long place;
    long long step;
    if (!PyArg_ParseTuple(args, "KLIII", &place, &step, &request.steps, &request.epochs,
                          &request.kept_epochs) ||
        ext_take_turn(reducer, "exchange") < 0)
        return NULL;
    request.place = place;
    tally_job_reducer *core = reducer->core;
    PyObject *rows = go_round(reducer, &request, request.steps | request.epochs, step);
    reducer->commit_count += request.steps & 1 && tally_is_complete(core, &request);
    /* Another rank's checkpoint has no place. */
    bool has_place = core->gather.lowest == request.call;
    place = core->inbox.place;
    tally_error nonfinite = core->nonfinite;
    core->nonfinite.status = TALLY_OK;
    if (!rows)
        return ext_end_turn_with(reducer, NULL, TALLY_OK, NULL);
    PyObject *failure = ext_end_turn(reducer, nonfinite.status, &nonfinite);
    /* The caller raises these, once it has written the rows. */
    if (!failure && !ext_is_interrupted() &&
        (PyErr_ExceptionMatches(ext_NonFiniteError) || PyErr_ExceptionMatches(ext_Warning)))
        failure = ext_take_exception();
    if (!failure) {
        Py_DECREF(rows);
        return NULL;
    }
    return Py_BuildValue("NNN", has_place ? PyLong_FromUnsignedLongLong(place) : ext_none_unless(0),
                         rows, failure);
}

PyObject *ext_adapter_take_attachments(ext_reducer *reducer, PyObject *given_prefix) {
    const char *prefix = ext_text(given_prefix, "the prefix");
    if (!prefix)
        return NULL;
    TALLY_SCOPED(tally_buffer_free) tally_buffer taken = ((ext_adapter *)reducer)->attachments;
    ((ext_adapter *)reducer)->attachments = (tally_buffer){0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer renamed = {0};
    if (*prefix)
        tally_put_prefixed(&renamed, prefix, tally_cursor_of(&taken));
    const tally_buffer *out = *prefix ? &renamed : &taken;
    if (taken.failed || renamed.failed)
        return PyErr_NoMemory();
    return PyBytes_FromStringAndSize((const char *)out->data, (Py_ssize_t)out->length);
}

static int give(tally_scope *scope, PyObject *result) {
    PyObject *key, *number;
    int logger, prog_bar, plain;
    const char *name;
    if (!PyArg_ParseTuple(result, "UOppp", &key, &number, &logger, &prog_bar, &plain) ||
        !(name = ext_text(key, "a name")))
        return -1;
    tally_series_set *set = &scope->catalog.series;
    if (tally_is_derived(&scope->derivations, name, strlen(name))) {
        PyErr_Format(PyExc_ValueError, "\"%.200s\" is derived; rename one of them", name);
        return ext_refuse(key, "");
    }
    uint32_t found = tally_names_find(&set->names, name, strlen(name));
    tally_value value;
    if (found == TALLY_NO_NAME) /* It is no source. */
        return 0;
    if (ext_scalar(number, &value) < 0)
        return ext_refuse(key, "");
    set->items[found].prog_bar = prog_bar;
    set->items[found].plain = plain;
    tally_series_give(set, found, value, 0);
    return 0;
}

PyObject *ext_adapter_derive_from(ext_reducer *reducer, PyObject *args) {
    PyObject *given;
    int on_epoch;
    if (!PyArg_ParseTuple(args, "O!p", &PyList_Type, &given, &on_epoch) ||
        ext_take_turn(reducer, "derive") < 0)
        return NULL;
    tally_scope *scope = reducer->scopes[reducer->scope_count - 1].core;
    tally_series_set *set = &scope->catalog.series;
    tally_series_start_row(set);
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(given); i++)
        status = give(scope, PyList_GET_ITEM(given, i));
    while (tally_series_take_change(set) != TALLY_NO_NAME)
        continue;
    if (status == 0)
        tally_derivations_apply(&scope->derivations, set,
                                on_epoch ? TALLY_PERIOD_EPOCH : TALLY_PERIOD_STEP,
                                reducer->core->caller.warnings);
    return ext_end_turn_with(reducer, status == 0 ? take_results(scope) : NULL, TALLY_OK, NULL);
}

PyObject *ext_adapter_hold(ext_reducer *reducer, PyObject *Py_UNUSED(nothing)) {
    if (ext_take_turn(reducer, "hold") < 0)
        return NULL;
    for (unsigned i = 0; i < reducer->core->saved_count; i++) {
        ext_journal *journal = &reducer->scopes[i].journal;
        if (journal->count && !journal->on_device)
            ext_replay(reducer, 1U << i);
        journal->holds = true;
        journal->unheld = journal->count;
    }
    return ext_end_turn(reducer, TALLY_OK, NULL);
}

PyObject *ext_adapter_save(ext_reducer *reducer, PyObject *args) {
    int together, but_held = false;
    if (!PyArg_ParseTuple(args, "p|p", &together, &but_held) || ext_take_turn(reducer, "save") < 0)
        return NULL;
    unsigned saved = ((1U << reducer->core->saved_count) - 1) | (but_held ? EXT_BUT_HELD : 0);
    if (together)
        Py_XDECREF(go_round(reducer, &(tally_request){.call = TALLY_CALL_FLUSH}, saved, 0));
    else
        ext_replay(reducer, saved);
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    PyObject *state = NULL;
    if (!PyErr_Occurred()) {
        bool has_all_ranks = tally_write_state(reducer->core, &(tally_state_head){0}, NULL, &text);
        const char *written = tally_buffer_text(&text);
        state = written ? Py_BuildValue("sO", written, has_all_ranks ? Py_True : Py_False)
                        : PyErr_NoMemory();
    }
    return ext_end_turn_with(reducer, state, TALLY_OK, NULL);
}

PyObject *ext_adapter_load(ext_reducer *reducer, PyObject *state) {
    const char *text = ext_text(state, "the state");
    if (!text || ext_take_turn(reducer, "load") < 0)
        return NULL;
    tally_saved_state saved;
    tally_error error;
    tally_status status = tally_read_state(reducer->core, text, &saved, &error);
    if (status == TALLY_OK)
        status = tally_apply_state(reducer->core, &saved, &error);
    tally_buffer_free(&saved.bytes);
    return ext_end_turn(reducer, status, &error);
}
