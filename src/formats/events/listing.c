/* An attachment's place is the checksum of its bytes, their form and their file's number; and then
 * their offset. So fetching reads those bytes alone, and notices a file that has changed. */
#include "formats/events/listing.h"

#include <errno.h>

#include "base/crc32c.h"
#include "base/file.h"
#include "formats/events/contents.h"
#include "formats/events/fields.h"
#include "formats/events/frames.h"
#include "formats/images.h"
#include "formats/series_names.h"

enum { FORM_SHIFT = 24, CHECKSUM_SHIFT = 32 };

void tally_events_listing_free(tally_events_listing *listing) {
    tally_names_free(&listing->names);
    tally_names_free(&listing->paths);
}

typedef struct lister {
    tally_events_listing *listing;
    const tally_found_value *value;
    tally_grouping *grouping;
    bool is_left_out;
} lister;

static tally_status list(lister *self, tally_attachment item, tally_content_form form,
                         tally_cursor bytes, tally_error *error) {
    size_t length = strlen(item.name), suffix = strlen(TEXT_TAG_SUFFIX);
    if (form == TALLY_FORM_STRING && length > suffix &&
        strcmp(item.name + length - suffix, TEXT_TAG_SUFFIX) == 0)
        length -= suffix;
    bool is_asked_for = self->grouping->source.findings->listed_kinds & item.kind;
    self->is_left_out |= !is_asked_for;
    if (!is_asked_for || !self->value->is_wanted)
        return TALLY_OK;
    tally_events_listing *listing = self->listing;
    uint32_t name = 0;
    tally_status status = tally_find_series(&listing->names, item.name, length, &name, error);
    self->is_left_out |= status == TALLY_FORMAT;
    if (status != TALLY_OK) /* A name that is too long must not cost the scalars. */
        return status == TALLY_FORMAT ? TALLY_OK : status;

    const tally_input *input = self->value->input;
    uint32_t path = tally_names_add(&listing->paths, input->path, strlen(input->path));
    item.name = listing->names.texts[name];
    item.stored_bytes = tally_cursor_left(&bytes);
    item.place[0] = (uint64_t)tally_crc32c(0, bytes.at, item.stored_bytes) << CHECKSUM_SHIFT |
                    (uint64_t)form << FORM_SHIFT | path;
    item.place[1] = input->window_offset + (uint64_t)(bytes.at - input->window.data);
    return path != TALLY_NO_NAME && tally_grouping_attach(self->grouping, &item)
               ? TALLY_OK
               : tally_fail_memory(error);
}

static tally_status list_foreign(lister *self, tally_attachment_kind kind, tally_content_form form,
                                 tally_cursor bytes, tally_error *error) {
    tally_image image = {.data = bytes.at, .length = tally_cursor_left(&bytes)};
    if (kind == TALLY_ATTACHMENT_IMAGE && !tally_describe_image(&image)) {
        self->is_left_out = true; /* Such as a video, which is a GIF. */
        return TALLY_OK;
    }
    tally_attachment item = {.name = self->value->tag, .kind = kind, .rank = TALLY_NO_RANK};
    return list(self, item, form, bytes, error);
}

static tally_status list_originals(lister *self, tally_error *error) {
    tally_cursor rest = self->value->bytes;
    for (field each = {0}; next_field(&rest, &each);) {
        if (each.key != VALUE_ORIGINAL || !tally_cursor_left(&each.bytes))
            continue;
        tally_attachment item;
        tally_cursor content = tally_get_attachment(&each.bytes, &item);
        if (each.bytes.failed)
            self->is_left_out = true;
        else if (item.kind == TALLY_ATTACHMENT_IMAGE)
            return list(self, item, TALLY_FORM_ORIGINAL_IMAGE, self->value->bytes, error);
        else
            TALLY_TRY(list(self, item, TALLY_FORM_ORIGINAL, content, error));
    }
    return TALLY_OK;
}

