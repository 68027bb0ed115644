#include "formats/events/attachment_writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/attachments.h"
#include "formats/events/html.h"
#include "formats/events/records.h"

/* ---- Tags ---- */

/* Beside the kinds of attachment, of which tables count as text. */
enum { UNUSED = 0, SCALAR = TALLY_ALL_ATTACHMENTS + 1 };

typedef struct tally_tag_use {
    unsigned owner;
    uint64_t row;  /* The last that used it. */
    size_t copies; /* How many items of that row have asked for it. */
} tag_use;

void tally_events_tags_free(tally_events_tags *tags) {
    tally_names_free(&tags->names);
    free(tags->uses);
}

static uint32_t find_tag(tally_events_tags *tags, const char *name, size_t length) {
    return TALLY_EXTEND(tags->uses, tags->count, tags->capacity, tags->names.count + 1, 0)
               ? tally_names_add(&tags->names, name, length)
               : TALLY_NO_NAME;
}

bool tally_events_reserve_tag(tally_events_tags *tags, const char *name, size_t length) {
    uint32_t number = find_tag(tags, name, length);
    if (number == TALLY_NO_NAME)
        return false;
    tag_use *use = &tags->uses[number];
    tags->has_clash |= use->owner != UNUSED && use->owner != SCALAR;
    use->owner = SCALAR;
    return true;
}

/* The names are taken from the labels, so that a run without attachments keeps no second copy. */
static bool reserve_scalars(tally_events_tags *tags, const tally_labels *labels) {
    tally_cursor rest = tally_cursor_of(&labels->bytes);
    tally_get_bytes(&rest, tags->known_label_bytes);
    while (tally_cursor_left(&rest)) {
        tally_get_u8(&rest); /* The value's key and length, and the tag's key. */
        tally_get_varint(&rest);
        tally_get_u8(&rest);
        tally_cursor name = tally_get_sized(&rest);
        tally_get_u8(&rest);
        if (!tally_events_reserve_tag(tags, (const char *)name.at, tally_cursor_left(&name)))
            return false;
    }
    tags->known_label_bytes = labels->bytes.length;
    return tally_events_reserve_tag(tags, "epoch", strlen("epoch"));
}

/* The name and suffix; then the kind's word if another dashboard has that tag, and the item's
 * number if this row has. NULL if memory is short. */
static const char *take_tag(tally_events_tags *tags, const char *name, const char *suffix,
                            unsigned kind) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer tag = {0};
    tally_put_text(&tag, name);
    tally_put_text(&tag, suffix);
    while (!tag.failed) {
        uint32_t number = find_tag(tags, (const char *)tag.data, tag.length);
        if (number == TALLY_NO_NAME)
            break;
        tag_use *use = &tags->uses[number];
        if (use->owner != UNUSED && use->owner != kind) {
            tally_put_format(&tag, "/%s", tally_attachment_word(kind));
        } else if (use->row == tags->row) {
            tally_put_format(&tag, "/%zu", ++use->copies);
        } else {
            *use = (tag_use){kind, tags->row, 1};
            return tags->names.texts[number];
        }
    }
    return NULL;
}

/* ---- Values, each in an event of its own ---- */

typedef struct open_value {
    size_t event, summary, value;
} open_value;

static open_value begin_value(tally_buffer *out, const tally_row *row, const char *tag) {
    open_value open = {.event = begin_event(out, row->wall_time, row->step)};
    open.summary = begin_message(out, EVENT_SUMMARY);
    open.value = begin_message(out, SUMMARY_VALUE);
    out->failed |= !tag;
    put_string(out, VALUE_TAG, tag ? tag : "");
    return open;
}

static void end_value(tally_buffer *out, open_value open) {
    end_message(out, open.value);
    end_message(out, open.summary);
    end_event(out, open.event);
}

static void put_original(tally_buffer *out, const tally_attachment *attachment) {
    size_t original = begin_message(out, VALUE_ORIGINAL);
    if (attachment)
        tally_put_attachment(out, attachment);
    end_message(out, original);
}

/* The servers take min and max as the outer edges, so no bucket at either end may be empty. */
static void put_buckets(tally_buffer *out, const tally_histogram *histogram) {
    size_t first = 0, end = histogram->bucket_count;
    while (first < end && !histogram->counts[first])
        first++;
    while (first < end && !histogram->counts[end - 1])
        end--;
    if (first == end)
        return;
    put_double(out, HISTOGRAM_MIN, histogram->min);
    put_double(out, HISTOGRAM_MAX, histogram->max);
    put_double(out, HISTOGRAM_COUNT, (double)histogram->count);
    put_double(out, HISTOGRAM_SUM, histogram->sum);
    tally_put_u8(out, HISTOGRAM_LIMITS);
    tally_put_sized(out, histogram->edges + first + 1, (end - first) * sizeof(double));
    put_count(out, HISTOGRAM_BUCKETS, (end - first) * sizeof(double));
    for (size_t i = first; i < end; i++)
        tally_put_f64(out, (double)histogram->counts[i]);
}

