/* The latest of a run's events, without secrets, and the count of all. */
#ifndef TALLY_VIEW_RUNS_LATEST_EVENTS_H
#define TALLY_VIEW_RUNS_LATEST_EVENTS_H

#include "view/text/json.h"

/* Set `limit`, and leave the rest zero. */
typedef struct tally_latest_events {
    size_t limit;
    size_t count; /* With those that are no longer kept. */
    tally_event **ring;
    size_t capacity;
} tally_latest_events;

void tally_latest_events_free(tally_latest_events *events);
/* False if memory is short. */
bool tally_keep_event(tally_latest_events *events, const tally_event *event);

/* The last `wanted`, which are at most the limit, are those from this index up to the count. */
static inline size_t tally_first_of_latest(const tally_latest_events *events, size_t wanted) {
    return events->count > wanted ? events->count - wanted : 0;
}

static inline size_t tally_first_kept(const tally_latest_events *events) {
    return tally_first_of_latest(events, events->limit);
}

static inline const tally_event *tally_kept_event(const tally_latest_events *events, size_t index) {
    return events->ring[index % events->limit];
}

/* Adds the kept ones as a list. */
void tally_json_add_events(tally_json *document, const char *key,
                           const tally_latest_events *events);

#endif
