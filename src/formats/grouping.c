#include "formats/grouping.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "formats/series_names.h"

#define SAME_ROW_SECONDS 1.0

/* Bounds the memory for a writer that gives no steps. */
enum { GROUP_ATTACHMENTS = 1 << 16 };

bool tally_floor_value(tally_value value, int64_t *floored) {
    if (value.kind == TALLY_FLOAT && !(value.as_float >= -0x1p63 && value.as_float < 0x1p63))
        return false;
    *floored = value.kind == TALLY_INT ? value.as_int : (int64_t)floor(value.as_float);
    return true;
}

static void open_group(tally_grouping *self) {
    self->group.count = self->group.used = 0;
    self->attachments.count = self->attachments.used = 0;
    self->closed = false;
    self->group_number++;
}

void tally_grouping_start(tally_grouping *grouping) {
    open_group(grouping);
    grouping->offered.count = grouping->offered.used = 0;
    grouping->offered_attachments.count = 0;
    grouping->row = (tally_row){.size = sizeof grouping->row, .sequence = -1};
    grouping->floored_epochs = grouping->unusable_epochs = 0;
}

void tally_grouping_free(tally_grouping *grouping) {
    free(grouping->offered.points);
    free(grouping->group.points);
    free(grouping->times);
    free(grouping->offered_attachments.items);
    free(grouping->attachments.items);
    free(grouping->attachment_times);
    free(grouping->seen_in);
}

tally_status tally_grouping_series(tally_grouping *grouping, const char *text, size_t length,
                                   uint32_t *series, tally_error *error) {
    if (tally_cursor_is(tally_cursor_over(text, length), "epoch")) {
        *series = TALLY_EPOCH_SERIES;
        return TALLY_OK;
    }
    TALLY_TRY(tally_find_series(&grouping->source.findings->names, text, length, series, error));
    if (!TALLY_EXTEND(grouping->seen_in, grouping->seen_count, grouping->seen_capacity,
                      (size_t)*series + 1, 0))
        return tally_fail_memory(error);
    return TALLY_OK;
}

bool tally_grouping_offer(tally_grouping *grouping, uint32_t series, tally_value value) {
    tally_point_list *offered = &grouping->offered;
    if (!TALLY_RESERVE(offered->points, offered->capacity, offered->count + 1))
        return false;
    const char *name =
        series == TALLY_EPOCH_SERIES ? "" : grouping->source.findings->names.texts[series];
    offered->points[offered->count++] = (tally_point){name, series, 0, value};
    return true;
}

bool tally_grouping_attach(tally_grouping *grouping, const tally_attachment *listed) {
    tally_grouped_attachments *offered = &grouping->offered_attachments;
    if (!TALLY_RESERVE(offered->items, offered->capacity, offered->count + 1))
        return false;
    offered->items[offered->count++] = *listed;
    return true;
}

static uint64_t *seen_in(tally_grouping *self, uint32_t series) {
    return series == TALLY_EPOCH_SERIES ? &self->epoch_seen_in : &self->seen_in[series];
}

/* Points that were written together stay together. */
static bool offer_fits(tally_grouping *self) {
    if (self->offered.step != self->group.step ||
        self->offered.superseded != self->group.superseded ||
        self->attachments.count >= GROUP_ATTACHMENTS)
        return false;
    for (size_t i = self->offered.used; i < self->offered.count; i++)
        if (*seen_in(self, self->offered.points[i].series) == self->group_number)
            return false;
    return true;
}

static void take_epoch(tally_grouping *self, tally_value value) {
    if (!tally_floor_value(value, &self->row.epoch)) {
        self->unusable_epochs++;
        return;
    }
    self->source.findings->has_epochs = true;
    self->floored_epochs += (double)self->row.epoch != tally_to_double(value);
}

static bool take_attachments(tally_grouping *self) {
    tally_grouped_attachments *offered = &self->offered_attachments, *group = &self->attachments;
    size_t count = group->count + offered->count;
    if (!TALLY_RESERVE(group->items, group->capacity, count) ||
        !TALLY_RESERVE(self->attachment_times, self->attachment_time_capacity, count))
        return false;
    for (size_t i = 0; i < offered->count; i++) {
        self->attachment_times[group->count] = self->offered_time;
        group->items[group->count++] = offered->items[i];
    }
    offered->count = 0;
    return true;
}

