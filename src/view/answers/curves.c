/* The answer for one chart. */
#include <float.h>
#include <math.h>

#include "base/json.h"
#include "view/answers/routes.h"
#include "view/chart/groups.h"
#include "view/chart/parents.h"
#include "view/text/phrases.h"

enum { USUAL_WIDTH = 600, WIDEST = 10000, MOST_COLUMNS = 100000, NARROWEST = 20 };
enum { MOST_EVENTS = 50, BRIEF_DIGITS = 5 };

typedef struct chart {
    tally_request *request;
    tally_json *document;
    tally_curve_options options;
    bool with_superseded, with_parents, with_means, is_brief;
} chart;

static tally_status read_axis(const char *text, tally_x_axis *axis, tally_error *error) {
    if (!tally_read_axis(text, axis))
        return tally_fail(error, TALLY_INVALID,
                          "\"x\" takes step, epoch, time, elapsed or series:NAME, not \"%.80s\"",
                          text);
    return TALLY_OK;
}

tally_status tally_request_chart(const tally_request *request, tally_curve_options *options,
                                 tally_error *error) {
    *options = (tally_curve_options){.range = {-INFINITY, INFINITY}};
    tally_range *range = &options->range;
    double width = USUAL_WIDTH;
    TALLY_TRY(tally_request_need(request, "name", &options->name, error));
    TALLY_TRY(read_axis(tally_request_text(request, "x"), &options->axis, error));
    TALLY_TRY(tally_request_number(request, "from", -DBL_MAX, DBL_MAX, &range->from, error));
    TALLY_TRY(tally_request_number(request, "to", fmax(range->from, -DBL_MAX), DBL_MAX, &range->to,
                                   error));
    TALLY_TRY(tally_request_number(request, "width", 1, WIDEST, &width, error));
    options->width = (size_t)width;
    return tally_request_number(request, "smooth", 0, 0.999999, &options->smoothing, error);
}

/* ---- The range ---- */

static tally_status widen(tally_board_run *entry, const tally_curve_options *options,
                          tally_range *extent, tally_error *error) {
    TALLY_LOOK_AT(&entry->loader, run);
    return tally_curve_extent(run, options, extent, error);
}

static tally_status widen_to_run(const chart *self, tally_board_run *entry, tally_range *extent,
                                 tally_error *error) {
    tally_curve_options options = self->options, hidden = options;
    hidden.superseded = true;
    TALLY_TRY(widen(entry, &options, extent, error));
    if (self->with_superseded)
        TALLY_TRY(widen(entry, &hidden, extent, error));
    for (int depth = 0; self->with_parents && depth < TALLY_MOST_ANCESTORS &&
                        tally_go_to_parent(self->request->board, &entry, &options);
         depth++)
        TALLY_TRY(widen(entry, &options, extent, error));
    return TALLY_OK;
}

static tally_status settle_range(chart *self, tally_error *error) {
    tally_range *range = &self->options.range, extent = {INFINITY, -INFINITY};
    if (isfinite(range->from) && isfinite(range->to))
        return TALLY_OK;
    for (size_t index = 0; index < self->request->run_count; index++)
        TALLY_TRY(widen_to_run(self, self->request->runs[index], &extent, error));
    *range = (tally_range){isfinite(range->from) ? range->from : fmin(extent.from, range->to),
                           isfinite(range->to) ? range->to : fmax(extent.to, range->from)};
    return TALLY_OK;
}

/* ---- Lines ---- */

static void add_number(tally_json *document, const char *key, double number) {
    tally_json_value(document, key, tally_stored_value(number));
}

/* One field of each struct in an array. */
#define ADD_FIELD(document, key, list, field)                                                      \
    do {                                                                                           \
        tally_json_open(document, key, '[');                                                       \
        for (size_t at = 0; at < (list)->count; at++)                                              \
            add_number(document, NULL, (double)(list)->points[at].field);                          \
        tally_json_close(document, ']');                                                           \
    } while (0)

/* Enough digits to show the shape also of a line that varies little around a large value. */
static int digits_for(const tally_line *line) {
    double low = INFINITY, high = -INFINITY;
    for (size_t at = 0; at < line->count; at++) {
        double y = isfinite(line->points[at].y) ? line->points[at].y : NAN;
        low = fmin(low, y);
        high = fmax(high, y);
    }
    double lost = floor(log10(fmax(fabs(low), fabs(high)) / (high - low)));
    return BRIEF_DIGITS + (lost > 0 && isfinite(lost) ? (int)fmin(lost, 12) : 0);
}

/* A count keeps all of its digits, and so does a value that rounding could make infinite. */
static void add_values(const chart *self, const tally_line *line, bool are_means) {
    int digits = self->is_brief && line->thinned ? digits_for(line) : 0;
    tally_json_open(self->document, are_means ? "mean" : "y", '[');
    for (size_t at = 0; at < line->count; at++) {
        double number = are_means ? line->points[at].mean : line->points[at].y;
        if (digits && fabs(number) < 1e308 && (number != floor(number) || fabs(number) >= 1e15))
            tally_json_literal(self->document, NULL, tally_rounded(number, digits).text);
        else
            add_number(self->document, NULL, number);
    }
    tally_json_close(self->document, ']');
}

