/* Keeping calls, and playing them back. */
#include "reducer/reducer.h"

#include "base/array.h"
#include "run/run.h"

/* A snapshot takes an allocator's smallest block on its device, and a tensor on the host. */
enum { SNAPSHOT_BYTES = 1024, SAMPLE_BYTES = 8, KEPT_CAPACITY = 4096, MAX_SNAPSHOTS = 5 };

typedef struct journal_entry {
    enum { VALUE, BATCH, MEDIA, COMMIT } kind;
    union {
        struct {
            ext_metric *metric;
            ext_operand value, weight;
        };
        ext_batch *batch;
        struct {
            tally_media *media;
            tally_buffer packed;
        };
        struct {
            tally_run *run;
            bool has_step, closes_batch;
            int64_t step;
            tally_moment moment;
            PyObject *fetch; /* The Copies of that batch's snapshots, or NULL. */
        };
    };
} journal_entry;

/* Finds where the entry keeps its snapshots, and returns how many it has. */
static size_t snapshots_of(journal_entry *entry, PyObject **places[MAX_SNAPSHOTS]) {
    PyObject **all[MAX_SNAPSHOTS] = {NULL};
    if (entry->kind == VALUE) {
        all[0] = &entry->value.snapshot;
        all[1] = &entry->weight.snapshot;
    } else if (entry->kind == BATCH) {
        all[0] = &entry->batch->values.snapshot;
        all[1] = &entry->batch->weights.snapshot;
        all[2] = &entry->batch->ids.snapshot;
        all[3] = &entry->batch->weight.snapshot;
        all[4] = &entry->batch->numbers.snapshot;
    }
    size_t count = 0;
    for (size_t i = 0; i < MAX_SNAPSHOTS; i++)
        if (all[i] && *all[i])
            places[count++] = all[i];
    return count;
}

static size_t count_snapshots(journal_entry *entry) {
    PyObject **places[MAX_SNAPSHOTS];
    return snapshots_of(entry, places);
}

static void account_for(ext_journal *journal, journal_entry *entry) {
    size_t snapshots = count_snapshots(entry);
    journal->on_device += snapshots > 0;
    journal->commits += entry->kind == COMMIT;
    journal->bytes += sizeof *entry + snapshots * SNAPSHOT_BYTES;
    if (entry->kind == MEDIA) {
        journal->bytes += entry->packed.length;
        journal->media_bytes += entry->packed.length;
    }
    if (entry->kind == COMMIT && entry->closes_batch)
        journal->media_bytes = 0;
    if (entry->kind == BATCH) {
        const ext_batch *batch = entry->batch;
        size_t samples =
            batch->values.count + batch->weights.count + batch->ids.count + batch->numbers.count;
        journal->bytes += sizeof *batch + samples * SAMPLE_BYTES;
    }
}

static int reserve(ext_journal *journal) {
    if (TALLY_RESERVE(journal->entries, journal->capacity, journal->count + 1))
        return 0;
    PyErr_NoMemory();
    return -1;
}

static int append(ext_journal *journal, journal_entry entry) {
    if (reserve(journal) < 0)
        return -1;
    journal->entries[journal->count++] = entry;
    account_for(journal, &entry);
    return 0;
}

int ext_journal_value(ext_journal *journal, ext_metric *metric, ext_operand value,
                      ext_operand weight) {
    if (append(journal,
               (journal_entry){VALUE, .metric = metric, .value = value, .weight = weight}) < 0)
        return -1;
    Py_XINCREF(value.snapshot);
    Py_XINCREF(weight.snapshot);
    return 0;
}

int ext_journal_batch(ext_journal *journal, ext_batch *batch) {
    ext_batch *copy = PyMem_Calloc(1, sizeof *copy);
    if (copy && reserve(journal) == 0 && ext_batch_detach(batch, copy) == 0)
        return append(journal, (journal_entry){BATCH, .batch = copy});
    PyMem_Free(copy);
    PyErr_NoMemory();
    return -1;
}

int ext_journal_media(ext_journal *journal, tally_media *media, tally_buffer *packed) {
    if (append(journal, (journal_entry){MEDIA, .media = media, .packed = *packed}) < 0)
        return -1;
    *packed = (tally_buffer){0};
    return 0;
}

