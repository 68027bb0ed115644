#include "history/queue.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/event.h"

void tally_item_queue_clear(tally_item_queue *queue) {
    while (queue->count)
        free(queue->items[--queue->count].event);
    queue->taken = queue->point_count = queue->attachment_count = 0;
}

void tally_item_queue_free(tally_item_queue *queue) {
    tally_item_queue_clear(queue);
    free(queue->items);
    free(queue->points);
    free(queue->attachments);
    *queue = (tally_item_queue){0};
}

static bool copy_contents(tally_item_queue *queue, const tally_row *row) {
    if (!TALLY_RESERVE(queue->points, queue->point_capacity, queue->point_count + row->count) ||
        !TALLY_RESERVE(queue->attachments, queue->attachment_capacity,
                       queue->attachment_count + row->attachment_count))
        return false;
    for (size_t i = 0; i < row->count; i++)
        queue->points[queue->point_count++] = row->points[i];
    for (size_t i = 0; i < row->attachment_count; i++)
        queue->attachments[queue->attachment_count++] = row->attachments[i];
    return true;
}

bool tally_item_queue_add(tally_item_queue *queue, tally_item item, bool is_superseded) {
    if (!TALLY_RESERVE(queue->items, queue->capacity, queue->count + 1))
        return false;
    tally_queued *added = &queue->items[queue->count];
    *added = (tally_queued){.first_point = queue->point_count,
                            .first_attachment = queue->attachment_count};
    if (item.row) {
        added->row = *item.row;
        added->is_superseded = is_superseded;
    } else {
        added->event = tally_event_copy(item.event);
    }
    bool fits = item.row ? copy_contents(queue, item.row) : added->event != NULL;
    queue->count += fits;
    return fits;
}

tally_item tally_item_queue_take(tally_item_queue *queue) {
    tally_queued *first = &queue->items[queue->taken++];
    if (first->event)
        return (tally_item){.event = first->event};
    tally_row *row = &first->row;
    row->points = row->count ? queue->points + first->first_point : NULL;
    row->attachments = row->attachment_count ? queue->attachments + first->first_attachment : NULL;
    return (tally_item){.row = row};
}
