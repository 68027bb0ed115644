#include "view/chart/curves.h"

#include <math.h>

#include "base/array.h"
#include "view/chart/smoothing.h"

/* A point as it is met. One whose `order` is 0 is none. */
typedef struct met_point {
    double x, y, step;
    tally_average average;
    int64_t order;
} met_point;

typedef struct column {
    met_point low, high, nonfinite;
    double sum;
    int64_t count;
} column;

typedef struct tracer {
    const tally_curve_options *options;
    column *columns;
    met_point *whole; /* The first points in the range: all, unless the line is to be thinned. */
    size_t most_whole;
    met_point before, after, first, last;
    tally_average average;
    int64_t order, count;
    double stretch;
    tally_line line; /* Its last value and its counts. */
} tracer;

void tally_line_list_free(tally_line_list *lines) {
    for (size_t index = 0; index < lines->count; index++)
        free(lines->items[index].points);
    free(lines->items);
    *lines = (tally_line_list){0};
}

static tally_series_cursor cursor_for(const tally_curve_options *options) {
    return (tally_series_cursor){.name = options->name,
                                 .axis = options->axis,
                                 .superseded = options->superseded,
                                 .row_columns = 1U << TALLY_STEPS | (unsigned)options->superseded
                                                                        << TALLY_STRETCHES};
}

static double start_of(const tally_curve_options *options) {
    return options->has_start ? (double)options->start_step : -INFINITY;
}

static double end_of(const tally_curve_options *options) {
    return options->has_end ? (double)options->end_step : INFINITY;
}

tally_status tally_curve_extent(const tally_loaded_run *run, const tally_curve_options *options,
                                tally_range *extent, tally_error *error) {
    TALLY_SCOPED(tally_series_cursor_free) tally_series_cursor cursor = cursor_for(options);
    double start = start_of(options), end = end_of(options), from = extent->from, to = extent->to;
    do {
        TALLY_TRY(tally_series_cursor_next(&cursor, run, error));
        const double *steps = cursor.block.of_rows[TALLY_STEPS].items;
        for (size_t index = 0; index < cursor.block.values.count; index++) {
            double x = cursor.x[index];
            if (isfinite(x) && steps[index] >= start && steps[index] < end) {
                from = x < from ? x : from;
                to = x > to ? x : to;
            }
        }
    } while (cursor.block.values.count);
    *extent = (tally_range){from, to};
    return TALLY_OK;
}

/* ---- Meeting points ---- */

static void begin_line(tracer *self) {
    *self = (tracer){.options = self->options,
                     .columns = self->columns,
                     .whole = self->whole,
                     .most_whole = self->most_whole,
                     .first.x = INFINITY,
                     .last.x = -INFINITY};
    for (size_t index = 0; index < self->options->width; index++)
        self->columns[index] = (column){.low.y = INFINITY, .high.y = -INFINITY};
}

static inline void add_to_column(column *target, const met_point *point) {
    if (!isfinite(point->y)) {
        if (!target->nonfinite.order)
            target->nonfinite = *point;
        return;
    }
    if (point->y < target->low.y)
        target->low = *point;
    if (point->y > target->high.y)
        target->high = *point;
    target->sum += point->y;
    target->count++;
}

static void meet_points(tracer *self, const tally_series_cursor *cursor, size_t index,
                        size_t stop) {
    const tally_curve_options options = *self->options;
    const double *values = cursor->block.values.items,
                 *steps = cursor->block.of_rows[TALLY_STEPS].items;
    /* In halves, so that no difference overflows. */
    double start = options.range.from / 2, first_step = start_of(&options), end = end_of(&options);
    double scale = (double)options.width / (options.range.to / 2 - start);
    double last_column = (double)(options.width - 1);
    tally_average average = self->average;
    for (; index < stop; index++) {
        double x = cursor->x[index], y = values[index];
        if (options.smoothing > 0 && isfinite(y)) {
            tally_smooth(&average, options.smoothing, y);
            y = options.smoothed_values ? tally_smoothed(average) : y;
        }
        if (!isfinite(x) || steps[index] < first_step || steps[index] >= end)
            continue;
        met_point point = {x, y, steps[index], average, ++self->order};
        if (x < options.range.from) {
            if (!self->before.order || x >= self->before.x)
                self->before = point;
        } else if (x > options.range.to) {
            if (!self->after.order || x < self->after.x)
                self->after = point;
        } else {
            self->line.last_value = values[index];
            if (!isfinite(y)) {
                if (!self->line.nonfinite_count++)
                    self->line.first_nonfinite_step = steps[index];
            } else if (options.only_positive && y <= 0) {
                self->line.not_positive_count++;
                continue;
            }
            if (x < self->first.x)
                self->first = point;
            if (x >= self->last.x)
                self->last = point;
            if ((size_t)self->count++ < self->most_whole)
                self->whole[self->count - 1] = point;
            double place = (x / 2 - start) * scale; /* NaN for a range without width. */
            add_to_column(&self->columns[(int)(place < last_column ? place : last_column)], &point);
        }
    }
    self->average = average;
}

/* ---- Making the line ---- */

