/* Finding out which points the server already has, after a lost reply or a killed process.
 *
 * Sending them again is no answer: the file store would keep both copies, and some SQL servers
 * refuse a repeated NaN. Points are sent and stored in order, so those held are a prefix of those
 * in doubt. Three sources settle where it ends, the cheapest first:
 *
 *   1. the bookmark, a tag that each batch sets to its last point, stored after the points;
 *   2. each key's latest point: anything later than that is missing;
 *   3. a key's history, needed only if a batch was stored in part or steps went back.
 *
 * A request is still sent twice if the server is at work on it when asked, or if it takes effect in
 * spite of a 429 or a second 503 in a row. A repeated creation then leaves an empty run. The same
 * goes for the retries that MLflow's Python client makes by itself. */
#ifndef TALLY_SINKS_MLFLOW_STORED_H
#define TALLY_SINKS_MLFLOW_STORED_H

#include "sinks/mlflow/remote.h"

/* A batch may hold 1000 items, and one is the bookmark. */
enum { TALLY_MLFLOW_BATCH_POINTS = 999 };

/* The bookmark is the main log's alone, so a part's points count as later than any. */
#define TALLY_MLFLOW_NO_BOOKMARK INT64_MAX

/* A point as MLflow holds it, and its place in the run log. */
typedef struct tally_mlflow_point {
    int64_t step;
    int64_t timestamp;
    double value;
    int64_t sequence; /* Of its row, or TALLY_MLFLOW_NO_BOOKMARK. */
    uint32_t index;   /* Within its row. */
    uint32_t key;     /* Its number in tally_mlflow_keys. */
} tally_mlflow_point;

/* The last row's times, in milliseconds. It is saved in the note, so that a row which is given
 * again gets the same timestamp. */
typedef struct tally_mlflow_timeline {
    int64_t step;
    int64_t wall_time;
    int64_t timestamp;
} tally_mlflow_timeline;

int64_t tally_mlflow_next_timestamp(tally_mlflow_timeline *last, const tally_row *row);

typedef struct tally_mlflow_bookmark {
    tally_mlflow_point point; /* Its timestamp is -1 if this run log has left no bookmark. */
    uint64_t inode;           /* Of the run log in `folder`, or 0. */
    const char *folder;       /* In the reply. Empty in the bookmarks of the first release. */
} tally_mlflow_bookmark;

/* From the reply to runs/get. */
tally_mlflow_bookmark tally_mlflow_read_bookmark(const tally_mlflow_api *api, tally_reply run);

/* What the server said that it holds. All zeros until it is asked. */
typedef struct tally_mlflow_stored {
    bool asked;
    tally_mlflow_point bookmark; /* Its timestamp is -1 if there is none. */
    tally_mlflow_point *latest;  /* By key, and likewise. */
    size_t key_count;
} tally_mlflow_stored;

/* Adds the bookmark to a runs/log-batch request whose last point is `last`. */
void tally_mlflow_add_bookmark(tally_mlflow_api *api, const tally_mlflow_point *last);

/* Takes in the reply to runs/get, which is valid until something is sent. */
tally_status tally_mlflow_stored_read(tally_mlflow_stored *stored, const tally_mlflow_api *api,
                                      tally_reply run, const tally_names *keys, tally_error *error);

/* How many of a batch's points, from its start, the server holds. It may be asked for more. */
tally_status tally_mlflow_count_stored(tally_mlflow_stored *stored, tally_mlflow_api *api,
                                       const tally_names *keys, const tally_mlflow_point *points,
                                       size_t count, size_t *held, tally_error *error);

void tally_mlflow_stored_free(tally_mlflow_stored *stored);

#endif
