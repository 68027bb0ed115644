#include "chart/chart.h"

#include <time.h>

#include "messages/glyphs.h"

void chart_set_range(chart *figure, tally_range range) {
    tally_x_kind kind = figure->curves.axis.kind;
    figure->curves.range = range;
    figure->x = (axis){.low = range.from,
                       .high = range.to,
                       .whole = kind == TALLY_X_STEP || kind == TALLY_X_EPOCH,
                       .seconds = kind == TALLY_X_TIME || kind == TALLY_X_ELAPSED,
                       .origin = kind == TALLY_X_TIME ? range.from : 0};
}

static chart_line *add_line(chart *figure, char *label) {
    RESERVE(figure->lines, figure->line_capacity, figure->line_count + 1);
    figure->lines[figure->line_count] = (chart_line){.label = label};
    return &figure->lines[figure->line_count++];
}

static bool has_place(const axis *scale, double value) {
    return isfinite(value) && (!scale->logarithmic || value > 0);
}

static void include(axis *scale, double value) {
    if (has_place(scale, value)) {
        scale->low = fmin(scale->low, value);
        scale->high = fmax(scale->high, value);
    }
}

static void trace(const tally_loaded_run *run, const tally_curve_options *options,
                  tally_line_list *lines) {
    tally_error error;
    require_ok(tally_curve_trace(run, options, lines, &error), &error);
}

static tally_line line_of(const tally_loaded_run *run, const tally_curve_options *options) {
    tally_line_list lines = {0};
    trace(run, options, &lines);
    tally_line line = lines.count ? lines.items[0] : (tally_line){0};
    free(lines.items);
    return line;
}

static void count_nonfinite(chart_line *line, const tally_line *traced) {
    int64_t step = (int64_t)fmin(traced->first_nonfinite_step, nextafter(0x1p63, 0));
    if (traced->nonfinite_count && (!line->nonfinite_count || step < line->first_nonfinite_step))
        line->first_nonfinite_step = step;
    line->nonfinite_count += traced->nonfinite_count;
}

/* Curves hold doubles, but the legend has an int in full. */
static tally_value as_logged(const tally_loaded_run *run, const char *name, double number) {
    tally_value last = tally_store_summary(&run->live, tally_loaded_series(run, name))->last.value;
    if (tally_to_double(last) == number)
        return last;
    bool is_int = last.kind == TALLY_INT && number == floor(number) && fabs(number) < 0x1p53;
    return is_int ? tally_int((int64_t)number) : tally_float(number);
}

void chart_add_run(chart *figure, char *label, const tally_loaded_run *run,
                   tally_curve_options options) {
    chart_line *line = add_line(figure, label);
    options.only_positive = figure->values.logarithmic;
    line->raw = line_of(run, &options);
    options.smoothed_values = true;
    if (options.smoothing > 0)
        line->smoothed = line_of(run, &options);
    line->has_points = line->raw.points != NULL;
    line->last = as_logged(run, options.name, line->raw.last_value);
    count_nonfinite(line, &line->raw);
    figure->not_positive_count += line->raw.not_positive_count;
    for (size_t index = 0; index < line->raw.count; index++)
        include(&figure->values, line->raw.points[index].y);
}

/* The legend tells of the logged values, also where the drawn ones are smoothed. */
static void make_band(chart_line *line, const tally_loaded_run *const *runs,
                      const tally_curve_options *options) {
    TALLY_SCOPED(tally_line_list_free) tally_line_list lines = {0};
    for (size_t run = 0; run < line->run_count; run++)
        trace(runs[run], options, &lines);
    free(line->band.points);
    require_memory(tally_make_band(&lines, options, &line->band));
    if (options->smoothed_values || !line->band.count)
        return;
    line->has_points = true;
    line->last = tally_float(line->band.last);
    line->ending_count = line->band.points[line->band.count - 1].count;
    for (size_t index = 0; index < lines.count; index++)
        count_nonfinite(line, &lines.items[index]);
}

void chart_add_mean(chart *figure, char *label, const tally_loaded_run *const *runs, size_t count,
                    tally_curve_options options) {
    chart_line *line = add_line(figure, label);
    line->run_count = count;
    make_band(line, runs, &options);
    options.smoothed_values = true;
    if (options.smoothing > 0)
        make_band(line, runs, &options);
    tally_line *mean = &line->smoothed;
    mean->points = allocate(line->band.count + 1, sizeof *mean->points);
    for (size_t index = 0; index < line->band.count; index++) {
        const tally_band_point *point = &line->band.points[index];
        include(&figure->values, point->low);
        include(&figure->values, point->mean);
        include(&figure->values, point->high);
        if (isfinite(point->mean) && !has_place(&figure->values, point->mean))
            figure->not_positive_count++;
        else
            mean->points[mean->count++] = (tally_line_point){.x = point->x, .y = point->mean};
    }
    mean->count_in_range = (int64_t)mean->count;
}