static void add_line(const chart *self, const tally_line *line) {
    ADD_FIELD(self->document, "x", line, x);
    add_values(self, line, false);
    if (!self->is_brief || self->options.axis.kind != TALLY_X_STEP)
        ADD_FIELD(self->document, "step", line, step);
    if (self->options.smoothing > 0)
        ADD_FIELD(self->document, "smooth", line, smoothed);
    if (self->with_means && (line->thinned || !self->is_brief)) {
        ADD_FIELD(self->document, "n", line, count);
        add_values(self, line, true);
    }
}

static tally_status trace(tally_board_run *entry, const tally_curve_options *options,
                          tally_line_list *lines, tally_error *error) {
    TALLY_LOOK_AT(&entry->loader, run);
    return tally_curve_trace(run, options, lines, error);
}

static void add_lines(const chart *self, const tally_line_list *lines, const tally_board_run *of) {
    for (size_t index = 0; index < lines->count; index++) {
        tally_json_open(self->document, NULL, '{');
        if (of)
            tally_json_int(self->document, "run", (int64_t)of->id);
        add_line(self, &lines->items[index]);
        tally_json_close(self->document, '}');
    }
}

static tally_status add_parents(const chart *self, tally_board_run *entry, tally_error *error) {
    tally_curve_options options = self->options;
    tally_json_open(self->document, "parents", '[');
    for (int depth = 0; self->with_parents && depth < TALLY_MOST_ANCESTORS &&
                        tally_go_to_parent(self->request->board, &entry, &options);
         depth++) {
        TALLY_SCOPED(tally_line_list_free) tally_line_list lines = {0};
        TALLY_TRY(trace(entry, &options, &lines, error));
        add_lines(self, &lines, entry);
    }
    tally_json_close(self->document, ']');
    return TALLY_OK;
}

/* ---- Events ---- */

/* Where only the points tell the x of a step, it is that of the first one from that step on. */
static double x_of(const chart *self, const tally_loaded_run *run, const tally_line *line,
                   const tally_event *event) {
    tally_x_kind kind = self->options.axis.kind;
    if (kind == TALLY_X_STEP)
        return (double)event->step;
    if (kind == TALLY_X_TIME || kind == TALLY_X_ELAPSED)
        return event->wall_time - (kind == TALLY_X_TIME ? 0 : run->extent.first_time);
    for (size_t index = 0; index < line->count; index++)
        if (line->points[index].step >= (double)event->step || index + 1 == line->count)
            return line->points[index].x;
    return NAN;
}

/* A metric's series have its name, perhaps with an ending such as "/max" or "_epoch". */
static bool concerns(const tally_event *event, const char *series) {
    if (!event->name || strcmp(event->kind, "config") == 0)
        return true;
    size_t length = strlen(event->name);
    return strncmp(series, event->name, length) == 0 && strchr("/_", series[length]);
}

static void add_events(const chart *self, tally_board_run *entry, const tally_line *line) {
    TALLY_LOOK_AT(&entry->loader, run);
    size_t chosen[MOST_EVENTS], count = 0, most = MOST_EVENTS;
    if (self->is_brief && self->options.width / 4 < most)
        most = self->options.width / 4;
    for (size_t index = run->events.count;
         index-- > tally_first_kept(&run->events) && count < most;) {
        const tally_event *event = tally_kept_event(&run->events, index);
        double x = concerns(event, self->options.name) ? x_of(self, run, line, event) : NAN;
        if (x >= self->options.range.from && x <= self->options.range.to)
            chosen[count++] = index;
    }
    tally_json_open(self->document, "events", '[');
    while (count--) {
        const tally_event *event = tally_kept_event(&run->events, chosen[count]);
        tally_json_open(self->document, NULL, '{');
        add_number(self->document, "x", x_of(self, run, line, event));
        if (self->is_brief) {
            size_t place = chosen[count] - tally_first_kept(&run->events);
            tally_json_int(self->document, "event", (int64_t)place);
        } else {
            tally_json_int(self->document, "step", event->step);
            tally_json_string(self->document, "kind", event->kind);
            tally_json_string(self->document, "message", event->message);
        }
        tally_json_close(self->document, '}');
    }
    tally_json_close(self->document, ']');
}