static void add_point(tally_line *line, const met_point *point, double mean, int64_t count) {
    if (!point->order)
        return;
    bool is_smoothed = isfinite(point->y) && point->average.weight > 0;
    line->points[line->count++] = (tally_line_point){
        point->x, point->y, point->step, is_smoothed ? tally_smoothed(point->average) : point->y,
        mean,     count,    point->order};
}

static void add_alone(tally_line *line, const met_point *point) {
    add_point(line, point, point->y, isfinite(point->y) != 0);
}

static void add_column(tally_line *line, const column *part) {
    /* The sum may have overflowed or been rounded. */
    double mean = fmin(fmax(part->sum / (double)part->count, part->low.y), part->high.y);
    bool rises = part->low.order < part->high.order;
    if (part->low.order != part->high.order)
        add_point(line, rises ? &part->low : &part->high, mean, 0);
    add_point(line, rises ? &part->high : &part->low, mean, part->count);
    add_alone(line, &part->nonfinite);
}

static int by_x(const void *first, const void *second) {
    const tally_line_point *left = first, *right = second;
    if (left->x != right->x)
        return left->x < right->x ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

/* Most lines are in order already. */
static void sort_line(tally_line *line) {
    for (size_t index = 1; index < line->count; index++) {
        if (by_x(&line->points[index - 1], &line->points[index]) > 0) {
            qsort(line->points, line->count, sizeof *line->points, by_x);
            return;
        }
    }
}

/* The line's ends count among their columns' points, but keep their own values as their means. */
static void add_thinned(const tracer *self, tally_line *line) {
    size_t start = line->count;
    add_point(line, &self->first, self->first.y, 0);
    for (size_t index = 0; index < self->options->width; index++)
        add_column(line, &self->columns[index]);
    add_point(line, &self->last, self->last.y, 0);
    tally_line_point *first = &line->points[start], *last = &line->points[line->count - 1];
    tally_line_point *kept = first + 1;
    for (const tally_line_point *point = first + 1; point < last; point++) {
        if (point->order == first->order)
            first->count = point->count;
        else if (point->order == last->order)
            last->count = point->count;
        else
            *kept++ = *point;
    }
    *kept = *last;
    line->count = (size_t)(kept + 1 - line->points);
}

static bool end_line(const tracer *self, tally_line_list *lines) {
    tally_line line = self->line;
    line.count_in_range = self->count;
    line.thinned = (size_t)self->count > self->most_whole;
    if (!self->order)
        return true;
    line.capacity = 4 + (line.thinned ? 3 * self->options->width : (size_t)self->count);
    if (!TALLY_RESERVE(lines->items, lines->capacity, lines->count + 1) ||
        !(line.points = malloc(line.capacity * sizeof *line.points)))
        return false;
    add_alone(&line, &self->before);
    if (line.thinned)
        add_thinned(self, &line);
    for (int64_t index = 0; !line.thinned && index < self->count; index++)
        add_alone(&line, &self->whole[index]);
    add_alone(&line, &self->after);
    sort_line(&line);
    lines->items[lines->count++] = line;
    return true;
}

static bool meet_block(tracer *self, const tally_series_cursor *cursor, tally_line_list *lines,
                       size_t first) {
    const double *stretches = cursor->block.of_rows[TALLY_STRETCHES].items;
    size_t count = cursor->block.values.count;
    for (size_t index = 0, stop; index < count; index = stop) {
        if (cursor->superseded && stretches[index] != self->stretch) {
            if (!end_line(self, lines))
                return false;
            begin_line(self);
            self->stretch = stretches[index];
        }
        if (lines->count - first == TALLY_LATEST_STRETCHES) {
            free(lines->items[first].points);
            lines->count--;
            memmove(lines->items + first, lines->items + first + 1,
                    (lines->count - first) * sizeof *lines->items);
        }
        stop = cursor->superseded ? index : count;
        while (stop < count && stretches[stop] == self->stretch)
            stop++;
        meet_points(self, cursor, index, stop);
    }
    return true;
}

static tally_status trace(tracer *self, const tally_loaded_run *run, tally_line_list *lines,
                          tally_error *error) {
    TALLY_SCOPED(tally_series_cursor_free) tally_series_cursor cursor = cursor_for(self->options);
    size_t first = lines->count;
    begin_line(self);
    do {
        TALLY_TRY(tally_series_cursor_next(&cursor, run, error));
        if (!meet_block(self, &cursor, lines, first))
            return tally_fail_memory(error);
    } while (cursor.block.values.count);
    return end_line(self, lines) ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_curve_trace(const tally_loaded_run *run, const tally_curve_options *options,
                               tally_line_list *lines, tally_error *error) {
    const tally_store *store = options->superseded ? &run->superseded : &run->live;
    if (!tally_store_summary(store, tally_loaded_series(run, options->name)))
        return TALLY_OK;
    tracer self = {.options = options, .most_whole = 2 * options->width};
    self.columns = calloc(options->width, sizeof *self.columns);
    self.whole = malloc(self.most_whole * sizeof *self.whole);
    tally_status status =
        self.columns && self.whole ? trace(&self, run, lines, error) : tally_fail_memory(error);
    free(self.columns);
    free(self.whole);
    return status;
}
