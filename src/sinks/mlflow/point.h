/* A point as MLflow holds it, and its place in the run log. */
#ifndef TALLY_SINKS_MLFLOW_POINT_H
#define TALLY_SINKS_MLFLOW_POINT_H

#include <stdint.h>

/* A batch may hold 1000 items, and one is the tag that marks its end. */
enum { TALLY_MLFLOW_BATCH_POINTS = 999 };

typedef struct tally_mlflow_point {
    int64_t step;
    int64_t timestamp;
    double value;
    int64_t sequence; /* Of its row. */
    uint32_t index;   /* Within its row. */
    uint32_t key;     /* Its number in tally_mlflow_keys. */
} tally_mlflow_point;

#endif