static void put_histogram(tally_buffer *out, tally_events_tags *tags, const tally_row *row,
                          const tally_attachment *item) {
    open_value value = begin_value(out, row, take_tag(tags, item->name, "", item->kind));
    size_t histogram = begin_message(out, VALUE_HISTOGRAM);
    put_buckets(out, item->histogram);
    end_message(out, histogram);
    put_original(out, item);
    end_value(out, value);
}

/* A tensor with a string for each item. The page shows several as the lines of a table. */
static void put_strings(tally_buffer *out, const tally_attachment *const *items, size_t count) {
    size_t metadata = begin_message(out, VALUE_METADATA);
    size_t plugin = begin_message(out, METADATA_PLUGIN_DATA);
    put_string(out, PLUGIN_NAME, "text");
    end_message(out, plugin);
    end_message(out, metadata);

    size_t tensor = begin_message(out, VALUE_TENSOR);
    put_count(out, TENSOR_DTYPE, DTYPE_STRING);
    size_t shape = begin_message(out, TENSOR_SHAPE);
    if (count > 1) {
        size_t dimension = begin_message(out, SHAPE_DIMENSION);
        put_count(out, DIMENSION_SIZE, count);
        end_message(out, dimension);
    }
    end_message(out, shape);
    for (size_t i = 0; i < count; i++) {
        size_t string = begin_message(out, TENSOR_STRING);
        tally_events_put_html(out, items[i]);
        end_message(out, string);
    }
    end_message(out, tensor);
}

static void put_image(tally_buffer *out, tally_events_tags *tags, const tally_row *row,
                      const tally_attachment *item) {
    const char *tag = take_tag(tags, item->name, "", item->kind);
    tally_image image = *item->image;
    open_value value = begin_value(out, row, tag);
    size_t message = begin_message(out, VALUE_IMAGE);
    put_count(out, IMAGE_HEIGHT, image.height);
    put_count(out, IMAGE_WIDTH, image.width);
    tally_put_u8(out, IMAGE_FILE);
    tally_put_sized(out, image.data, image.length);
    end_message(out, message);
    tally_attachment rest = *item;
    rest.image = &image;
    image.length = 0;
    put_original(out, &rest);
    end_value(out, value);
    if (!tag || !image.caption.length)
        return;

    /* TensorBoard has no caption that can change with the step. */
    const tally_attachment caption = {.kind = TALLY_ATTACHMENT_TEXT, .text = &image.caption};
    value = begin_value(out, row, take_tag(tags, tag, "/caption", TALLY_ATTACHMENT_TEXT));
    put_strings(out, &(const tally_attachment *){&caption}, 1);
    put_original(out, NULL);
    end_value(out, value);
}

static int by_name(const void *left, const void *right) {
    const tally_attachment *a = *(const tally_attachment *const *)left;
    const tally_attachment *b = *(const tally_attachment *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a > b) - (a < b);
}

static void put_texts(tally_buffer *out, tally_events_tags *tags, const tally_row *row,
                      const tally_attachment **items, size_t count) {
    qsort((void *)items, count, sizeof(const tally_attachment *), by_name);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *name = items[first]->name;
        while (end < count && strcmp(items[end]->name, name) == 0)
            end++;
        open_value value =
            begin_value(out, row, take_tag(tags, name, TEXT_TAG_SUFFIX, TALLY_ATTACHMENT_TEXT));
        put_strings(out, items + first, end - first);
        for (size_t i = first; i < end; i++)
            put_original(out, items[i]);
        end_value(out, value);
    }
}

void tally_events_put_attachments(tally_buffer *out, tally_events_tags *tags,
                                  const tally_labels *labels, const tally_row *row) {
    if (row->attachment_count || (tags->row && tags->known_label_bytes < labels->bytes.length))
        out->failed |= !reserve_scalars(tags, labels);
    if (!row->attachment_count)
        return;
    tags->row++;
    const tally_attachment **texts =
        (const tally_attachment **)calloc(row->attachment_count, sizeof(const tally_attachment *));
    if (!texts) {
        out->failed = true;
        return;
    }
    size_t text_count = 0;
    for (size_t i = 0; i < row->attachment_count; i++) {
        const tally_attachment *item = &row->attachments[i];
        if (item->kind == TALLY_ATTACHMENT_HISTOGRAM)
            put_histogram(out, tags, row, item);
        else if (item->kind == TALLY_ATTACHMENT_IMAGE)
            put_image(out, tags, row, item);
        else
            texts[text_count++] = item;
    }
    put_texts(out, tags, row, texts, text_count);
    free((void *)texts);
}
