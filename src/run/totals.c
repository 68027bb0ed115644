/* Continuing totals from their last live points, when there is no saved state to take them from. */
#include "base/utf8.h"
#include "run/run.h"

void tally_run_put_logged_totals(tally_run *run, tally_buffer *out) {
    tally_put_u8(out, run->recorder.writer != NULL);
    if (!run->recorder.writer)
        return;
    const tally_point *points;
    size_t count;
    if (tally_writer_totals(run->recorder.writer, &points, &count, NULL) != TALLY_OK) {
        out->failed = true; /* For want of memory. Totals must not start again from 0. */
        return;
    }
    for (size_t i = 0; i < count; i++) {
        tally_put_sized(out, points[i].name, strlen(points[i].name));
        tally_put_u8(out, points[i].value.kind == TALLY_FLOAT);
        tally_put_u64(out, (uint64_t)points[i].value.as_int);
    }
}

/* A total that is never written has no point to go back to, and stays as it is. */
static bool is_written(const tally_run *run, const tally_series_state *series) {
    return series->owner == TALLY_NO_OWNER ||
           (series->logger && (!series->total_is_local || tally_run_is_writer(run)));
}

tally_status tally_run_take_logged_totals(tally_run *run, tally_cursor *in, tally_error *error) {
    tally_series_set *set = &run->scope.catalog.series;
    bool has_run_log = tally_get_u8(in);
    for (size_t i = 0; has_run_log && i < set->names.count; i++)
        if (set->items[i].total && is_written(run, &set->items[i]))
            tally_window_clear(set->items[i].total);

    while (tally_cursor_left(in)) {
        tally_cursor name = tally_get_sized(in);
        tally_value value = {.kind = tally_get_u8(in) ? TALLY_FLOAT : TALLY_INT};
        value.as_int = (int64_t)tally_get_u64(in);
        if (in->failed || !tally_utf8_is_valid((const char *)name.at, tally_cursor_left(&name)))
            return tally_fail_frame(error, run->reducer.writer_rank);
        uint32_t number = tally_series_enter(set, (const char *)name.at, tally_cursor_left(&name));
        if (number == TALLY_NO_NAME)
            return tally_fail_memory(error);
        tally_series_state *series = &set->items[number];
        if (!is_written(run, series))
            continue;
        tally_window *total = tally_series_total(series);
        if (!total || !tally_window_add(total, value, tally_int(1)))
            return tally_fail_memory(error);
        series->total_is_writers = true;
    }
    return in->failed ? tally_fail_frame(error, run->reducer.writer_rank) : TALLY_OK;
}
