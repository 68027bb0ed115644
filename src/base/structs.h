/* The public structs that start with `size`, at each size that a compiled program may know them.
 *
 * A struct grows only at its end, so a program's copy is a prefix of ours, or ours one of its. */
#ifndef TALLY_BASE_STRUCTS_H
#define TALLY_BASE_STRUCTS_H

#include <string.h>

#include "steptally/mlflow.h"
#include "steptally/read.h"
#include "steptally/steptally.h"
#include "steptally/transport.h"

#define TALLY_SIZE_UP_TO(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))

/* The size at which the struct was first released, by its last field then. These never change. */
/* clang-format off */
#define TALLY_FIRST_SIZE(pointer) _Generic(*(pointer),                                             \
    tally_metric_options: TALLY_SIZE_UP_TO(tally_metric_options, norm_order),                      \
    tally_mlflow_client: TALLY_SIZE_UP_TO(tally_mlflow_client, release),                           \
    tally_pixels: TALLY_SIZE_UP_TO(tally_pixels, channels_first),                                  \
    tally_result: TALLY_SIZE_UP_TO(tally_result, value),                                           \
    tally_run_options: TALLY_SIZE_UP_TO(tally_run_options, keep_waiting),                          \
    tally_samples: TALLY_SIZE_UP_TO(tally_samples, weight_dtype),                                  \
    tally_series: TALLY_SIZE_UP_TO(tally_series, wall_times),                                       \
    tally_sink: TALLY_SIZE_UP_TO(tally_sink, release),                                             \
    tally_transport: TALLY_SIZE_UP_TO(tally_transport, release))
/* clang-format on */

/* Whether the caller's struct has a size that some release gave it. */
#define TALLY_IS_SIZED(given) ((given)->size >= TALLY_FIRST_SIZE(given))

/* Copies the fields that both structs have, and leaves the target's size and its other fields. So
 * a caller's struct is read into one that holds the defaults, and filled from one of ours. */
#define TALLY_COPY_FIELDS(target, source)                                                          \
    tally_copy_fields(target, (target)->size, source, (source)->size)

static inline void tally_copy_fields(void *target, size_t target_size, const void *source,
                                     size_t source_size) {
    size_t end = target_size < source_size ? target_size : source_size;
    if (end > sizeof(size_t))
        memcpy((size_t *)target + 1, (const size_t *)source + 1, end - sizeof(size_t));
}

#endif