/* Stops early, and closes the group, if the offer itself has a series twice. */
static bool take_offer(tally_grouping *self) {
    tally_point_list *offered = &self->offered, *group = &self->group;
    size_t most = group->count + offered->count - offered->used;
    if (!TALLY_RESERVE(group->points, group->capacity, most) ||
        !TALLY_RESERVE(self->times, self->time_capacity, most))
        return false;
    for (; offered->used < offered->count; offered->used++) {
        const tally_point *point = &offered->points[offered->used];
        self->closed = *seen_in(self, point->series) == self->group_number;
        if (self->closed)
            break;
        *seen_in(self, point->series) = self->group_number;
        if (point->series == TALLY_EPOCH_SERIES) {
            take_epoch(self, point->value);
        } else {
            self->times[group->count] = self->offered_time;
            group->points[group->count++] = *point;
        }
    }
    return !self->offered_attachments.count || take_attachments(self);
}

/* Adds the next attachments to the row, while they are of its time. */
static void give_attachments(tally_grouping *self, double tolerance) {
    tally_grouped_attachments *list = &self->attachments;
    size_t first = list->used;
    if (!self->row.count)
        self->row.wall_time = self->attachment_times[list->used++];
    while (list->used < list->count &&
           fabs(self->attachment_times[list->used] - self->row.wall_time) <= tolerance)
        list->used++;
    self->row.attachments = list->items + first;
    self->row.attachment_count = list->used - first;
}

/* Points without a time have the same. */
static inline bool is_same_time(double one, double other, double tolerance) {
    return fabs(one - other) <= tolerance || (isnan(one) && isnan(other));
}

static const tally_row *give_row(tally_grouping *self) {
    tally_point_list *group = &self->group;
    size_t first = group->used;
    group->used += first < group->count;
    double tolerance = self->source.findings->exact_times ? 0 : SAME_ROW_SECONDS;
    while (group->used < group->count &&
           is_same_time(self->times[group->used], self->times[first], tolerance))
        group->used++;
    self->source.findings->row_is_superseded = group->superseded;
    self->row.sequence++;
    self->row.step = group->step;
    self->row.count = group->used - first;
    self->row.attachment_count = 0;
    if (self->row.count) {
        self->row.wall_time = self->times[first];
        self->row.points = group->points + first;
    }
    if (self->attachments.used < self->attachments.count && group->used == group->count)
        give_attachments(self, tolerance);
    return &self->row;
}

tally_status tally_grouping_next(tally_source *source, tally_item *item, tally_error *error) {
    tally_grouping *grouping = (tally_grouping *)source;
    tally_point_list *offered = &grouping->offered, *group = &grouping->group;
    for (;;) {
        if (grouping->closed && (group->used < group->count ||
                                 grouping->attachments.used < grouping->attachments.count)) {
            item->row = give_row(grouping);
            return TALLY_OK;
        }
        if (!tally_grouping_has_offer(grouping)) {
            offered->count = offered->used = 0;
            TALLY_TRY(grouping->fetch(source, error));
        }
        if (grouping->closed) {
            open_group(grouping);
            group->step = offered->step;
            group->superseded = offered->superseded;
        }
        bool has_offer = tally_grouping_has_offer(grouping);
        if (!has_offer && !group->count && !grouping->attachments.count)
            return TALLY_OK;
        if (!has_offer || !offer_fits(grouping))
            grouping->closed = true;
        else if (!take_offer(grouping))
            return tally_fail_memory(error);
    }
}

void tally_grouping_report(const tally_grouping *grouping) {
    if (grouping->unusable_epochs)
        tally_add_note(grouping->source.findings, TALLY_NOTE_SKIPPED,
                       "%s: left out %" PRIu64 " value%s of \"epoch\" that cannot be an epoch",
                       grouping->source.path, grouping->unusable_epochs,
                       tally_plural(grouping->unusable_epochs));
    if (grouping->floored_epochs)
        tally_add_note(grouping->source.findings, TALLY_NOTE_INFO,
                       "%s: fractional epochs were rounded down", grouping->source.path);
}
