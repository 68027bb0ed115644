#include "formats/events/contents.h"

#include <math.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/limits.h"
#include "formats/events/fields.h"
#include "formats/images.h"

static tally_status add(tally_attachments *list, tally_attachment item, tally_attachment_kind kind,
                        const void *content) {
    item.kind = kind;
    item.content = content;
    return tally_attachments_add(list, &item);
}

/* ---- Histograms ---- */

/* Appends a repeated field of numbers as doubles, whether it is packed or not. */
static void gather(tally_buffer *out, tally_cursor message, uint64_t key, bool is_narrow) {
    for (field each = {0}; next_field(&message, &each);) {
        if (each.key == key)
            while (tally_cursor_left(&each.bytes))
                tally_put_f64(out, is_narrow ? (double)tally_get_f32(&each.bytes)
                                             : tally_get_f64(&each.bytes));
        else if (each.key >> 3 == key >> 3)
            tally_put_f64(out, is_narrow ? tally_single_of(each.bits) : tally_double_of(each.bits));
    }
}

static const double *doubles(const tally_buffer *buffer) { return (const void *)buffer->data; }

/* Completes a histogram that has its number of buckets, min, max and sum. Each bucket's right edge
 * and count are `stride` numbers after the last one's. `total` takes in what is not finite. */
static tally_status add_histogram(tally_attachments *list, const tally_attachment *head,
                                  tally_histogram histogram, const double *rights,
                                  const double *sizes, size_t stride, double total) {
    size_t count = histogram.bucket_count;
    TALLY_SCOPED(tally_buffer_free) tally_buffer edges = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer counts = {0};
    double edge = count ? histogram.min : 0;
    tally_put_f64(&edges, edge);
    for (size_t i = 0; i < count; i++) {
        double size = round(sizes[i * stride]);
        if (!(size >= 0 && size + (double)histogram.count < 0x1p62))
            return TALLY_FORMAT;
        histogram.count += (int64_t)size;
        tally_put_u64(&counts, (uint64_t)size);
        double right = i + 1 < count ? fmin(rights[i * stride], histogram.max) : histogram.max;
        edge = fmax(right, edge);
        tally_put_f64(&edges, edge);
    }
    if (edges.failed || counts.failed)
        return TALLY_NO_MEMORY;
    if (!isfinite(histogram.sum) && total > (double)histogram.count && total < 0x1p62)
        histogram.nonfinite = (int64_t)total - histogram.count;
    if (!histogram.count)
        histogram.min = histogram.max = NAN;
    histogram.edges = doubles(&edges);
    histogram.counts = (const void *)counts.data;
    return add(list, *head, TALLY_ATTACHMENT_HISTOGRAM, &histogram);
}

static double find_double(tally_cursor message, uint64_t key) {
    return tally_double_of(find_field(message, key).bits);
}

/* As in TensorBoard, the empty buckets at either end go, and min and max are the outer edges. */
static tally_status add_limits(tally_attachments *list, const tally_attachment *head,
                               tally_cursor message) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer limits = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer sizes = {0};
    gather(&limits, message, HISTOGRAM_LIMITS, false);
    gather(&sizes, message, HISTOGRAM_BUCKETS, false);
    if (limits.failed || sizes.failed)
        return TALLY_NO_MEMORY;
    if (limits.length != sizes.length)
        return TALLY_FORMAT;
    size_t first = 0, end = sizes.length / sizeof(double);
    while (first < end && doubles(&sizes)[first] == 0)
        first++;
    while (first < end && doubles(&sizes)[end - 1] == 0)
        end--;
    tally_histogram histogram = {.bucket_count = end - first,
                                 .min = find_double(message, HISTOGRAM_MIN),
                                 .max = find_double(message, HISTOGRAM_MAX),
                                 .sum = find_double(message, HISTOGRAM_SUM)};
    double total = find_double(message, HISTOGRAM_COUNT);
    if (first == end)
        return add_histogram(list, head, histogram, NULL, NULL, 1, total);
    /* One NaN among the values is enough to spoil these. */
    if (!isfinite(histogram.min))
        histogram.min = doubles(&limits)[first ? first - 1 : 0];
    if (!isfinite(histogram.max))
        histogram.max = doubles(&limits)[end - 1];
    return add_histogram(list, head, histogram, doubles(&limits) + first, doubles(&sizes) + first,
                         1, total);
}