void chart_check_values(chart *figure) {
    bool has_values = figure->values.low <= figure->values.high;
    if (figure->not_positive_count && !has_values)
        fail("\"%s\" has no value above 0 to put on a log scale", figure->title);
    if (figure->not_positive_count)
        notify("the log scale leaves out %s of 0 or less",
               tally_counted(figure->not_positive_count, "value").text);
    if (!has_values) /* Only the marks of NaNs are drawn. */
        figure->values = (axis){.low = 0, .high = 1};
}

chart_shades chart_shade(const chart *figure, int columns, int rows) {
    chart_shades shades = {columns, rows, allocate((size_t)columns * (size_t)rows, sizeof(double))};
    figure->shade(figure->shade_context, &shades);
    return shades;
}

char *chart_subtitle(const chart *figure) {
    static const char *const WORDS[] = {"step", "epoch", "time", "elapsed time"};
    tally_x_axis x = figure->curves.axis;
    tally_buffer text = {0};
    tally_put_format(&text, "by %s", x.kind == TALLY_X_SERIES ? x.series : WORDS[x.kind]);
    tally_phrase date;
    struct tm parts;
    if (x.kind == TALLY_X_TIME && fabs(figure->x.origin) < 1e15 &&
        localtime_r(&(time_t){(time_t)figure->x.origin}, &parts) &&
        strftime(date.text, sizeof date.text, "%F %T", &parts))
        tally_put_format(&text, " since %s", date.text);
    if (figure->shade)
        tally_put_text(&text, " · histogram");
    if (figure->mean_over)
        tally_put_format(&text, " · mean over %s", figure->mean_over);
    if (figure->values.logarithmic)
        tally_put_text(&text, " · log scale");
    if (figure->curves.smoothing > 0)
        tally_put_format(&text, " · smoothing %g", figure->curves.smoothing);
    return text_of(&text);
}

tally_phrase chart_last(const chart_line *line) {
    if (!line->has_points)
        return (tally_phrase){"no points"};
    tally_phrase last = tally_brief(line->last),
                 runs = tally_counted((int64_t)line->run_count, "run");
    if (line->ending_count < line->run_count)
        return tally_phrased("%s (%zu of %s)", last.text, line->ending_count, runs.text);
    return line->run_count ? tally_phrased("%s (%s)", last.text, runs.text) : last;
}

tally_phrase chart_nonfinite_note(const chart_line *line) {
    if (!line->nonfinite_count)
        return (tally_phrase){""};
    if (line->nonfinite_count == 1)
        return tally_phrased("× not finite at step %s",
                             tally_grouped(line->first_nonfinite_step).text);
    return tally_phrased("× %s not finite, from step %s", tally_grouped(line->nonfinite_count).text,
                         tally_grouped(line->first_nonfinite_step).text);
}

int chart_remarks_width(const chart_line *line) {
    tally_phrase note = chart_nonfinite_note(line);
    return 1 + shown_width(chart_last(line).text) + (*note.text ? 1 + shown_width(note.text) : 0);
}

void chart_trace(const chart *figure, const tally_line *line, chart_visitor *visit, void *context) {
    /* A thinned line is broken only where a whole column has no finite value. */
    double bridged = line->thinned ? 2.0 / (double)figure->curves.width : -1, before = -INFINITY;
    bool joined = false;
    for (size_t index = 0; index < line->count; index++) {
        const tally_line_point *point = &line->points[index];
        double x = axis_place(&figure->x, point->x);
        if (isfinite(point->y)) {
            visit(context, x, axis_place(&figure->values, point->y),
                  joined || x - before <= bridged);
            before = x;
        }
        joined = isfinite(point->y);
    }
}

bool chart_band_place(const chart *figure, const tally_band_point *point, double *x, double *low,
                      double *high) {
    if (!has_place(&figure->values, point->high))
        return false;
    *x = axis_place(&figure->x, point->x);
    *low = has_place(&figure->values, point->low) ? axis_place(&figure->values, point->low) : 0;
    *high = axis_place(&figure->values, point->high);
    return true;
}
