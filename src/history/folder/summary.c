/* The last point of each series, from the summaries of the logs. */
#include "history/folder/state.h"

/* Where a series' last point so far is from. */
typedef struct origin {
    const tally_member *member; /* NULL if there is none. */
    uint32_t place;             /* In the row. */
} origin;

/* Of two logs with the series, the one whose last point of it comes later in a pass. */
static tally_status comes_later(const tally_member *log, const tally_member *other,
                                const char *name, bool *is_later, tally_error *error) {
    int64_t step = 0, other_step = 0;
    TALLY_TRY(tally_runlog_last_step(log->reader->source, name, &step, error));
    TALLY_TRY(tally_runlog_last_step(other->reader->source, name, &other_step, error));
    *is_later = step >= other_step;
    return TALLY_OK;
}

static tally_status add_latest_point(tally_run_folder *self, tally_member *member,
                                     tally_point point, origin *from, tally_error *error) {
    bool is_later = !from->member || !tally_is_log(from->member);
    if (!is_later && tally_is_log(member))
        TALLY_TRY(comes_later(member, from->member, point.name, &is_later, error));
    if (!from->member)
        from->place = (uint32_t)self->row.count++;
    if (is_later) {
        from->member = member;
        self->points[from->place] = point;
    }
    return TALLY_OK;
}

typedef struct origins {
    origin *by_series;
    size_t count, capacity;
} origins;

static void free_origins(origins *all) { free(all->by_series); }

static tally_status add_latest(tally_run_folder *self, tally_member *member, const tally_row *row,
                               origins *all, tally_error *error) {
    if (!TALLY_RESERVE(self->points, self->point_capacity, self->row.count + row->count))
        return tally_fail_memory(error);
    for (size_t i = 0; i < row->count; i++) {
        tally_point point = row->points[i];
        if (!tally_folder_adopt(self, member, &point) ||
            !TALLY_EXTEND(all->by_series, all->count, all->capacity, (size_t)point.series + 1, 0))
            return tally_fail_memory(error);
        TALLY_TRY(add_latest_point(self, member, point, &all->by_series[point.series], error));
    }
    return TALLY_OK;
}

tally_status tally_folder_summarize(tally_source *source, const tally_row **latest,
                                    tally_error *error) {
    tally_run_folder *self = (tally_run_folder *)source;
    TALLY_TRY(tally_join_start(&self->join, error));
    TALLY_SCOPED(free_origins) origins all = {0};
    self->row = (tally_row){.size = sizeof self->row};
    self->main_has_rows = false;
    self->repeats = 0;
    for (size_t i = 0; i < self->join.count; i++) {
        tally_member *member = self->join.members[i];
        const tally_row *row = NULL;
        if (tally_is_log(member) || !self->main_has_rows || !source->findings->wants_no_points)
            TALLY_TRY(tally_member_summarize(member, &row, error));
        if (row && !self->main_has_rows && (!*latest || row->step >= self->row.step)) {
            self->row.step = row->step;
            self->row.epoch = row->epoch;
            self->row.wall_time = row->wall_time;
            self->main_has_rows = !i;
            *latest = &self->row;
        }
        if (row && !source->findings->wants_no_points)
            TALLY_TRY(add_latest(self, member, row, &all, error));
    }
    self->row.points = self->points;
    return tally_folder_gather(self, error);
}
