/* A sequence, array or tensor as an array that tally_log_samples takes. */
#ifndef EXT_REDUCER_VECTOR_H
#define EXT_REDUCER_VECTOR_H

#include "elements.h"
#include "reduce/elements.h"

/* All zeros stands for a vector that was not given. */
typedef struct ext_vector {
    bool given;
    size_t count;
    tally_dtype dtype;
    const void *data;   /* In `owned`, or else in `source`. NULL while there is a snapshot. */
    PyObject *snapshot; /* An owned copy on a device, or NULL. */
    void *owned;
    PyObject *source;
    ext_elements elements; /* Of `source`. */
} ext_vector;

/* These return 0, or -1 with a refusal as in scalar.h. Free the vector either way. */
int ext_vector_of(PyObject *object, ext_vector *vector);

/* The same for what steptally._values.vector gives. */
int ext_vector_of_prepared(PyObject *prepared, ext_vector *vector);

/* The same for whole numbers, which it makes TALLY_DTYPE_INT64. */
int ext_ids_of(PyObject *object, ext_vector *ids);

/* The shape of `object`, from which `vector` was made. What has no `shape` is flat. */
int ext_vector_shape(PyObject *object, const ext_vector *vector, ext_shape *shape);

/* Copies the elements, so that later changes to their source do not reach them. */
int ext_vector_own(ext_vector *vector);

/* Makes the vector an owned array of TALLY_DTYPE_VALUE. */
int ext_vector_widen(ext_vector *vector);

void ext_vector_free(ext_vector *vector);

#endif
