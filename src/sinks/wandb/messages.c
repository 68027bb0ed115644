#include "sinks/wandb/messages.h"

#include <inttypes.h>

#include "base/attachments.h"
#include "base/base64.h"
#include "formats/json_writer.h"

static void put_member(tally_buffer *out, const char *key, const void *text, size_t length) {
    tally_put_format(out, ",\"%s\":\"", key);
    tally_json_put_characters(out, text, length);
    tally_put_u8(out, '"');
}

static void put_text_member(tally_buffer *out, const char *key, const char *text) {
    put_member(out, key, text, strlen(text));
}

static void put_flag(tally_buffer *out, const char *key, bool flag) {
    tally_put_format(out, ",\"%s\":%s", key, flag ? "true" : "false");
}

void tally_wandb_put_open(tally_buffer *out, const tally_wandb_note *note,
                          const tally_sink_context *context, const tally_buffer *config) {
    bool is_guest = note->owner == TALLY_WANDB_PROGRAMS;
    bool was_opened = is_guest || note->exit_code != TALLY_WANDB_NOT_ENDED || *note->unconfirmed;
    tally_put_text(out, "{\"call\":\"open\"");
    put_flag(out, "is_new", !was_opened && note->owner == TALLY_WANDB_OURS);
    put_flag(out, "is_guest", is_guest);
    put_flag(out, "is_live", context->live);
    put_text_member(out, "id", note->address.id);
    put_text_member(out, "entity", note->address.entity);
    put_text_member(out, "project", note->address.project);
    put_text_member(out, "dir", context->dir);
    put_member(out, "config", config->length ? (const char *)config->data : "", config->length);
    tally_put_text(out, "}\n");
}

/* Neighbours are joined, as few as will do, so each count stays exact. */
static void put_histogram(tally_buffer *out, const char *name, const tally_histogram *whole) {
    double edges[TALLY_WANDB_MAX_BINS + 1];
    int64_t counts[TALLY_WANDB_MAX_BINS];
    size_t stride = (whole->bucket_count + TALLY_WANDB_MAX_BINS - 1) / TALLY_WANDB_MAX_BINS;
    tally_histogram joined = *whole;
    joined.bucket_count = 0;
    for (size_t index = 0; index < whole->bucket_count; index++) {
        if (index % stride == 0) {
            edges[joined.bucket_count] = whole->edges[index];
            counts[joined.bucket_count++] = 0;
        }
        counts[joined.bucket_count - 1] += whole->counts[index];
    }
    edges[joined.bucket_count] = whole->edges[whole->bucket_count];
    joined.edges = edges;
    joined.counts = counts;
    tally_put_text(out, ",\"histogram\":");
    tally_json_put_histogram(out, name, &joined);
}

static void put_table(tally_buffer *out, const tally_media_table *table) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer json = {0};
    tally_json_put_table(&json, table);
    put_member(out, "table", json.data, json.length);
    out->failed |= json.failed;
}

static void put_image(tally_buffer *out, const tally_image *image) {
    put_text_member(out, "format", strchr(image->type, '/') + 1);
    if (image->caption.bytes)
        put_member(out, "caption", image->caption.bytes, image->caption.length);
    tally_put_text(out, ",\"image\":\"");
    tally_put_base64(out, image->data, image->length);
    tally_put_u8(out, '"');
}

static void put_attachment(tally_buffer *out, const tally_attachment *item) {
    tally_put_format(out, "{\"kind\":\"%s\"", tally_attachment_word(item->kind));
    put_text_member(out, "name", item->name);
    if (item->kind == TALLY_ATTACHMENT_HISTOGRAM)
        put_histogram(out, item->name, item->histogram);
    else if (item->kind == TALLY_ATTACHMENT_TEXT)
        put_member(out, "text", item->text->bytes, item->text->length);
    else if (item->kind == TALLY_ATTACHMENT_TABLE)
        put_table(out, item->table);
    else
        put_image(out, item->image);
    tally_put_u8(out, '}');
}

void tally_wandb_put_row(tally_buffer *rows, const tally_row *row, bool with_epoch) {
    tally_put_format(rows, "%s{\"step\":%" PRId64, rows->length ? "," : "", row->step);
    if (with_epoch)
        tally_put_format(rows, ",\"epoch\":%" PRId64, row->epoch);
    tally_put_text(rows, ",\"wall_time\":");
    tally_json_put_value(rows, tally_float(row->wall_time));
    tally_put_text(rows, ",\"points\":{");
    for (size_t index = 0; index < row->count; index++) {
        tally_put_text(rows, index ? "," : "");
        tally_json_put_string(rows, row->points[index].name);
        tally_put_u8(rows, ':');
        tally_json_put_value(rows, row->points[index].value);
    }
    tally_put_text(rows, "},\"attachments\":[");
    const char *separator = "";
    for (size_t index = 0; index < row->attachment_count; index++) {
        const tally_attachment *item = &row->attachments[index];
        if (item->kind == TALLY_ATTACHMENT_HISTOGRAM && !item->histogram->bucket_count)
            continue;
        tally_put_text(rows, separator);
        put_attachment(rows, item);
        separator = ",";
    }
    tally_put_text(rows, "]}");
}

void tally_wandb_put_send(tally_buffer *out, const tally_buffer *config, const tally_buffer *rows,
                          size_t skip) {
    tally_put_format(out, "{\"call\":\"send\",\"skip\":%zu", skip);
    if (config)
        put_member(out, "config", config->length ? (const char *)config->data : "", config->length);
    else
        tally_put_text(out, ",\"config\":null");
    tally_put_text(out, ",\"rows\":[");
    tally_put_bytes(out, rows->data, rows->length);
    tally_put_text(out, "]}\n");
}

void tally_wandb_put_finish(tally_buffer *out, int exit_code) {
    tally_put_format(out, "{\"call\":\"finish\",\"exit_code\":%d}\n", exit_code);
}

void tally_wandb_reply_read(tally_wandb_reply *reply, const char *line) {
    char field[24];
    tally_wandb_take_field(&line, field, sizeof field);
    reply->result = (tally_wandb_result)*field;
    tally_wandb_take_field(&line, field, sizeof field);
    reply->taken = strtoul(field, NULL, 10);
    tally_wandb_take_field(&line, reply->reason, sizeof reply->reason);
    tally_wandb_take_address(&line, &reply->address);
    tally_wandb_take_field(&line, field, sizeof field);
    reply->is_online = strcmp(field, "online") == 0;
    tally_wandb_take_field(&line, reply->folder, sizeof reply->folder);
    reply->warnings = line;
}