int ext_journal_commit(ext_journal *journal, tally_run *run, const int64_t *step) {
    return append(journal, (journal_entry){COMMIT, .run = run, .has_step = step != NULL,
                                           .step = step ? *step : 0,
                                           .moment = tally_run_now(run, tally_wall_time())});
}

static void release(journal_entry entry) {
    if (entry.kind == VALUE) {
        Py_XDECREF(entry.value.snapshot);
        Py_XDECREF(entry.weight.snapshot);
    } else if (entry.kind == BATCH) {
        ext_batch_free(entry.batch);
        PyMem_Free(entry.batch);
    } else if (entry.kind == MEDIA) {
        tally_buffer_free(&entry.packed);
    } else if (entry.kind == COMMIT) {
        Py_XDECREF(entry.fetch);
    }
}

void ext_journal_free(ext_journal *journal) {
    ext_journal taken = *journal;
    *journal = (ext_journal){0};
    for (size_t i = 0; i < taken.count; i++)
        release(taken.entries[i]);
    free(taken.entries);
}

static void remove_first(ext_journal *journal, size_t count) {
    journal->count -= count;
    journal->unheld -= count < journal->unheld ? count : journal->unheld;
    journal->fetching -= count < journal->fetching ? count : journal->fetching;
    journal->on_device = journal->bytes = journal->media_bytes = 0;
    journal->commits = 0;
    if (!journal->count && journal->capacity > KEPT_CAPACITY)
        ext_journal_free(journal);
    for (size_t i = 0; i < journal->count; i++) {
        journal->entries[i] = journal->entries[count + i];
        account_for(journal, &journal->entries[i]);
    }
}

void ext_journal_drop(ext_journal *journal) {
    /* Those to drop go to the front, and the rest keep their order. */
    size_t dropped = journal->count, held_dropped = 0;
    for (size_t i = dropped; i--;) {
        journal_entry entry = journal->entries[i];
        if (entry.kind != VALUE || !entry.metric->is_dropped) {
            journal->entries[i] = journal->entries[--dropped];
            journal->entries[dropped] = entry;
        } else {
            held_dropped += i >= journal->unheld;
        }
    }
    journal->unheld += held_dropped;
    for (size_t i = 0; i < dropped; i++)
        release(journal->entries[i]);
    remove_first(journal, dropped);
}

/* ---- Playing back. By now each snapshot has given way to what was fetched for it. ---- */

static void warn_of_exception(ext_reducer *reducer, const char *what) {
    PyObject *exception = ext_take_exception();
    ext_warn(reducer, "%s: %s: %S", what, Py_TYPE(exception)->tp_name, exception);
    Py_DECREF(exception);
}

/* It warns once for each metric, since a bad weight is likely to come again at every step. */
static void leave_out_if_bad(ext_reducer *reducer, ext_metric *metric, tally_value *weight) {
    if (tally_is_weight(*weight))
        return;
    *weight = tally_int(0);
    if (!metric->warned_of_weight)
        ext_warn(reducer,
                 "a value of %R was left out: its weight, which was on a device, turned out to "
                 "be negative or not finite",
                 metric->name);
    metric->warned_of_weight = true;
}

static int resolve(ext_operand *operand) {
    return operand->snapshot ? ext_scalar(operand->snapshot, &operand->value) : 0;
}

static int resolve_vector(ext_vector *vector, int (*convert)(PyObject *, ext_vector *)) {
    PyObject *fetched = vector->snapshot;
    vector->snapshot = NULL;
    int status = fetched ? convert(fetched, vector) : 0;
    Py_XDECREF(fetched);
    return status;
}

static int resolve_batch(ext_reducer *reducer, ext_batch *batch) {
    if (resolve_vector(&batch->values, ext_vector_of) < 0 ||
        resolve_vector(&batch->weights, ext_vector_of) < 0 ||
        resolve_vector(&batch->numbers, ext_ids_of) < 0 ||
        resolve_vector(&batch->ids, ext_ids_of) < 0 || resolve(&batch->weight) < 0)
        return -1;
    ext_metric *named = batch->metric ? batch->metric : batch->first;
    leave_out_if_bad(reducer, named, &batch->weight.value);
    if (ext_batch_first_bad_weight(batch) == batch->weights.count)
        return 0;
    if (ext_vector_widen(&batch->weights) < 0)
        return -1;
    for (size_t i = 0; i < batch->weights.count; i++)
        leave_out_if_bad(reducer, named, (tally_value *)batch->weights.owned + i);
    return 0;
}