static tally_status add_curve(const chart *self, tally_board_run *entry, tally_error *error) {
    TALLY_SCOPED(tally_line_list_free) tally_line_list live = {0};
    TALLY_SCOPED(tally_line_list_free) tally_line_list superseded = {0};
    tally_curve_options hidden = self->options;
    hidden.superseded = true;
    TALLY_TRY(trace(entry, &self->options, &live, error));
    if (self->with_superseded)
        TALLY_TRY(trace(entry, &hidden, &superseded, error));
    if (!live.count && !superseded.count)
        return TALLY_OK;
    const tally_line line = live.count ? live.items[0] : (tally_line){0};
    tally_json_open(self->document, NULL, '{');
    tally_json_int(self->document, "run", (int64_t)entry->id);
    tally_json_int(self->document, "count", line.count_in_range);
    tally_json_bool(self->document, "thinned", line.thinned);
    add_line(self, &line);
    add_events(self, entry, &line);
    tally_json_open(self->document, "superseded", '[');
    add_lines(self, &superseded, NULL);
    tally_json_close(self->document, ']');
    TALLY_TRY(add_parents(self, entry, error));
    tally_json_close(self->document, '}');
    return TALLY_OK;
}

/* ---- Groups ---- */

static tally_status add_band(const chart *self, const tally_line_list *lines, tally_error *error) {
    tally_band band;
    if (!tally_make_band(lines, &self->options, &band))
        return tally_fail_memory(error);
    ADD_FIELD(self->document, "x", &band, x);
    ADD_FIELD(self->document, "y", &band, mean);
    ADD_FIELD(self->document, "low", &band, low);
    ADD_FIELD(self->document, "high", &band, high);
    ADD_FIELD(self->document, "n", &band, count);
    add_number(self->document, "last", band.last);
    free(band.points);
    return TALLY_OK;
}

static tally_status add_group(const chart *self, const tally_config_table *configs, const char *key,
                              const size_t *firsts, size_t first, tally_error *error) {
    const tally_request *request = self->request;
    TALLY_SCOPED(tally_line_list_free) tally_line_list lines = {0};
    for (size_t index = first; index < request->run_count; index++) {
        size_t before = lines.count;
        if (firsts[index] == first)
            TALLY_TRY(trace(request->runs[index], &self->options, &lines, error));
        if (lines.count && !before) {
            tally_json_open(self->document, NULL, '{');
            tally_json_open(self->document, "runs", '[');
        }
        if (lines.count > before)
            tally_json_int(self->document, NULL, (int64_t)request->runs[index]->id);
    }
    if (!lines.count)
        return TALLY_OK;
    tally_json_close(self->document, ']');
    TALLY_SCOPED(tally_buffer_free) tally_buffer label = {0};
    tally_put_group_label(&label, configs, key, first);
    if (!label.length && lines.count > 1)
        tally_put_format(&label, "mean of %s", tally_counted((int64_t)lines.count, "run").text);
    if (!tally_buffer_text(&label))
        return tally_fail_memory(error);
    tally_json_string(self->document, "label",
                      label.length ? (const char *)label.data : request->runs[first]->name);
    TALLY_TRY(add_band(self, &lines, error));
    tally_json_close(self->document, '}');
    return TALLY_OK;
}

static tally_status add_groups(chart *self, const char *key, tally_error *error) {
    size_t count = self->request->run_count;
    TALLY_SCOPED(tally_config_table_free) tally_config_table configs = {0};
    TALLY_TRY(tally_request_configs(self->request, &configs, error));
    size_t *firsts = calloc(count + 1, sizeof *firsts);
    if (!firsts)
        return tally_fail_memory(error);
    tally_group_runs(&configs, key, firsts);
    self->options.smoothed_values = true;
    tally_status status = TALLY_OK;
    for (size_t first = 0; first < count && status == TALLY_OK; first++)
        if (firsts[first] == first)
            status = add_group(self, &configs, key, firsts, first, error);
    free(firsts);
    return status;
}

tally_status tally_answer_curves(tally_request *request, tally_error *error) {
    const char *key = tally_request_text(request, "mean_over");
    chart self = {.request = request,
                  .document = &request->document,
                  .with_superseded = !key && tally_request_flag(request, "superseded"),
                  .with_parents = !key && tally_request_flag(request, "parents"),
                  .with_means = tally_request_flag(request, "means"),
                  .is_brief = tally_request_flag(request, "brief")};
    TALLY_TRY(tally_request_runs(request, error));
    TALLY_TRY(tally_request_chart(request, &self.options, error));
    TALLY_TRY(settle_range(&self, error));
    size_t share = MOST_COLUMNS / (request->run_count ? request->run_count : 1);
    if (self.options.width > share && self.options.width > NARROWEST)
        self.options.width = share > NARROWEST ? share : NARROWEST;
    tally_range range = self.options.range;
    bool has_range = isfinite(range.from) && isfinite(range.to);
    tally_json_optional(self.document, "from", has_range, tally_float(range.from));
    tally_json_optional(self.document, "to", has_range, tally_float(range.to));
    tally_json_open(self.document, "curves", '[');
    for (size_t index = 0; has_range && !key && index < request->run_count; index++)
        TALLY_TRY(add_curve(&self, request->runs[index], error));
    tally_json_close(self.document, ']');
    tally_json_open(self.document, "groups", '[');
    if (has_range && key)
        TALLY_TRY(add_groups(&self, key, error));
    tally_json_close(self.document, ']');
    return TALLY_OK;
}
