#include "sinks/queue.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "runlog/settings.h"

struct tally_queue {
    pthread_mutex_t lock; /* Guards `offered`, and is never held for longer than one row. */
    tally_buffer offered;

    /* The offering thread's. The names are copies, since a sink that hangs outlives the run. */
    tally_names names;
    tally_numbers by_series;
    unsigned attachment_kinds;

    /* The taking thread's. */
    tally_buffer taken;
    tally_cursor unread;
    tally_point *points;
    size_t point_capacity;
    tally_attachment *attachments; /* Each one's place is its offset in `taken`. */
    size_t attachment_capacity;
    tally_config config;
};

tally_queue *tally_queue_new(unsigned attachment_kinds) {
    tally_queue *queue = calloc(1, sizeof *queue);
    if (queue) {
        pthread_mutex_init(&queue->lock, NULL);
        queue->attachment_kinds = attachment_kinds;
    }
    return queue;
}

void tally_queue_free(tally_queue *queue) {
    if (!queue)
        return;
    pthread_mutex_destroy(&queue->lock);
    tally_buffer_free(&queue->offered);
    tally_buffer_free(&queue->taken);
    tally_names_free(&queue->names);
    tally_config_free(&queue->config);
    free(queue->by_series.items);
    free(queue->points);
    free(queue->attachments);
    free(queue);
}

/* Returns where the entry starts, for end_entry. */
static size_t begin_entry(tally_queue *queue, tally_entry_kind kind) {
    pthread_mutex_lock(&queue->lock);
    size_t start = queue->offered.length;
    tally_put_u8(&queue->offered, (uint8_t)kind);
    return start;
}

static bool end_entry(tally_queue *queue, size_t start, bool fits) {
    bool kept = fits && !queue->offered.failed;
    if (!kept) {
        queue->offered.length = start;
        queue->offered.failed = false;
    }
    pthread_mutex_unlock(&queue->lock);
    return kept;
}

/* The queue's own copy of the name, or NULL. */
static const char *name_of(tally_queue *queue, const tally_point *point) {
    uint32_t number = tally_renumber(&queue->by_series, &queue->names, point->series, point->name);
    return number == TALLY_NO_NAME ? NULL : queue->names.texts[number];
}

bool tally_queue_offer_row(tally_queue *queue, const tally_row *row) {
    size_t start = begin_entry(queue, TALLY_ENTRY_ROW);
    tally_buffer *out = &queue->offered;
    tally_put_varint(out, row->count << 1 | (row->attachment_count > 0));
    tally_put_signed(out, row->sequence);
    tally_put_signed(out, row->step);
    tally_put_signed(out, row->epoch);
    tally_put_f64(out, row->wall_time);
    bool fits = start < TALLY_QUEUE_BYTES;
    for (size_t index = 0; fits && index < row->count; index++) {
        const tally_point *point = &row->points[index];
        const char *name = name_of(queue, point);
        fits = name != NULL;
        tally_put_bytes(out, (const void *)&name, sizeof name);
        tally_put_varint(out, point->series);
        tally_put_varint(out, (uint64_t)point->flags << 1 | (point->value.kind == TALLY_FLOAT));
        tally_put_u64(out, (uint64_t)point->value.as_int);
    }
    if (row->attachment_count)
        tally_put_varint(out, row->attachment_count);
    for (size_t index = 0; fits && index < row->attachment_count; index++) {
        tally_attachment attachment = row->attachments[index];
        if (!(attachment.kind & queue->attachment_kinds))
            attachment.content = NULL;
        tally_put_attachment(out, &attachment);
    }
    return end_entry(queue, start, fits);
}

bool tally_queue_offer_config(tally_queue *queue, const tally_setting *settings, size_t count) {
    size_t start = begin_entry(queue, TALLY_ENTRY_CONFIG);
    tally_put_settings(&queue->offered, settings, count);
    return end_entry(queue, start, start < 2 * (size_t)TALLY_QUEUE_BYTES);
}

void tally_queue_refill(tally_queue *queue) {
    tally_buffer spent = queue->taken;
    tally_buffer_clear(&spent);
    pthread_mutex_lock(&queue->lock);
    queue->taken = queue->offered;
    queue->offered = spent;
    pthread_mutex_unlock(&queue->lock);
    queue->unread = tally_cursor_over(queue->taken.data, queue->taken.length);
}

static tally_status take_attachments(tally_queue *queue, tally_cursor *in, tally_row *row) {
    size_t count = tally_get_varint(in);
    if (!TALLY_RESERVE(queue->attachments, queue->attachment_capacity, count))
        return TALLY_NO_MEMORY;
    for (size_t index = 0; index < count; index++) {
        tally_attachment *listed = &queue->attachments[index];
        tally_cursor content = tally_get_attachment(in, listed);
        listed->place[0] = (uint64_t)(content.at - queue->taken.data);
        listed->stored_bytes = tally_cursor_left(&content);
    }
    row->attachment_count = count;
    row->attachments = queue->attachments;
    return TALLY_OK;
}

static tally_status take_row(tally_queue *queue, tally_cursor *in, tally_row *row) {
    size_t head = tally_get_varint(in), count = head >> 1;
    if (!TALLY_RESERVE(queue->points, queue->point_capacity, count))
        return TALLY_NO_MEMORY;
    *row = (tally_row){.size = sizeof *row, .count = count, .points = queue->points};
    row->sequence = tally_get_signed(in);
    row->step = tally_get_signed(in);
    row->epoch = tally_get_signed(in);
    row->wall_time = tally_get_f64(in);
    for (size_t index = 0; index < count; index++) {
        tally_point *point = &queue->points[index];
        tally_get_into(in, (void *)&point->name, sizeof point->name);
        point->series = (uint32_t)tally_get_varint(in);
        uint64_t bits = tally_get_varint(in);
        point->flags = (uint32_t)(bits >> 1);
        point->value.kind = bits & 1 ? TALLY_FLOAT : TALLY_INT;
        point->value.as_int = (int64_t)tally_get_u64(in);
    }
    return head & 1 ? take_attachments(queue, in, row) : TALLY_OK;
}

tally_status tally_queue_next(tally_queue *queue, tally_entry *entry, tally_error *error) {
    tally_cursor in = queue->unread;
    *entry = (tally_entry){.kind = TALLY_ENTRY_NONE};
    if (!in.at || in.at == in.end)
        return TALLY_OK;
    tally_entry_kind kind = (tally_entry_kind)tally_get_u8(&in);
    if ((kind == TALLY_ENTRY_ROW ? take_row(queue, &in, &entry->row)
                                 : tally_get_settings(&in, &queue->config)) != TALLY_OK)
        return tally_fail_memory(error);
    entry->kind = kind;
    queue->unread = in;
    return TALLY_OK;
}

tally_status tally_queue_fetch(const tally_queue *queue, const tally_attachment *listed,
                               tally_attachments *fetched, tally_error *error) {
    tally_cursor content =
        tally_cursor_over(queue->taken.data + listed->place[0], listed->stored_bytes);
    return tally_attachments_decode(fetched, listed, content) ? tally_fail_memory(error) : TALLY_OK;
}

const tally_config *tally_queue_config(const tally_queue *queue) { return &queue->config; }
