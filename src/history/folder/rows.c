/* The members' rows and events as those of one run.
 *
 * The main log and a part add to a series of the same name. Another writer's event files may be a
 * second record of the same values, so a name that a log has is the log's: they add only points
 * that are from before the run began, and come before the log's first. */
#include "history/folder/state.h"

static bool has_name(const tally_names *names, const char *name) {
    return tally_names_find(names, name, strlen(name)) != TALLY_NO_NAME;
}

static void count_repeat(tally_run_folder *self, const char *name) {
    if (!self->repeats++)
        self->first_repeat = name;
}

static inline bool keeps_point(tally_run_folder *self, const tally_member *member,
                               const tally_point *point) {
    tally_findings *whole = self->base.findings;
    uint8_t *known = &self->series[point->series];
    if (tally_is_log(member)) {
        if (!whole->row_is_superseded) {
            whole->rollbacks += *known == TALLY_GIVEN_BY_EVENTS;
            *known |= TALLY_IN_A_LOG | TALLY_GIVEN_BY_A_LOG;
        }
        return true;
    }
    if (!*known && has_name(&self->logged, point->name))
        *known = TALLY_IN_A_LOG;
    if (*known & TALLY_GIVEN_BY_A_LOG ||
        (*known & TALLY_IN_A_LOG && self->row.wall_time >= whole->start_time)) {
        count_repeat(self, point->name);
        return false;
    }
    *known |= TALLY_GIVEN_BY_EVENTS;
    return true;
}

static bool take_attachments(tally_run_folder *self, const tally_member *member,
                             const tally_row *row) {
    if (!TALLY_RESERVE(self->attachments, self->attachment_capacity, row->attachment_count))
        return false;
    self->row.attachments = self->attachments;
    for (size_t i = 0; i < row->attachment_count; i++) {
        const tally_attachment *listed = &row->attachments[i];
        if (tally_is_log(member) && !self->base.findings->row_is_superseded &&
            tally_names_add(&self->attached, listed->name, strlen(listed->name)) == TALLY_NO_NAME)
            return false;
        if (!tally_is_log(member) && has_name(&self->attached, listed->name))
            count_repeat(self, listed->name);
        else
            self->attachments[self->row.attachment_count++] = *listed;
    }
    return true;
}

/* The row may be left with nothing. */
static bool take_row(tally_run_folder *self, tally_member *member, const tally_row *row) {
    tally_findings *whole = self->base.findings;
    if (!TALLY_RESERVE(self->points, self->point_capacity, row->count))
        return false;
    if (!member->number && !whole->row_is_superseded) {
        self->main_has_rows |= row->count > 0;
        self->main_epoch = row->epoch;
    }
    whole->row_is_beside = member->number && self->main_has_rows;
    int64_t sequence = self->row.sequence + 1;
    self->row = *row;
    self->row.sequence = row->sequence > sequence ? row->sequence : sequence;
    self->row.epoch = member->reader->findings.has_epochs ? row->epoch : self->main_epoch;
    self->row.points = self->points;
    self->row.count = self->row.attachment_count = 0;
    for (size_t i = 0; i < row->count; i++) {
        tally_point *point = &self->points[self->row.count];
        *point = row->points[i];
        if (!tally_folder_adopt(self, member, point))
            return false;
        self->row.count += keeps_point(self, member, point);
    }
    return !row->attachment_count || take_attachments(self, member, row);
}

/* A part's event would otherwise read as the main run's. */
static bool take_event(tally_run_folder *self, const tally_member *member,
                       const tally_event *event) {
    self->event = *event;
    if (!member->number)
        return true;
    const char *part = strchr(strrchr(member->path, '/'), '.') + 1;
    tally_buffer_clear(&self->message);
    tally_put_format(&self->message, "part \"%.*s\": %s", (int)strcspn(part, "."), part,
                     event->message);
    self->event.message = tally_buffer_text(&self->message);
    return self->event.message != NULL;
}

tally_status tally_folder_next(tally_source *source, tally_item *item, tally_error *error) {
    tally_run_folder *self = (tally_run_folder *)source;
    while (!item->row && !item->event) {
        tally_member *member;
        tally_item own;
        TALLY_TRY(tally_join_next(&self->join, &member, &own, error));
        if (!member)
            return tally_folder_gather(self, error);
        source->findings->writer = member->number;
        if (!(own.row ? take_row(self, member, own.row) : take_event(self, member, own.event)))
            return tally_fail_memory(error);
        if (own.event)
            item->event = &self->event;
        else if (self->row.count || self->row.attachment_count)
            item->row = &self->row;
    }
    return TALLY_OK;
}