static int resolve_entry(ext_reducer *reducer, journal_entry *entry) {
    if (entry->kind == BATCH)
        return resolve_batch(reducer, entry->batch);
    if (resolve(&entry->value) < 0 || resolve(&entry->weight) < 0)
        return -1;
    leave_out_if_bad(reducer, entry->metric, &entry->weight.value);
    return 0;
}

static void play(ext_reducer *reducer, journal_entry *entry) {
    if (count_snapshots(entry) && resolve_entry(reducer, entry) < 0) {
        warn_of_exception(reducer, "a value from a device was left out");
        return;
    }
    tally_error error;
    tally_status status =
        entry->kind == VALUE
            ? tally_log(entry->metric->core, entry->value.value, entry->weight.value, &error)
        : entry->kind == MEDIA
            ? tally_media_add(entry->media, tally_cursor_of(&entry->packed), &error)
        : entry->kind == BATCH
            ? ext_batch_log(entry->batch, &error)
            : tally_run_add_commit(entry->run, entry->has_step ? &entry->step : NULL,
                                   &entry->moment, &error);
    if (status != TALLY_OK)
        ext_warn(reducer, "%s", error.message);
}

/* Freeing a tensor may let another thread append, which moves the entries; so each is copied. */
static size_t play_first(ext_reducer *reducer, ext_journal *journal, size_t count, bool fetched) {
    size_t left_out = 0;
    for (size_t i = 0; i < count; i++) {
        journal_entry entry = journal->entries[i];
        if (fetched || !count_snapshots(&entry))
            play(reducer, &entry);
        else
            left_out++;
        release(entry);
    }
    remove_first(journal, count);
    return left_out;
}

size_t ext_replay_host_only(ext_reducer *reducer) {
    size_t left_out = 0;
    for (ext_scope *scope = reducer->scopes; scope < reducer->scopes + reducer->scope_count;
         scope++)
        left_out += play_first(reducer, &scope->journal, scope->journal.count, false);
    return left_out;
}

static int list_snapshots(ext_journal *journal, size_t start, size_t end, PyObject *snapshots) {
    PyObject **places[MAX_SNAPSHOTS];
    for (size_t i = start; i < end; i++)
        for (size_t k = 0, found = snapshots_of(&journal->entries[i], places); k < found; k++)
            if (PyList_Append(snapshots, *places[k]) < 0)
                return -1;
    return 0;
}

/* Puts the results where the snapshots were, in the order of list_snapshots, and the other way.
 * Returns where the next journal's results start. */
static PyObject **swap_snapshots(ext_journal *journal, size_t count, PyObject **results) {
    PyObject **places[MAX_SNAPSHOTS];
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0, found = snapshots_of(&journal->entries[i], places); k < found; k++) {
            PyObject *snapshot = *places[k];
            *places[k] = *results;
            *results++ = snapshot;
        }
    }
    return results;
}

/* Calls a function of steptally._values that waits, for as long as it may. */
static PyObject *wait_in(ext_reducer *reducer, ext_untraced *function, PyObject *argument) {
    PyObject *seconds = PyFloat_FromDouble(reducer->has_lost_device ? 0 : reducer->timeout);
    PyObject *results =
        seconds ? ext_call_untraced(function, (PyObject *[]){argument, seconds}, 2) : NULL;
    Py_XDECREF(seconds);
    if (!results && PyErr_ExceptionMatches(PyExc_TimeoutError))
        reducer->has_lost_device = true;
    return results;
}

/* For the first `counts[i]` entries of each scope, with one transfer for each device. */
static int fetch(ext_reducer *reducer, const size_t *counts) {
    static ext_untraced function = {{"steptally._values", "fetch", NULL}, NULL};
    PyObject *snapshots = PyList_New(0);
    for (unsigned i = 0; snapshots && i < reducer->scope_count; i++)
        if (list_snapshots(&reducer->scopes[i].journal, 0, counts[i], snapshots) < 0)
            Py_CLEAR(snapshots);
    PyObject *results = snapshots ? wait_in(reducer, &function, snapshots) : NULL;
    PyObject **next = results ? PySequence_Fast_ITEMS(results) : NULL;
    for (unsigned i = 0; results && i < reducer->scope_count; i++)
        next = swap_snapshots(&reducer->scopes[i].journal, counts[i], next);
    Py_XDECREF(snapshots);
    Py_XDECREF(results);
    return results ? 0 : -1;
}