static tally_status add_buckets(tally_attachments *list, const tally_attachment *head,
                                tally_cursor tensor) {
    uint64_t type = find_field(tensor, TENSOR_DTYPE).bits;
    bool is_narrow = type == DTYPE_FLOAT;
    TALLY_SCOPED(tally_buffer_free) tally_buffer numbers = {0};
    gather(&numbers, tensor, TENSOR_CONTENT, is_narrow);
    gather(&numbers, tensor, is_narrow ? TENSOR_FLOATS : TENSOR_DOUBLES, is_narrow);
    if (numbers.failed)
        return TALLY_NO_MEMORY;
    size_t count = numbers.length / sizeof(double);
    if ((!is_narrow && type != DTYPE_DOUBLE) || count % 3)
        return TALLY_FORMAT;
    tally_histogram histogram = {.bucket_count = count / 3, .sum = NAN};
    if (!count)
        return add_histogram(list, head, histogram, NULL, NULL, 3, 0);
    const double *lines = doubles(&numbers);
    histogram.min = lines[0];
    histogram.max = lines[count - 2];
    return add_histogram(list, head, histogram, lines + 1, lines + 2, 3, 0);
}

/* ---- Text and images ---- */

static tally_string as_string(tally_cursor bytes) {
    return (tally_string){(const char *)bytes.at, tally_cursor_left(&bytes)};
}

uint64_t tally_grid_width(tally_cursor tensor) {
    tally_cursor shape = find_field(tensor, TENSOR_SHAPE).bytes;
    uint64_t dimensions = 0, width = 0;
    for (field each = {0}; next_field(&shape, &each);)
        if (each.key == SHAPE_DIMENSION && ++dimensions == 2)
            width = find_field(each.bytes, DIMENSION_SIZE).bits;
    return dimensions == 2 ? width : 0;
}

/* The columns have no names, so they are numbered. */
static tally_status add_grid(tally_attachments *list, const tally_attachment *head,
                             tally_cursor tensor) {
    size_t width = tally_grid_width(tensor), count = 0;
    TALLY_SCOPED(tally_buffer_free) tally_buffer cells = {0};
    for (field each = {0}; next_field(&tensor, &each);) {
        if (each.key != TENSOR_STRING)
            continue;
        if (++count > TALLY_MAX_TABLE_CELLS)
            return TALLY_FORMAT;
        tally_media_cell cell = {.kind = TALLY_SETTING_TEXT, .text = as_string(each.bytes)};
        tally_put_bytes(&cells, &cell, sizeof cell);
    }
    if (!width || count % width)
        return TALLY_FORMAT;
    tally_media_table table = {count ? width : 0, NULL, count / width, (const void *)cells.data};
    TALLY_FREED char *names = calloc(table.column_count + 1, TALLY_VALUE_TEXT_SIZE);
    TALLY_SCOPED(tally_buffer_free) tally_buffer columns = {0};
    for (size_t i = 0; names && i < table.column_count; i++) {
        char *name = names + i * TALLY_VALUE_TEXT_SIZE;
        tally_value_text(tally_int((int64_t)i), name);
        tally_put_bytes(&columns, (const void *)&name, sizeof name);
    }
    if (!names || cells.failed || columns.failed)
        return TALLY_NO_MEMORY;
    table.columns = (const char *const *)(const void *)columns.data;
    return add(list, *head, TALLY_ATTACHMENT_TABLE, &table);
}

static tally_status add_file(tally_attachments *list, const tally_attachment *head,
                             tally_cursor file, tally_string caption) {
    tally_image image = {.data = file.at, .length = tally_cursor_left(&file), .caption = caption};
    return tally_describe_image(&image) ? add(list, *head, TALLY_ATTACHMENT_IMAGE, &image)
                                        : TALLY_FORMAT;
}

static tally_status add_original_image(tally_attachments *list, const tally_attachment *head,
                                       tally_cursor value) {
    tally_attachment stored;
    tally_cursor original = find_field(value, VALUE_ORIGINAL).bytes;
    tally_cursor content = tally_get_attachment(&original, &stored);
    if (original.failed || stored.kind != TALLY_ATTACHMENT_IMAGE)
        return TALLY_FORMAT;
    TALLY_SCOPED(tally_attachments_free) tally_attachments rest = {0};
    TALLY_TRY(tally_attachments_decode(&rest, &stored, content));
    tally_cursor file = find_field(find_field(value, VALUE_IMAGE).bytes, IMAGE_FILE).bytes;
    return add_file(list, head, file, rest.items[0].image->caption);
}

tally_status tally_decode_content(tally_content_form form, tally_cursor bytes,
                                  const tally_attachment *head, tally_attachments *list) {
    tally_string text = as_string(bytes);
    switch (form) {
    case TALLY_FORM_ORIGINAL:
        return tally_attachments_decode(list, head, bytes);
    case TALLY_FORM_ORIGINAL_IMAGE:
        return add_original_image(list, head, bytes);
    case TALLY_FORM_LIMITS:
        return add_limits(list, head, bytes);
    case TALLY_FORM_BUCKETS:
        return add_buckets(list, head, bytes);
    case TALLY_FORM_STRING:
        return add(list, *head, TALLY_ATTACHMENT_TEXT, &text);
    case TALLY_FORM_GRID:
        return add_grid(list, head, bytes);
    default:
        return add_file(list, head, bytes, (tally_string){0});
    }
}
