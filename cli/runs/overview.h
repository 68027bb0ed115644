/* What one pass over a run finds out about it and about each of its series. */
#ifndef CLI_RUNS_OVERVIEW_H
#define CLI_RUNS_OVERVIEW_H

#include "chart/thinning.h"
#include "runs/source.h"
#include "text/json.h"

enum { KEPT_EVENTS = 100 };

typedef struct mark {
    int64_t step;
    tally_value value;
} mark;

typedef struct series_overview {
    const char *name; /* The reader's. */
    uint32_t number;
    bool chosen;
    int64_t count;
    int64_t first_step;
    mark last;
    mark least, greatest; /* The first of equals. NaN only if every value is. */
    double low, high;     /* Their values, which settle most comparisons at once. */
    int64_t nonfinite_count;
    thinning shape;
} series_overview;

typedef struct overview_options {
    const strings *patterns; /* The series to look at; none chooses all. */
    const strings *excluded; /* May be NULL. */
    /* The buckets of each series' shape: 0 for no shapes. With many series each gets fewer, to stay
     * within `total_buckets`. */
    size_t buckets, total_buckets;
    bool shape_by_step; /* Else by the points' order. */
} overview_options;

typedef struct overview {
    series_overview *series; /* The chosen ones that have a point, sorted by name. */
    size_t series_count, series_capacity, chosen_count;
    overview_options options;
    int64_t row_count;
    int64_t last_step, last_epoch;
    double first_time, last_time;     /* NaN if unknown. */
    tally_event *events[KEPT_EVENTS]; /* The latest, in a ring. */
    size_t event_count;
} overview;

/* Reads to the end. The result must be freed before `run` is closed. */
overview *overview_read(source *run, overview_options options);
void overview_free(overview *seen);
const series_overview *overview_find(const overview *seen, const char *name);

/* The kept events are those from this index up to event_count. */
static inline size_t overview_first_event(const overview *seen, size_t wanted) {
    return seen->event_count > wanted ? seen->event_count - wanted : 0;
}

static inline const tally_event *overview_event(const overview *seen, size_t index) {
    return seen->events[index % KEPT_EVENTS];
}

/* Add members to an open object: the run's path, status, steps, events and notes; a series' name,
 * count, and last, least and greatest point. */
void json_add_run(json *document, const source *run, const overview *seen);
void json_add_series(json *document, const series_overview *series);
void json_add_mark(json *document, const char *key, mark point);

#endif
