/* Items that were read ahead. They are copies, so their reader may rest meanwhile. */
#ifndef TALLY_HISTORY_QUEUE_H
#define TALLY_HISTORY_QUEUE_H

#include "history/reader.h"

typedef struct tally_queued {
    tally_event *event; /* NULL for a row. */
    tally_row row;
    bool is_superseded;
    size_t first_point, first_attachment;
} tally_queued;

/* All zeros is empty. The names of points and attachments are still those of the reader. */
typedef struct tally_item_queue {
    tally_queued *items;
    size_t count, capacity;
    size_t taken;
    tally_point *points;
    size_t point_count, point_capacity;
    tally_attachment *attachments;
    size_t attachment_count, attachment_capacity;
} tally_item_queue;

void tally_item_queue_clear(tally_item_queue *queue);
/* Leaves it empty. */
void tally_item_queue_free(tally_item_queue *queue);

/* False if memory is short. */
bool tally_item_queue_add(tally_item_queue *queue, tally_item item, bool is_superseded);

static inline bool tally_item_queue_is_full(const tally_item_queue *queue) {
    enum { ITEMS = 256, POINTS = 4096 };
    return queue->count >= ITEMS || queue->point_count + queue->attachment_count >= POINTS;
}

/* NULL if all have been taken. */
static inline const tally_queued *tally_item_queue_first(const tally_item_queue *queue) {
    return queue->taken < queue->count ? &queue->items[queue->taken] : NULL;
}

/* Takes the first, which lives until the queue is cleared or added to. */
tally_item tally_item_queue_take(tally_item_queue *queue);

#endif
