#include "base/attachments.h"

#include <float.h>
#include <limits.h>
#include <math.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/utf8.h"

/* The same numbers as a setting's kinds in the run log. */
enum { CELL_NULL, CELL_FALSE, CELL_TRUE, CELL_INT, CELL_FLOAT, CELL_TEXT, CELL_JSON };

static const char *const image_types[] = {"image/png", "image/jpeg"};

const char *tally_attachment_word(unsigned kind) {
    static const char *const words[] = {[TALLY_ATTACHMENT_HISTOGRAM] = "histogram",
                                        [TALLY_ATTACHMENT_TEXT] = "text",
                                        [TALLY_ATTACHMENT_TABLE] = "table",
                                        [TALLY_ATTACHMENT_IMAGE] = "image"};
    return kind <= TALLY_ATTACHMENT_IMAGE ? words[kind] : NULL;
}

/* ---- Encoding ---- */

/* How many bytes at the start are UTF-8. */
static size_t valid_length(const char *bytes, size_t length) {
    size_t at = 0, width = 1;
    for (uint32_t code_point; at < length && width; at += width)
        width = bytes[at] & 0x80 ? tally_utf8_decode(bytes + at, length - at, &code_point) : 1;
    return at;
}

static void put_text(tally_buffer *out, tally_string text) {
    if (valid_length(text.bytes, text.length) == text.length) {
        tally_put_sized(out, text.bytes, text.length);
        return;
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer mended = {0};
    for (size_t at = 0; at < text.length; at++) {
        size_t valid = valid_length(text.bytes + at, text.length - at);
        tally_put_bytes(&mended, text.bytes + at, valid);
        if ((at += valid) < text.length)
            tally_put_text(&mended, "\xEF\xBF\xBD");
    }
    tally_put_buffer(out, &mended);
}

static void put_histogram(tally_buffer *out, const tally_histogram *histogram) {
    size_t edge_count = histogram->edges ? histogram->bucket_count + 1 : 0;
    bool is_narrow = true;
    for (size_t i = 0; is_narrow && i < edge_count; i++)
        is_narrow = fabs(histogram->edges[i]) <= FLT_MAX &&
                    (double)(float)histogram->edges[i] == histogram->edges[i];
    tally_put_varint(out, histogram->bucket_count << 1 | is_narrow);
    tally_put_varint(out, (uint64_t)histogram->count);
    tally_put_varint(out, (uint64_t)histogram->nonfinite);
    tally_put_f64(out, histogram->min);
    tally_put_f64(out, histogram->max);
    tally_put_f64(out, histogram->sum);
    for (size_t i = 0; i <= histogram->bucket_count; i++)
        if (is_narrow)
            tally_put_f32(out, edge_count ? (float)histogram->edges[i] : 0);
        else
            tally_put_f64(out, histogram->edges[i]);
    for (size_t i = 0; i < histogram->bucket_count; i++)
        tally_put_varint(out, (uint64_t)histogram->counts[i]);
}

static void put_cell(tally_buffer *out, const tally_media_cell *cell) {
    if (cell->kind == TALLY_SETTING_NULL) {
        tally_put_u8(out, CELL_NULL);
    } else if (cell->kind == TALLY_SETTING_BOOL) {
        tally_put_u8(out, cell->number.as_int ? CELL_TRUE : CELL_FALSE);
    } else if (cell->kind != TALLY_SETTING_NUMBER) {
        tally_put_u8(out, cell->kind == TALLY_SETTING_JSON ? CELL_JSON : CELL_TEXT);
        put_text(out, cell->text);
    } else if (cell->number.kind == TALLY_INT) {
        tally_put_u8(out, CELL_INT);
        tally_put_signed(out, cell->number.as_int);
    } else {
        tally_put_u8(out, CELL_FLOAT);
        tally_put_f64(out, cell->number.as_float);
    }
}

static void put_table(tally_buffer *out, const tally_media_table *table) {
    tally_put_varint(out, table->column_count);
    tally_put_varint(out, table->row_count);
    for (size_t i = 0; i < table->column_count; i++)
        put_text(out, (tally_string){table->columns[i], strlen(table->columns[i])});
    for (size_t i = 0; i < table->column_count * table->row_count; i++)
        put_cell(out, &table->cells[i]);
}

static void put_image(tally_buffer *out, const tally_image *image) {
    tally_put_u8(out, strcmp(image->type, image_types[0]) != 0);
    tally_put_varint(out, image->width);
    tally_put_varint(out, image->height);
    tally_put_u8(out, image->caption.bytes != NULL);
    if (image->caption.bytes)
        put_text(out, image->caption);
    tally_put_sized(out, image->data, image->length);
}

void tally_put_content(tally_buffer *out, const tally_attachment *attachment) {
    if (attachment->kind == TALLY_ATTACHMENT_HISTOGRAM)
        put_histogram(out, attachment->histogram);
    else if (attachment->kind == TALLY_ATTACHMENT_TEXT)
        put_text(out, *attachment->text);
    else if (attachment->kind == TALLY_ATTACHMENT_TABLE)
        put_table(out, attachment->table);
    else
        put_image(out, attachment->image);
}

void tally_put_attachment(tally_buffer *out, const tally_attachment *attachment) {
    tally_put_sized(out, attachment->name, strlen(attachment->name) + 1);
    tally_put_u8(out, (uint8_t)attachment->kind);
    tally_put_signed(out, attachment->rank);
    tally_put_u32(out, 0);
    size_t start = out->length;
    if (attachment->content)
        tally_put_content(out, attachment);
    out->failed |= out->length - start > UINT32_MAX;
    uint32_t length = (uint32_t)(out->length - start);
    if (!out->failed)
        memcpy(out->data + start - sizeof length, &length, sizeof length);
}

tally_cursor tally_get_attachment(tally_cursor *in, tally_attachment *head) {
    tally_cursor name = tally_get_sized(in);
    size_t size = tally_cursor_left(&name);
    unsigned kind = tally_get_u8(in);
    int64_t rank = tally_get_signed(in);
    uint32_t length = tally_get_u32(in);
    const uint8_t *content = tally_get_bytes(in, length);
    if (size < 2 || size - 1 > TALLY_MAX_SERIES_BYTES || name.at[size - 1] ||
        !tally_utf8_is_valid((const char *)name.at, size - 1) || !tally_attachment_word(kind) ||
        rank < TALLY_NO_RANK || rank > INT_MAX)
        tally_cursor_fail(in);
    *head = (tally_attachment){.name = in->failed ? "" : (const char *)name.at,
                               .kind = (tally_attachment_kind)kind,
                               .rank = (int)rank};
    return tally_cursor_over(content, in->failed ? 0 : length);
}

void tally_put_prefixed(tally_buffer *out, const char *prefix, tally_cursor attachments) {
    while (tally_cursor_left(&attachments)) {
        tally_attachment head;
        tally_get_attachment(&attachments, &head);
        if (attachments.failed)
            return;
        size_t length = strlen(head.name), added = strlen(prefix);
        added = added + length <= TALLY_MAX_SERIES_BYTES ? added : 0;
        tally_put_varint(out, added + length + 1);
        tally_put_bytes(out, prefix, added);
        tally_put_bytes(out, head.name, (size_t)((const char *)attachments.at - head.name));
    }
}

/* ---- Decoding, into one block: the content's struct, its arrays, and then its bytes ---- */

typedef struct decoder {
    tally_cursor in;
    size_t name_size;
    char *free; /* The block's next unused byte. */
} decoder;

/* A text's NUL takes the room that its length had, so the rest of the input bounds the bytes. */
static void *make_block(decoder *self, size_t fixed, bool has_bytes) {
    char *block = malloc(fixed + self->name_size + (has_bytes ? tally_cursor_left(&self->in) : 0));
    self->free = block ? block + fixed : NULL;
    return block;
}

static tally_string get_bytes(decoder *self) {
    tally_cursor bytes = tally_get_sized(&self->in);
    if (bytes.failed)
        return (tally_string){"", 0};
    size_t length = tally_cursor_left(&bytes);
    char *copy = memcpy(self->free, bytes.at, length);
    copy[length] = 0;
    self->free += length + 1;
    return (tally_string){copy, length};
}

static tally_string get_text(decoder *self) {
    tally_string text = get_bytes(self);
    if (valid_length(text.bytes, text.length) != text.length)
        tally_cursor_fail(&self->in);
    return text;
}

/* A count of things that each take a byte or more of what is left. */
static size_t bounded(tally_cursor *in, uint64_t count) {
    if (count > tally_cursor_left(in))
        tally_cursor_fail(in);
    return in->failed ? 0 : count;
}

static int64_t get_count(tally_cursor *in) {
    uint64_t count = tally_get_varint(in);
    if (count > INT64_MAX)
        tally_cursor_fail(in);
    return in->failed ? 0 : (int64_t)count;
}

static void *get_histogram(decoder *self) {
    tally_cursor *in = &self->in;
    uint64_t head = tally_get_varint(in);
    size_t count = bounded(in, head >> 1);
    tally_histogram *histogram = make_block(
        self, sizeof *histogram + (count + 1) * sizeof(double) + count * sizeof(int64_t), false);
    if (!histogram)
        return NULL;
    double *edges = (double *)(histogram + 1);
    int64_t *counts = (int64_t *)(edges + count + 1);
    *histogram = (tally_histogram){.bucket_count = count, .edges = edges, .counts = counts};
    histogram->count = get_count(in);
    histogram->nonfinite = get_count(in);
    histogram->min = tally_get_f64(in);
    histogram->max = tally_get_f64(in);
    histogram->sum = tally_get_f64(in);
    for (size_t i = 0; i <= count; i++) {
        edges[i] = head & 1 ? (double)tally_get_f32(in) : tally_get_f64(in);
        if (!isfinite(edges[i]) || (i && edges[i] < edges[i - 1]))
            tally_cursor_fail(in);
    }
    for (size_t i = 0; i < count; i++)
        counts[i] = get_count(in);
    return histogram;
}

static void *get_whole_text(decoder *self) {
    tally_string *text = make_block(self, sizeof *text, true);
    if (text)
        *text = get_text(self);
    return text;
}

static tally_media_cell get_cell(decoder *self) {
    uint8_t kind = tally_get_u8(&self->in);
    switch (kind) {
    case CELL_FALSE:
    case CELL_TRUE:
        return (tally_media_cell){.kind = TALLY_SETTING_BOOL,
                                  .number = tally_int(kind == CELL_TRUE)};
    case CELL_INT:
        return (tally_media_cell){
            TALLY_SETTING_NUMBER, tally_int(tally_get_signed(&self->in)), {0}};
    case CELL_FLOAT:
        return (tally_media_cell){TALLY_SETTING_NUMBER, tally_float(tally_get_f64(&self->in)), {0}};
    case CELL_TEXT:
        return (tally_media_cell){.kind = TALLY_SETTING_TEXT, .text = get_text(self)};
    case CELL_JSON:
        return (tally_media_cell){.kind = TALLY_SETTING_JSON, .text = get_text(self)};
    default:
        if (kind != CELL_NULL)
            tally_cursor_fail(&self->in);
        return (tally_media_cell){.kind = TALLY_SETTING_NULL};
    }
}

static void *get_table(decoder *self) {
    tally_cursor *in = &self->in;
    size_t width = bounded(in, tally_get_varint(in)), height = bounded(in, tally_get_varint(in));
    /* A cell of one byte becomes forty, so the input alone is no bound. */
    if ((height && !width) || width * (height ? height : 1) > TALLY_MAX_TABLE_CELLS)
        tally_cursor_fail(in);
    size_t cell_count = bounded(in, width * height);
    tally_media_table *table = make_block(
        self, sizeof *table + cell_count * sizeof(tally_media_cell) + width * sizeof(char *), true);
    if (!table)
        return NULL;
    tally_media_cell *cells = (tally_media_cell *)(table + 1);
    const char **columns = (const char **)(cells + cell_count);
    *table = (tally_media_table){width, columns, height, cells};
    for (size_t i = 0; i < width; i++)
        columns[i] = get_text(self).bytes;
    for (size_t i = 0; i < cell_count; i++)
        cells[i] = get_cell(self);
    return table;
}

static void *get_image(decoder *self) {
    tally_image *image = make_block(self, sizeof *image, true);
    if (!image)
        return NULL;
    *image = (tally_image){.type = image_types[tally_get_u8(&self->in) != 0]};
    image->width = (uint32_t)tally_get_varint(&self->in);
    image->height = (uint32_t)tally_get_varint(&self->in);
    if (tally_get_u8(&self->in))
        image->caption = get_text(self);
    tally_string file = get_bytes(self);
    image->data = file.bytes;
    image->length = file.length;
    return image;
}

tally_status tally_attachments_decode(tally_attachments *list, const tally_attachment *head,
                                      tally_cursor content) {
    if (!tally_attachment_word(head->kind))
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(list->items, list->capacity, list->count + 1))
        return TALLY_NO_MEMORY;
    decoder self = {content, strlen(head->name) + 1, NULL};
    void *block = head->kind == TALLY_ATTACHMENT_HISTOGRAM ? get_histogram(&self)
                  : head->kind == TALLY_ATTACHMENT_TEXT    ? get_whole_text(&self)
                  : head->kind == TALLY_ATTACHMENT_TABLE   ? get_table(&self)
                                                           : get_image(&self);
    if (!block)
        return TALLY_NO_MEMORY;
    if (self.in.failed) {
        free(block);
        return TALLY_FORMAT;
    }
    tally_attachment *added = &list->items[list->count++];
    *added = *head;
    added->name = memcpy(self.free, head->name, self.name_size);
    added->content = block;
    return TALLY_OK;
}

tally_status tally_attachments_add(tally_attachments *list, const tally_attachment *attachment) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer content = {0};
    tally_put_content(&content, attachment);
    return content.failed ? TALLY_NO_MEMORY
                          : tally_attachments_decode(list, attachment, tally_cursor_of(&content));
}

void tally_attachments_clear(tally_attachments *list) {
    while (list->count)
        free((void *)list->items[--list->count].content);
}

void tally_attachments_free(tally_attachments *list) {
    tally_attachments_clear(list);
    free(list->items);
    *list = (tally_attachments){0};
}