/* After a fetch has failed. To raise on this rank alone would leave the others waiting in the
 * exchange, so only an interrupt gives -1. */
static int give_up_fetch(ext_reducer *reducer) {
    if (ext_is_interrupted())
        return -1;
    warn_of_exception(reducer, "the values on a device could not be read, and were left out");
    return 0;
}

/* ---- The batches of a run with a lag ---- */

int ext_journal_close_batch(ext_journal *journal) {
    static ext_untraced function = {{"steptally._values", "start_fetch", NULL}, NULL};
    size_t start = journal->fetching, end = journal->fetching = journal->count;
    journal->entries[end - 1].closes_batch = true;
    journal->media_bytes = 0;
    PyObject *snapshots = PyList_New(0), *started = NULL;
    if (snapshots && list_snapshots(journal, start, end, snapshots) == 0 &&
        PyList_GET_SIZE(snapshots))
        started = ext_call_untraced(&function, &snapshots, 1);
    journal->entries[end - 1].fetch = started;
    Py_XDECREF(snapshots);
    if (PyErr_Occurred() && ext_is_interrupted())
        return -1;
    PyErr_Clear(); /* It is tried again when the batch is due, and a failure is told then. */
    return 0;
}

/* 1 or 0, or -1 for an interrupt. Any other failure will show again when the batch is due. */
static int is_ready(PyObject *fetch) {
    static ext_untraced function = {{"steptally._values", "is_fetched", NULL}, NULL};
    PyObject *answer = ext_call_untraced(&function, &fetch, 1);
    Py_XDECREF(answer);
    if (!answer && ext_is_interrupted())
        return -1;
    PyErr_Clear();
    return answer == Py_True;
}

/* The batch is the first `count` entries. */
static int replay_batch(ext_reducer *reducer, size_t count, bool on_device) {
    static ext_untraced collect = {{"steptally._values", "collect", NULL}, NULL};
    ext_journal *journal = &reducer->scopes->journal;
    PyObject *started = journal->entries[count - 1].fetch;
    PyObject *results = started ? wait_in(reducer, &collect, started) : NULL;
    bool fetched = started ? results != NULL : !on_device || fetch(reducer, &count) == 0;
    if (results)
        swap_snapshots(journal, count, PySequence_Fast_ITEMS(results));
    Py_XDECREF(results);
    if (!fetched && give_up_fetch(reducer) < 0)
        return -1;
    play_first(reducer, journal, count, fetched);
    return 0;
}

int ext_replay_batches(ext_reducer *reducer, int64_t lag, bool early) {
    ext_journal *journal = &reducer->scopes->journal;
    while (journal->fetching) {
        size_t count = 0;
        int64_t later_commits = journal->commits;
        bool on_device = false;
        journal_entry *last;
        do {
            last = &journal->entries[count++];
            later_commits -= last->kind == COMMIT;
            on_device |= count_snapshots(last) > 0;
        } while (last->kind != COMMIT || !last->closes_batch);
        int goes = later_commits >= lag || !on_device;
        if (!goes && early && last->fetch)
            goes = is_ready(last->fetch);
        if (goes <= 0)
            return goes;
        if (replay_batch(reducer, count, on_device) < 0)
            return -1;
    }
    return 0;
}

int ext_replay(ext_reducer *reducer, unsigned scopes) {
    if (scopes & 1 && ext_replay_batches(reducer, 0, false) < 0)
        return -1;
    size_t counts[EXT_MAX_SCOPES] = {0};
    bool on_device = false;
    for (unsigned i = 0; i < reducer->scope_count; i++) {
        const ext_journal *journal = &reducer->scopes[i].journal;
        if (scopes >> i & 1)
            counts[i] = scopes & EXT_BUT_HELD && journal->holds ? journal->unheld : journal->count;
        on_device |= counts[i] && journal->on_device;
    }
    bool fetched = !on_device || fetch(reducer, counts) == 0;
    if (!fetched && give_up_fetch(reducer) < 0)
        return -1;
    for (unsigned i = 0; i < reducer->scope_count; i++)
        if (counts[i])
            play_first(reducer, &reducer->scopes[i].journal, counts[i], fetched);
    return 0;
}