static tally_status list_tensor(lister *self, tally_cursor tensor, tally_error *error) {
    tally_plugin plugin = self->value->plugin;
    if (plugin == TALLY_PLUGIN_HISTOGRAMS)
        return list_foreign(self, TALLY_ATTACHMENT_HISTOGRAM, TALLY_FORM_BUCKETS, tensor, error);
    if (plugin == TALLY_PLUGIN_TEXT && tally_grid_width(tensor))
        return list_foreign(self, TALLY_ATTACHMENT_TABLE, TALLY_FORM_GRID, tensor, error);
    self->is_left_out = plugin != TALLY_PLUGIN_TEXT && plugin != TALLY_PLUGIN_IMAGES;
    if (self->is_left_out)
        return TALLY_OK;
    size_t index = 0;
    for (field each = {0}; next_field(&tensor, &each);) {
        if (each.key != TENSOR_STRING)
            continue;
        if (plugin == TALLY_PLUGIN_TEXT)
            TALLY_TRY(
                list_foreign(self, TALLY_ATTACHMENT_TEXT, TALLY_FORM_STRING, each.bytes, error));
        else if (index++ >= 2) /* The width and the height come first. */
            TALLY_TRY(
                list_foreign(self, TALLY_ATTACHMENT_IMAGE, TALLY_FORM_FILE, each.bytes, error));
    }
    return TALLY_OK;
}

static tally_status list_value(lister *self, tally_error *error) {
    field shown = {0};
    tally_cursor rest = self->value->bytes;
    for (field each = {0}; next_field(&rest, &each);) {
        if (each.key == VALUE_ORIGINAL)
            return list_originals(self, error);
        if (each.key == VALUE_HISTOGRAM || each.key == VALUE_IMAGE || each.key == VALUE_TENSOR)
            shown = each;
    }
    if (shown.key == VALUE_HISTOGRAM)
        return list_foreign(self, TALLY_ATTACHMENT_HISTOGRAM, TALLY_FORM_LIMITS, shown.bytes,
                            error);
    if (shown.key == VALUE_IMAGE)
        return list_foreign(self, TALLY_ATTACHMENT_IMAGE, TALLY_FORM_FILE,
                            find_field(shown.bytes, IMAGE_FILE).bytes, error);
    if (shown.key == VALUE_TENSOR)
        return list_tensor(self, shown.bytes, error);
    self->is_left_out = true;
    return TALLY_OK;
}

tally_status tally_events_list(tally_events_listing *listing, const tally_found_value *value,
                               tally_grouping *grouping, bool *is_left_out, tally_error *error) {
    lister self = {listing, value, grouping, false};
    tally_status status = list_value(&self, error);
    *is_left_out = self.is_left_out;
    return status;
}

tally_status tally_events_fetch(const tally_events_listing *listing, tally_findings *findings,
                                const tally_attachment *listed, tally_attachments *fetched,
                                tally_error *error) {
    uint32_t number = listed->place[0] & ((1U << FORM_SHIFT) - 1);
    if (number >= listing->paths.count || listed->stored_bytes > TALLY_MAX_EVENT_BYTES)
        return tally_fail(error, TALLY_INVALID, "fetch an attachment that the reader has listed");
    const char *path = listing->paths.texts[number];
    TALLY_SCOPED(tally_input_free) tally_input input = {0};
    TALLY_TRY(tally_input_open(&input, path, findings, error));
    size_t length = listed->stored_bytes;
    TALLY_FREED uint8_t *bytes = malloc(length + 1);
    if (!bytes)
        return tally_fail_memory(error);
    int64_t got = tally_read_at(input.fd, bytes, length, listed->place[1]);
    if (got < 0)
        return tally_fail_errno(error, errno, "cannot read %s", path);
    tally_status status = TALLY_FORMAT;
    if ((size_t)got == length &&
        tally_crc32c(0, bytes, length) == listed->place[0] >> CHECKSUM_SHIFT)
        status = tally_decode_content((uint8_t)(listed->place[0] >> FORM_SHIFT),
                                      tally_cursor_over(bytes, length), listed, fetched);
    if (status == TALLY_FORMAT)
        return tally_fail(error, status, "the %s \"%.200s\" in %s is damaged, or no longer there",
                          tally_attachment_word(listed->kind), listed->name, path);
    return status == TALLY_OK ? TALLY_OK : tally_fail_memory(error);
}
