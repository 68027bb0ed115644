#include "run/media.h"

#include "base/structs.h"
#include "base/utf8.h"
#include "formats/images.h"
#include "run/run.h"

enum { MAX_BYTES = 64 << 20, MAX_PIXELS = 1 << 26 };

#define refuse(error, name, format, ...)                                                           \
    tally_fail(error, TALLY_INVALID, "cannot log \"%.200s\": " format, name, ##__VA_ARGS__)

static tally_status check_name(const char *name, tally_error *error) {
    return tally_check_name("log", name ? name : "", name ? strlen(name) : 0, error);
}

static tally_status check_size(const tally_attachment *attachment, size_t bytes,
                               tally_error *error) {
    if (bytes <= MAX_BYTES)
        return TALLY_OK;
    return refuse(error, attachment->name,
                  "the %s has more than %d MiB, which is the limit; log a part of it",
                  tally_attachment_word(attachment->kind), MAX_BYTES >> 20);
}

/* Adds its length to `*bytes`, which stays within the limit. */
static tally_status check_text(const tally_attachment *attachment, tally_string text, size_t *bytes,
                               tally_error *error) {
    if (!text.bytes && text.length)
        return refuse(error, attachment->name, "a text is NULL, but its length is not 0");
    TALLY_TRY(check_size(attachment, text.length, error));
    return check_size(attachment, *bytes += text.length, error);
}

tally_status tally_check_table_size(const char *name, size_t row_count, size_t column_count,
                                    tally_error *error) {
    if (column_count <= TALLY_MAX_TABLE_CELLS / (row_count ? row_count : 1))
        return TALLY_OK;
    return refuse(
        error, name,
        "the table has %zu rows of %zu columns, and the limit is %d cells; log a part of it",
        row_count, column_count, TALLY_MAX_TABLE_CELLS);
}

static tally_status check_columns(const tally_attachment *attachment, size_t *bytes,
                                  tally_error *error) {
    const tally_media_table *table = attachment->table;
    TALLY_SCOPED(tally_names_free) tally_names seen = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const char *column = table->columns ? table->columns[i] : NULL;
        if (!column || !tally_utf8_is_valid(column, strlen(column)))
            return refuse(error, attachment->name, "column %zu needs a name, in UTF-8", i);
        TALLY_TRY(check_text(attachment, (tally_string){column, strlen(column)}, bytes, error));
        if (tally_names_add(&seen, column, strlen(column)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
        if (seen.count == i)
            return refuse(error, attachment->name,
                          "the table has two columns \"%.200s\"; rename one of them", column);
    }
    return TALLY_OK;
}

static tally_status check_table(const tally_attachment *attachment, size_t *bytes,
                                tally_error *error) {
    const tally_media_table *table = attachment->table;
    const char *name = attachment->name;
    TALLY_TRY(tally_check_table_size(name, table->row_count, table->column_count, error));
    if (table->row_count && (!table->column_count || !table->cells))
        return refuse(error, name, "the table has rows, but nothing in them");
    TALLY_TRY(check_columns(attachment, bytes, error));
    for (size_t i = 0; i < table->row_count * table->column_count; i++) {
        const tally_media_cell *cell = &table->cells[i];
        if ((unsigned)cell->kind > TALLY_SETTING_JSON)
            return refuse(error, name, "cell %zu has no tally_setting_kind", i);
        if (cell->kind == TALLY_SETTING_TEXT || cell->kind == TALLY_SETTING_JSON)
            TALLY_TRY(check_text(attachment, cell->text, bytes, error));
    }
    return TALLY_OK;
}

static tally_status check_histogram(const tally_attachment *attachment, tally_error *error) {
    const tally_histogram *histogram = attachment->histogram;
    for (size_t i = 0; i <= histogram->bucket_count; i++)
        if (!isfinite(histogram->edges[i]) || (i && histogram->edges[i] < histogram->edges[i - 1]))
            return refuse(error, attachment->name, "the edges must be finite, and never fall");
    bool is_negative = histogram->count < 0 || histogram->nonfinite < 0;
    for (size_t i = 0; i < histogram->bucket_count; i++)
        is_negative |= histogram->counts[i] < 0;
    if (is_negative)
        return refuse(error, attachment->name, "a count is negative");
    return check_size(attachment, histogram->bucket_count * 2 * sizeof(double), error);
}

tally_status tally_pack_attachment(tally_buffer *out, tally_attachment attachment,
                                   tally_error *error) {
    TALLY_TRY(check_name(attachment.name, error));
    size_t bytes = 0;
    tally_image image;
    if (!attachment.content)
        return refuse(error, attachment.name, "the %s is NULL",
                      tally_attachment_word(attachment.kind));
    if (attachment.kind == TALLY_ATTACHMENT_HISTOGRAM) {
        TALLY_TRY(check_histogram(&attachment, error));
    } else if (attachment.kind == TALLY_ATTACHMENT_TEXT) {
        TALLY_TRY(check_text(&attachment, *attachment.text, &bytes, error));
    } else if (attachment.kind == TALLY_ATTACHMENT_TABLE) {
        TALLY_TRY(check_table(&attachment, &bytes, error));
    } else {
        image = *attachment.image;
        attachment.image = &image;
        if (!image.data || !tally_describe_image(&image))
            return refuse(
                error, attachment.name,
                "the bytes are neither a PNG nor a JPEG file; convert it, or give its pixels");
        TALLY_TRY(check_size(&attachment, bytes = image.length, error));
        TALLY_TRY(check_text(&attachment, image.caption, &bytes, error));
    }
    attachment.rank = TALLY_NO_RANK; /* Under an adapter, a rank may not know its number yet. */
    tally_put_attachment(out, &attachment);
    return out->failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_check_pixels(const char *name, const tally_pixels *pixels, tally_error *error) {
    if (!pixels->count || !pixels->height || !pixels->width)
        return refuse(error, name, "the image has no pixels");
    if (pixels->channels < 1 || pixels->channels > 4)
        return refuse(error, name, "the image has %u channels, and may have 1 to 4",
                      pixels->channels);
    if (pixels->width > MAX_PIXELS / pixels->count / pixels->height)
        return refuse(error, name,
                      "the image has more than %d pixels, which is the limit; scale it down",
                      MAX_PIXELS);
    return TALLY_OK;
}

tally_status tally_pack_pixels(tally_buffer *out, const char *name, const tally_pixels *pixels,
                               tally_string caption, tally_error *error) {
    TALLY_TRY(check_name(name, error));
    if (!pixels || !TALLY_IS_SIZED(pixels) || !pixels->data ||
        (unsigned)pixels->type > TALLY_PIXELS_FLOAT32)
        return refuse(error, name, "a tally_pixels needs its size, its data and a type");
    tally_pixels whole = {.size = sizeof whole};
    TALLY_COPY_FIELDS(&whole, pixels);
    whole.count += !whole.count;
    TALLY_TRY(tally_check_pixels(name, &whole, error));
    TALLY_SCOPED(tally_buffer_free) tally_buffer file = {0};
    TALLY_TRY(tally_put_png(&file, &whole, error));
    tally_image image = {.data = file.data, .length = file.length, .caption = caption};
    return tally_pack_attachment(
        out, (tally_attachment){.name = name, .kind = TALLY_ATTACHMENT_IMAGE, .image = &image},
        error);
}

/* ---- The calls of a run ---- */

static tally_status add_packed(tally_run *run, const char *name, const tally_buffer *packed,
                               tally_error *error) {
    tally_media *media = &run->scope.outbox.media;
    TALLY_TRY(tally_run_check_open(run, "log", error));
    TALLY_TRY(
        tally_media_check_room(media, tally_run_world_size(run), name, packed->length, error));
    return tally_media_add(media, tally_cursor_of(packed), error);
}

static tally_status log_content(tally_run *run, const char *name, tally_attachment_kind kind,
                                const void *content, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer packed = {0};
    TALLY_TRY(tally_pack_attachment(
        &packed, (tally_attachment){.name = name, .kind = kind, .content = content}, error));
    return add_packed(run, name, &packed, error);
}

static tally_string caption_of(const char *caption) {
    return (tally_string){caption, caption ? strlen(caption) : 0};
}

tally_status tally_log_text(tally_run *run, const char *name, const char *text, size_t length,
                            tally_error *error) {
    return log_content(run, name, TALLY_ATTACHMENT_TEXT, &(tally_string){text, length}, error);
}

tally_status tally_log_table(tally_run *run, const char *name, const tally_media_table *table,
                             tally_error *error) {
    return log_content(run, name, TALLY_ATTACHMENT_TABLE, table, error);
}

tally_status tally_log_image(tally_run *run, const char *name, const void *file, size_t length,
                             const char *caption, tally_error *error) {
    tally_image image = {.data = file, .length = length, .caption = caption_of(caption)};
    return log_content(run, name, TALLY_ATTACHMENT_IMAGE, &image, error);
}

tally_status tally_log_pixels(tally_run *run, const char *name, const tally_pixels *pixels,
                              const char *caption, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer packed = {0};
    TALLY_TRY(tally_pack_pixels(&packed, name, pixels, caption_of(caption), error));
    return add_packed(run, name, &packed, error);
}
