/* Rows that the caller places: they pass the reducer by, and move no counter. */
#include "base/array.h"
#include "formats/series_names.h"
#include "run/run.h"

typedef struct aside {
    tally_names names; /* Numbered as the points are. */
    tally_point *points;
    size_t point_capacity;
    tally_attachments attachments;
} aside;

static void free_aside(aside *made) {
    tally_names_free(&made->names);
    free(made->points);
    tally_attachments_free(&made->attachments);
}

/* It is named as an event file's would be, so that "epoch" does not pass for the row's field. */
static tally_status add_point(aside *made, tally_series_set *set, const tally_point *given,
                              tally_error *error) {
    uint32_t place;
    TALLY_TRY(tally_check_name("log", given->name, strlen(given->name), error));
    TALLY_TRY(tally_find_series(&made->names, given->name, strlen(given->name), &place, error));
    const char *name = made->names.texts[place];
    if (set->names.count >= TALLY_MAX_SERIES &&
        tally_names_find(&set->names, name, strlen(name)) == TALLY_NO_NAME)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": the run has %d series, which is the limit", name,
                          TALLY_MAX_SERIES);
    uint32_t series = tally_series_enter(set, name, strlen(name));
    if (series == TALLY_NO_NAME)
        return tally_fail_memory(error);
    made->points[place] =
        (tally_point){set->names.texts[series], series, TALLY_POINT_ASIDE, given->value};
    return TALLY_OK;
}

static tally_status unpack(aside *made, tally_cursor packed, tally_error *error) {
    while (tally_cursor_left(&packed)) {
        tally_attachment head;
        tally_cursor content = tally_get_attachment(&packed, &head);
        if (packed.failed)
            return tally_fail(error, TALLY_INVALID, "cannot log attachments that are not whole");
        head.rank = head.kind == TALLY_ATTACHMENT_HISTOGRAM ? TALLY_NO_RANK : 0;
        tally_status status = tally_attachments_decode(&made->attachments, &head, content);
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
    TALLY_TRY(tally_run_check_open(run, "log", error));
    if (tally_run_world_size(run) > 1) /* The others would not learn of its sequence number. */
        return tally_fail(error, TALLY_INVALID, "only a run of one rank can write a row aside");
    if (!isfinite(given->wall_time))
        return tally_fail(error, TALLY_INVALID, "cannot log at the time %g", given->wall_time);
    TALLY_SCOPED(free_aside) aside made = {0};
    if (!TALLY_RESERVE(made.points, made.point_capacity, given->count + 1))
        return tally_fail_memory(error);
    for (size_t i = 0; i < given->count; i++)
        TALLY_TRY(add_point(&made, &run->scope.catalog.series, &given->points[i], error));
    TALLY_TRY(unpack(&made, attachments, error));
    if (!made.names.count && !made.attachments.count)
        return TALLY_OK;

    tally_row row = *given;
    row.sequence = run->at.sequence++;
    row.count = made.names.count;
    row.points = made.points;
    row.attachment_count = made.attachments.count;
    row.attachments = made.attachments.items;
    tally_recorder_add_row(&run->recorder, &row);
    /* A reopened run would otherwise go on from this row. */
    tally_recorder_add_counters(&run->recorder, run->at.sequence, &run->at.counters);
    tally_recorder_append(&run->recorder);
    tally_deliver_warnings(&run->reducer.caller);
    return TALLY_OK;
}
