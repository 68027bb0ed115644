#include "runs/overview.h"

#include <stdlib.h>

#include "arguments/patterns.h"
#include "base/event.h"
#include "text/phrases.h"

enum { FEWEST_BUCKETS = 8 };

/* While it is read, `series` is indexed by the reader's numbers. */
static void meet_series(overview *seen, const tally_point *point, int64_t step) {
    overview_options *options = &seen->options;
    RESERVE(seen->series, seen->series_capacity, (size_t)point->series + 1);
    if (point->series >= seen->series_count)
        seen->series_count = (size_t)point->series + 1;
    bool chosen = is_chosen(options->patterns, point->name) &&
                  !(options->excluded && matches_any(options->excluded, point->name));
    seen->chosen_count += chosen;
    seen->series[point->series] = (series_overview){.name = point->name,
                                                    .number = point->series,
                                                    .chosen = chosen,
                                                    .first_step = step,
                                                    .shape.limit = options->buckets};
    if (seen->chosen_count * options->buckets > options->total_buckets &&
        options->buckets >= 2 * (size_t)FEWEST_BUCKETS) {
        options->buckets /= 2;
        for (size_t index = 0; index < seen->series_count; index++)
            thinning_limit(&seen->series[index].shape, options->buckets);
    }
}

/* For a value that is not strictly between the extremes so far. */
static void add_unusual(series_overview *series, int64_t step, const tally_value *value) {
    mark point = {step, *value};
    series->nonfinite_count += !isfinite(tally_to_double(*value));
    if (!series->count || isnan(tally_to_double(series->least.value))) {
        series->least = series->greatest = point;
    } else if (!isnan(tally_to_double(point.value))) {
        if (compare_values(point.value, series->least.value) < 0)
            series->least = point;
        else if (compare_values(point.value, series->greatest.value) > 0)
            series->greatest = point;
    }
    series->low = tally_to_double(series->least.value);
    series->high = tally_to_double(series->greatest.value);
}

static void add_row(overview *seen, const tally_row *row) {
    seen->row_count++;
    seen->last_step = row->step;
    seen->last_epoch = row->epoch;
    if (isnan(seen->first_time))
        seen->first_time = row->wall_time;
    if (!isnan(row->wall_time))
        seen->last_time = row->wall_time;

    for (const tally_point *point = row->points; point < row->points + row->count; point++) {
        if (point->series >= seen->series_count || !seen->series[point->series].name)
            meet_series(seen, point, row->step);
        series_overview *series = &seen->series[point->series];
        if (!series->chosen)
            continue;
        double number = tally_to_double(point->value);
        series->last = (mark){row->step, point->value};
        if (!(number > series->low && number < series->high))
            add_unusual(series, row->step, &point->value);
        if (seen->options.buckets)
            thinning_add(&series->shape, seen->options.shape_by_step ? row->step : series->count,
                         number);
        series->count++;
    }
}

static void add_event(overview *seen, const tally_event *event) {
    tally_event **kept = &seen->events[seen->event_count++ % KEPT_EVENTS];
    free(*kept);
    *kept = allocated(tally_event_copy(event));
}

static int by_name(const void *left, const void *right) {
    return compare_names(((const series_overview *)left)->name,
                         ((const series_overview *)right)->name);
}

overview *overview_read(source *run, overview_options options) {
    overview *seen = allocate(1, sizeof *seen);
    seen->first_time = seen->last_time = NAN;
    RESERVE(seen->series, seen->series_capacity, 1);
    seen->options = options;
    for (tally_item item; source_next(run, &item);) {
        if (item.row)
            add_row(seen, item.row);
        else
            add_event(seen, item.event);
    }
    size_t kept = 0;
    for (size_t index = 0; index < seen->series_count; index++)
        if (seen->series[index].count)
            seen->series[kept++] = seen->series[index];
    seen->series_count = kept;
    qsort(seen->series, kept, sizeof *seen->series, by_name);
    return seen;
}

void overview_free(overview *seen) {
    for (size_t index = 0; index < seen->series_count; index++)
        free(seen->series[index].shape.buckets);
    for (size_t index = 0; index < KEPT_EVENTS; index++)
        free(seen->events[index]);
    free(seen->series);
    free(seen);
}

const series_overview *overview_find(const overview *seen, const char *name) {
    return bsearch(&(series_overview){.name = name}, seen->series, seen->series_count,
                   sizeof *seen->series, by_name);
}

static void json_add_events(json *document, const overview *seen) {
    json_open(document, "events", '[');
    for (size_t at = overview_first_event(seen, KEPT_EVENTS); at < seen->event_count; at++) {
        const tally_event *event = overview_event(seen, at);
        json_open(document, NULL, '{');
        json_string(document, "kind", event->kind);
        json_int(document, "step", event->step);
        json_time(document, "wall_time", event->wall_time);
        json_string(document, "message", event->message);
        json_string(document, "name", event->name);
        json_optional(document, "rank", event->rank != TALLY_NO_RANK, tally_int(event->rank));
        json_close(document, '}');
    }
    json_close(document, ']');
    json_int(document, "event_count", (int64_t)seen->event_count);
}

void json_add_run(json *document, const source *run, const overview *seen) {
    tally_run_info info = source_info(run);
    json_string(document, "path", run->path);
    json_string(document, "format", info.format);
    json_string(document, "run_id", info.run_id);
    json_string(document, "status", tally_run_state_name(info.state));
    json_int(document, "rows", seen->row_count);
    json_optional(document, "step", seen->row_count > 0, tally_int(seen->last_step));
    json_time(document, "started", isnan(info.start_time) ? seen->first_time : info.start_time);
    json_time(document, "updated", info.update_time);
    json_add_events(document, seen);
    json_open(document, "notes", '[');
    for (size_t index = 0; index < info.note_count; index++)
        json_string(document, NULL, info.notes[index].message);
    json_close(document, ']');
}

void json_add_mark(json *document, const char *key, mark point) {
    json_open(document, key, '{');
    json_int(document, "step", point.step);
    json_value(document, "value", point.value);
    json_close(document, '}');
}

void json_add_series(json *document, const series_overview *series) {
    json_string(document, "name", series->name);
    json_int(document, "count", series->count);
    json_add_mark(document, "last", series->last);
    json_add_mark(document, "min", series->least);
    json_add_mark(document, "max", series->greatest);
    json_int(document, "nonfinite", series->nonfinite_count);
}
