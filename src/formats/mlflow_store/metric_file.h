/* One file under a run's metrics/: a line a point, "milliseconds value step".
 *
 * A run may have more of these than a process may hold open, so each is opened for every refill. */
#ifndef TALLY_FORMATS_MLFLOW_STORE_METRIC_FILE_H
#define TALLY_FORMATS_MLFLOW_STORE_METRIC_FILE_H

#include "formats/notes.h"

/* All zeros, with a path, stands at the start of the file. */
typedef struct tally_metric_file {
    const char *path; /* Borrowed. */
    uint64_t size;    /* Nothing past it is read. */
    uint32_t series;  /* TALLY_NO_NAME until it has a point. */

    tally_buffer window;
    size_t at;
    uint64_t offset; /* Just after the window. */
    uint64_t line;
    bool in_long_line;
    tally_sightings unreadable;

    /* The next point. */
    bool has_point;
    double milliseconds;
    int64_t step;
    tally_value value;
} tally_metric_file;

/* Reads the next point, about `block` bytes at a time. An unended last line stays in the window. */
tally_status tally_metric_file_advance(tally_metric_file *file, size_t block, tally_error *error);

void tally_metric_file_report(const tally_metric_file *file, tally_findings *findings);

#endif
