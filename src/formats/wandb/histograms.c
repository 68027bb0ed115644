/* A histogram's place is its record's offset; and then that record's checksum and the number of its
 * leaf. So fetching reads that record alone, and notices a file that has changed. */
#include "formats/wandb/histograms.h"

#include <math.h>

#include "formats/wandb/fields.h"

void tally_wandb_histograms_free(tally_wandb_histograms *histograms) {
    tally_wandb_chunks_free(&histograms->chunks);
    tally_wandb_items_free(&histograms->items);
    *histograms = (tally_wandb_histograms){0};
}

tally_attachment tally_wandb_list_histogram(const tally_wandb_chunks *chunks, size_t leaf,
                                            const char *name) {
    return (tally_attachment){.name = name,
                              .kind = TALLY_ATTACHMENT_HISTOGRAM,
                              .rank = TALLY_NO_RANK,
                              .place = {chunks->start, (uint64_t)chunks->checksum << 32 | leaf}};
}

static bool has_record_of(const tally_wandb_histograms *self, const tally_attachment *listed) {
    return self->has_record && self->chunks.start == listed->place[0] &&
           self->chunks.checksum == listed->place[1] >> 32;
}

static tally_status read_record(tally_wandb_histograms *self, const tally_source *source,
                                uint64_t offset, tally_error *error) {
    tally_cursor record;
    self->has_record = false;
    TALLY_TRY(
        tally_wandb_open_chunks(&self->chunks, source->path, offset, source->findings, error));
    TALLY_TRY(tally_wandb_next_record(&self->chunks, &record, error));
    TALLY_TRY(tally_wandb_read_items(&self->items, find_field(record, RECORD_HISTORY).bytes,
                                     HISTORY_ITEM, "", error));
    self->has_record = !record.failed;
    return TALLY_OK;
}

/* Appends, as doubles, the list of numbers that is one part of an object. */
static bool gather(tally_wandb_items *items, uint32_t object, const char *part, tally_buffer *out) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0};
    tally_put_format(&name, "%s" TALLY_WANDB_LEVEL "%s", items->keys.texts[object], part);
    if ((out->failed = name.failed))
        return false;
    uint32_t key = tally_names_find(&items->keys, (const char *)name.data, name.length);
    const tally_wandb_leaf *leaf = items->leaves, *end = leaf + items->count;
    while (leaf < end && (leaf->key != key || leaf->form != TALLY_WANDB_LIST))
        leaf++;
    if (leaf == end)
        return false;
    tally_json_scanner *scanner = &items->scanner;
    tally_json_start(scanner, leaf->text);
    double number = 0;
    for (char before = '[';
         tally_json_take(scanner, before) && tally_json_take_number(scanner, &number); before = ',')
        tally_put_f64(out, number);
    return tally_json_take(scanner, ']') && !out->failed;
}

/* W&B keeps only the buckets, so the outer edges stand for the least and greatest values. */
static tally_status decode(tally_wandb_items *items, uint32_t object,
                           const tally_attachment *listed, tally_attachments *fetched) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer edges = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer sizes = {0};
    TALLY_SCOPED(tally_buffer_free) tally_buffer counts = {0};
    if (!gather(items, object, "bins", &edges) || !gather(items, object, "values", &sizes) ||
        edges.length != sizes.length + sizeof(double))
        return edges.failed || sizes.failed ? TALLY_NO_MEMORY : TALLY_FORMAT;
    tally_histogram histogram = {.edges = (const void *)edges.data, .sum = NAN};
    for (tally_cursor rest = tally_cursor_of(&sizes); tally_cursor_left(&rest);) {
        double size = tally_get_f64(&rest);
        if (!(size >= 0 && size == floor(size) && size + (double)histogram.count < 0x1p62))
            return TALLY_FORMAT;
        tally_put_u64(&counts, (uint64_t)size);
        histogram.count += (int64_t)size;
        histogram.bucket_count++;
    }
    histogram.counts = (const void *)counts.data;
    histogram.min = histogram.count ? histogram.edges[0] : (double)NAN;
    histogram.max = histogram.count ? histogram.edges[histogram.bucket_count] : (double)NAN;
    tally_attachment item = *listed;
    item.histogram = &histogram;
    return counts.failed ? TALLY_NO_MEMORY : tally_attachments_add(fetched, &item);
}

tally_status tally_wandb_fetch_histogram(tally_wandb_histograms *histograms,
                                         const tally_source *source, const tally_attachment *listed,
                                         tally_attachments *fetched, tally_error *error) {
    if (listed->kind != TALLY_ATTACHMENT_HISTOGRAM)
        return tally_fail(error, TALLY_INVALID, "fetch an attachment that the reader has listed");
    if (!has_record_of(histograms, listed))
        TALLY_TRY(read_record(histograms, source, listed->place[0], error));
    tally_wandb_items *items = &histograms->items;
    uint32_t leaf = (uint32_t)listed->place[1];
    tally_status status = has_record_of(histograms, listed) && leaf < items->count
                              ? decode(items, items->leaves[leaf].key, listed, fetched)
                              : TALLY_FORMAT;
    if (status == TALLY_FORMAT)
        return tally_fail(error, status,
                          "the histogram \"%.200s\" in %s is no longer there, or has no whole "
                          "counts between finite edges",
                          listed->name, source->path);
    return status == TALLY_OK ? TALLY_OK : tally_fail_memory(error);
}
