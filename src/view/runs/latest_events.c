#include "view/runs/latest_events.h"

#include <stdlib.h>

#include "base/array.h"
#include "view/runs/settings.h"

void tally_latest_events_free(tally_latest_events *events) {
    for (size_t index = 0; index < events->count && index < events->limit; index++)
        free(events->ring[index]);
    free((void *)events->ring);
}

bool tally_keep_event(tally_latest_events *events, const tally_event *event) {
    size_t place = events->count % events->limit;
    tally_event *copy =
        TALLY_RESERVE(events->ring, events->capacity, place + 1) ? tally_shown_event(event) : NULL;
    if (!copy)
        return false;
    if (events->count++ >= events->limit)
        free(events->ring[place]);
    events->ring[place] = copy;
    return true;
}

static void add_event(tally_json *document, const tally_event *event) {
    tally_json_open(document, NULL, '{');
    tally_json_string(document, "kind", event->kind);
    tally_json_int(document, "step", event->step);
    tally_json_time(document, "wall_time", event->wall_time);
    tally_json_string(document, "message", event->message);
    tally_json_string(document, "name", event->name);
    tally_json_optional(document, "rank", event->rank != TALLY_NO_RANK, tally_int(event->rank));
    tally_json_close(document, '}');
}

void tally_json_add_events(tally_json *document, const char *key,
                           const tally_latest_events *events) {
    tally_json_open(document, key, '[');
    for (size_t index = tally_first_kept(events); index < events->count; index++)
        add_event(document, tally_kept_event(events, index));
    tally_json_close(document, ']');
}
