#include "base/event.h"

#include <stdlib.h>
#include <string.h>

tally_event *tally_event_copy(const tally_event *event) {
    size_t kind = strlen(event->kind) + 1, message = strlen(event->message) + 1;
    size_t name = event->name ? strlen(event->name) + 1 : 0;
    tally_event *copy = malloc(sizeof *copy + kind + message + name);
    if (!copy)
        return NULL;
    char *texts = (char *)(copy + 1);
    *copy = *event;
    copy->kind = memcpy(texts, event->kind, kind);
    copy->message = memcpy(texts + kind, event->message, message);
    copy->name = name ? memcpy(texts + kind + message, event->name, name) : NULL;
    return copy;
}
