/* The samples of one call, on their way to the core. */
#ifndef EXT_REDUCER_BATCH_H
#define EXT_REDUCER_BATCH_H

#include "reduce/window.h"
#include "reducer/arguments.h"
#include "reducer/vector.h"
#include "scalar.h"

struct ext_metric;

/* All zeros is empty. Of the first three vectors, those that are given have one length. */
typedef struct ext_batch {
    struct ext_metric *metric; /* Gets every sample. May be NULL. */
    tally_metric **each;       /* An owned array of a further metric for each sample, or NULL. */
    struct ext_metric *first;  /* Without `metric`: the first of those, which warnings name. */
    ext_vector values, weights, ids;
    ext_operand weight;
    tally_samples_form form;   /* For `metric`. */
    ext_vector numbers, parts; /* Of a tally_digest, as int64. If given, `values` has only a few. */
} ext_batch;

static inline bool ext_batch_is_on_device(const ext_batch *batch) {
    return batch->values.snapshot || batch->weights.snapshot || batch->ids.snapshot ||
           batch->weight.snapshot;
}

/* Fills the batch with a digest, if `values` is a long tensor on a device and the reducers allow
 * it. `weights` may be NULL. 1 if it did, 0 if not, or -1 with an exception set. */
int ext_batch_digest(ext_batch *batch, PyObject *values, PyObject *weights, ext_options options);

/* The index of the first bad weight on the host, or the count of weights if there is none. */
size_t ext_batch_first_bad_weight(const ext_batch *batch);

/* Logs a batch that is all on the host. */
tally_status ext_batch_log(const ext_batch *batch, tally_error *error);

/* Fills `copy`, which is all zeros, with a batch that needs nothing of the caller's, and leaves
 * `batch` fit only to be freed. It runs no Python. Returns 0 or -1. */
int ext_batch_detach(ext_batch *batch, ext_batch *copy);

void ext_batch_free(ext_batch *batch);

#endif
