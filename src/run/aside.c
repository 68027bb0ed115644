/* Rows aside whose values are final, and so pass the reducer by. */
#include "base/array.h"
#include "base/rows.h"
#include "formats/series_names.h"
#include "run/run.h"

static tally_status check_call(const tally_run *run, double wall_time, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "log", error));
    if (tally_run_world_size(run) > 1) /* The others would not learn of its sequence number. */
        return tally_fail(error, TALLY_INVALID, "with several ranks, a row aside needs a commit");
    if (!isfinite(wall_time))
        return tally_fail(error, TALLY_INVALID, "cannot log at the time %g", wall_time);
    return TALLY_OK;
}

/* It is named as an event file's would be, so that "epoch" does not pass for the row's field. */
static tally_status enter_series(tally_series_set *set, tally_string given, uint32_t *series,
                                 tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names made = {0};
    TALLY_TRY(tally_check_name("log", given.bytes, given.length, error));
    TALLY_TRY(tally_find_series(&made, given.bytes, given.length, series, error));
    const char *name = made.texts[*series];
    if (set->names.count >= TALLY_MAX_SERIES &&
        tally_names_find(&set->names, name, strlen(name)) == TALLY_NO_NAME)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": the run has %d series, which is the limit", name,
                          TALLY_MAX_SERIES);
    *series = tally_series_enter(set, name, strlen(name));
    return *series == TALLY_NO_NAME ? tally_fail_memory(error) : TALLY_OK;
}

/* Also makes room for it in the row. */
static tally_status make_point(tally_run *run, tally_string name, tally_value value,
                               tally_point *point, tally_error *error) {
    tally_aside *aside = &run->aside;
    tally_series_set *set = &run->scope.catalog.series;
    uint32_t series = tally_names_find(&set->names, name.bytes, name.length);
    if (series == TALLY_NO_NAME)
        TALLY_TRY(enter_series(set, name, &series, error));
    *point = (tally_point){set->names.texts[series], series, 0, value};
    bool has_room = TALLY_RESERVE(aside->points, aside->point_capacity, aside->row.count + 1) &&
                    TALLY_EXTEND(aside->places, aside->place_count, aside->place_capacity,
                                 (size_t)series + 1, 0);
    return has_room ? TALLY_OK : tally_fail_memory(error);
}

static bool is_in_row(const tally_aside *aside, uint32_t series) {
    uint32_t place = aside->places[series];
    return place < aside->row.count && aside->points[place].series == series;
}

static void put_point(tally_aside *aside, tally_point point) {
    if (!is_in_row(aside, point.series))
        aside->places[point.series] = (uint32_t)aside->row.count++;
    aside->points[aside->places[point.series]] = point;
}

static void end_row(tally_run *run) {
    tally_row *row = &run->aside.row;
    if (!row->count && !row->attachment_count)
        return;
    row->size = sizeof *row;
    row->sequence = run->at.sequence++;
    row->points = run->aside.points;
    row->is_aside = run->aside.owes_counters = true;
    tally_recorder_add_row(&run->recorder, row);
    *row = (tally_row){0};
}

void tally_run_append_aside(tally_run *run) {
    end_row(run);
    if (!run->aside.owes_counters)
        return;
    /* The first release knows no rows aside, and would go on from the last. */
    run->aside.owes_counters = false;
    tally_recorder_add_counters(&run->recorder, run->at.sequence, &run->at.counters);
    tally_recorder_append(&run->recorder);
}

tally_status tally_run_hold_aside(tally_run *run, tally_string name, tally_value value,
                                  int64_t step, const double *wall_time, tally_error *error) {
    static const double shared_seconds = 0.01;
    tally_aside *aside = &run->aside;
    double time = wall_time ? *wall_time : tally_wall_time();
    tally_point point;
    TALLY_TRY(check_call(run, time, error));
    TALLY_TRY(make_point(run, name, value, &point, error));
    double slack = wall_time || aside->has_given_time ? 0 : shared_seconds;
    if (step != aside->row.step || fabs(time - aside->row.wall_time) > slack ||
        is_in_row(aside, point.series))
        end_row(run);
    if (!aside->row.count) {
        aside->row = (tally_row){.step = step, .epoch = tally_run_epoch(run), .wall_time = time};
        aside->has_given_time = wall_time;
    }
    put_point(aside, point);
    return TALLY_OK;
}

static tally_status unpack(tally_attachments *made, tally_cursor packed, tally_error *error) {
    while (tally_cursor_left(&packed)) {
        tally_attachment head;
        tally_cursor content = tally_get_attachment(&packed, &head);
        if (packed.failed)
            return tally_fail(error, TALLY_INVALID, "cannot log attachments that are not whole");
        head.rank = head.kind == TALLY_ATTACHMENT_HISTOGRAM ? TALLY_NO_RANK : 0;
        tally_status status = tally_attachments_decode(made, &head, content);
        if (status == TALLY_NO_MEMORY)
            return tally_fail_memory(error);
        if (status != TALLY_OK)
            return tally_fail(error, TALLY_INVALID, "cannot log \"%.200s\": it is damaged",
                              head.name);
    }
    return TALLY_OK;
}

tally_status tally_run_add_aside(tally_run *run, const tally_row *given, tally_cursor attachments,
                                 tally_error *error) {
    TALLY_TRY(check_call(run, given->wall_time, error));
    TALLY_SCOPED(tally_attachments_free) tally_attachments unpacked = {0};
    TALLY_TRY(unpack(&unpacked, attachments, error));
    end_row(run);
    tally_row *row = &run->aside.row;
    *row = (tally_row){.step = given->step, .epoch = given->epoch, .wall_time = given->wall_time};
    for (const tally_point *each = given->points; each != tally_points_end(given); each++) {
        tally_point point;
        tally_string name = {each->name, strlen(each->name)};
        tally_status status = make_point(run, name, each->value, &point, error);
        if (status != TALLY_OK) {
            row->count = 0;
            return status;
        }
        put_point(&run->aside, point);
    }
    row->attachment_count = unpacked.count;
    row->attachments = unpacked.items;
    tally_run_append_aside(run);
    tally_deliver_warnings(&run->reducer.caller);
    return TALLY_OK;
}
