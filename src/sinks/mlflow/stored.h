/* Finding out which points the server already has, after a lost reply or a killed process.
 *
 * Sending them again is no answer: the file store would keep both copies, and some SQL servers
 * refuse a repeated NaN. Points are sent and stored in order, so those held are a prefix of those
 * in doubt. Three sources settle where it ends, the cheapest first:
 *
 *   1. the mark, a tag that each batch sets to its last point, and that is stored after the points;
 *   2. each key's latest point: anything later than that is missing;
 *   3. a key's history, needed only if a batch was stored in part or steps went back. */
#ifndef TALLY_SINKS_MLFLOW_STORED_H
#define TALLY_SINKS_MLFLOW_STORED_H

#include "sinks/mlflow/remote.h"

/* A batch may hold 1000 items, and one is the tag that marks its end. */
enum { TALLY_MLFLOW_BATCH_POINTS = 999 };

/* A point as MLflow holds it, and its place in the run log. */
typedef struct tally_mlflow_point {
    int64_t step;
    int64_t timestamp;
    double value;
    int64_t sequence; /* Of its row. */
    uint32_t index;   /* Within its row. */
    uint32_t key;     /* Its number in tally_mlflow_keys. */
} tally_mlflow_point;

/* What the server said that it holds. All zeros until it is asked. */
typedef struct tally_mlflow_stored {
    bool asked;
    tally_mlflow_point mark;    /* Its timestamp is -1 if there is none. */
    tally_mlflow_point *latest; /* By key, and likewise. */
    size_t key_count;
} tally_mlflow_stored;

/* Adds the mark to a runs/log-batch request whose last point is `last`. */
void tally_mlflow_add_mark(tally_mlflow_api *api, const tally_mlflow_point *last);

/* How many of a batch's points, from its start, the server holds. Asks it if need be; its
 * answer is valid until something is sent. */
tally_status tally_mlflow_count_stored(tally_mlflow_stored *stored, tally_mlflow_api *api,
                                       const tally_names *keys, const tally_mlflow_point *points,
                                       size_t count, size_t *held, tally_error *error);

void tally_mlflow_stored_free(tally_mlflow_stored *stored);

#endif
