#include "runs/histograms.h"

#include "arguments/patterns.h"
#include "base/attachments.h"
#include "terminal/terminal.h"

enum { MOST_CHARTS = 64, MEAN_POINTS = 2048 };

/* The histograms of one name in one run. Each pass fetches them anew, one at a time. */
typedef struct panel {
    tally_board_run *run;
    const char *name;
    const plot_plan *plan;
    chart figure;
    chart_line mean;
    chart_shades *shades; /* Those being filled. */
    bool *is_filled;      /* By column. */
} panel;

static const tally_attachment_list *listing_of(const panel *self) {
    return tally_loaded_attachments(self->run->loader.loaded, self->name);
}

static bool is_drawn(const panel *self, const tally_listed_attachment *item) {
    return item->attachment.kind == TALLY_ATTACHMENT_HISTOGRAM &&
           item->step >= self->plan->first_step && item->step <= self->plan->last_step;
}

static void visit(panel *self, void (*take)(void *, const tally_listed_attachment *), bool tells) {
    const tally_attachment_list *list = listing_of(self);
    for (size_t place = 0; place < list->count; place++) {
        tally_error error;
        if (is_drawn(self, &list->items[place]) &&
            tally_loader_fetch(&self->run->loader, self->name, place, take, self, &error) && tells)
            notify("%s", error.message);
    }
}

/* An edge, moved to where the values can be: outer buckets may reach far beyond them. */
static double edge_of(const tally_histogram *histogram, size_t index) {
    double edge = histogram->edges[index];
    bool has_ends =
        isfinite(histogram->min) && isfinite(histogram->max) && histogram->min <= histogram->max;
    return has_ends ? fmin(fmax(edge, histogram->min), histogram->max) : edge;
}

/* False if the axis has no place for the bucket. On a log scale, one that reaches down to 0 is
 * drawn at its upper end. */
static bool span_of(const axis *scale, const tally_histogram *histogram, size_t bucket, double *low,
                    double *high) {
    *low = edge_of(histogram, bucket);
    *high = edge_of(histogram, bucket + 1);
    if (scale->logarithmic && *low <= 0)
        *low = *high;
    return !scale->logarithmic || *low > 0;
}

/* ---- The first pass: the range of the values, and the line of the means ---- */

static void add_point(panel *self, double step, double value) {
    tally_line *line = &self->mean.raw;
    double stride = (self->figure.x.high - self->figure.x.low) / MEAN_POINTS;
    if (line->count >= 2 && isfinite(value) && isfinite(line->points[line->count - 1].y) &&
        fabs(step - line->points[line->count - 2].x) < stride)
        line->count--;
    RESERVE(line->points, line->capacity, line->count + 1);
    line->points[line->count++] = (tally_line_point){.x = step, .y = value};
    line->count_in_range++;
}

static void measure(void *context, const tally_listed_attachment *item) {
    panel *self = context;
    axis *scale = &self->figure.values;
    const tally_histogram *histogram = item->attachment.histogram;
    for (size_t bucket = 0; bucket < histogram->bucket_count; bucket++) {
        double low, high;
        if (!span_of(scale, histogram, bucket, &low, &high)) {
            int64_t *left_out = &self->figure.not_positive_count;
            if (__builtin_add_overflow(*left_out, histogram->counts[bucket], left_out))
                *left_out = INT64_MAX;
        } else if (histogram->counts[bucket]) {
            scale->low = fmin(scale->low, low);
            scale->high = fmax(scale->high, high);
        }
    }
    if (histogram->count) {
        double mean = histogram->sum / (double)histogram->count;
        self->mean.has_points = true;
        self->mean.last = tally_float(mean);
        if (isfinite(mean) && (!scale->logarithmic || mean > 0))
            add_point(self, (double)item->step, mean);
    }
    if (histogram->nonfinite) {
        int64_t *count = &self->mean.nonfinite_count;
        if (!*count)
            self->mean.first_nonfinite_step = item->step;
        if (__builtin_add_overflow(*count, histogram->nonfinite, count))
            *count = INT64_MAX;
        add_point(self, (double)item->step, NAN);
    }
}

/* ---- The second pass: the shades ---- */

static double *column_at(const chart_shades *shades, int column) {
    return &shades->cells[(size_t)column * (size_t)shades->rows];
}

/* A bucket's values are shared among the rows that it covers. */
static void pour(void *context, const tally_listed_attachment *item) {
    panel *self = context;
    const axis *scale = &self->figure.values;
    const tally_histogram *histogram = item->attachment.histogram;
    int rows = self->shades->rows, columns = self->shades->columns;
    int column = (int)fmin(axis_place(&self->figure.x, (double)item->step) * columns, columns - 1);
    double *cells = column_at(self->shades, column), low, high;
    self->is_filled[column] = true;
    for (size_t bucket = 0; bucket < histogram->bucket_count; bucket++) {
        double count = (double)histogram->counts[bucket];
        if (count == 0 || !span_of(scale, histogram, bucket, &low, &high))
            continue;
        low = axis_place(scale, low) * rows;
        high = axis_place(scale, high) * rows;
        if (high <= low)
            cells[(int)fmin(low, rows - 1)] += count;
        for (int row = (int)low; high > low && row < high; row++)
            cells[row] += count * (fmin(high, row + 1) - fmax(low, row)) / (high - low);
    }
}

/* Gives each column without a histogram the nearest that has one. */
static void fill_gaps(const panel *self) {
    const chart_shades *shades = self->shades;
    for (int column = 0; column < shades->columns; column++) {
        for (int away = 1; !self->is_filled[column] && away < 2 * shades->columns; away++) {
            int other = column + (away % 2 ? -(away + 1) / 2 : away / 2);
            if (other >= 0 && other < shades->columns && self->is_filled[other]) {
                memcpy(column_at(shades, column), column_at(shades, other),
                       (size_t)shades->rows * sizeof *shades->cells);
                break;
            }
        }
    }
}

/* By the square root of its share of the column's fullest cell, so that thin tails show. */
static void shade(void *context, chart_shades *shades) {
    panel *self = context;
    self->shades = shades;
    self->is_filled = allocate((size_t)shades->columns, sizeof *self->is_filled);
    visit(self, pour, false);
    for (int column = 0; column < shades->columns; column++) {
        double *cells = column_at(shades, column), most = 0;
        for (int row = 0; row < shades->rows; row++)
            most = fmax(most, cells[row]);
        for (int row = 0; most > 0 && row < shades->rows; row++)
            cells[row] = sqrt(cells[row] / most);
    }
    fill_gaps(self);
    free(self->is_filled);
}

/* ---- Choosing and drawing ---- */

static tally_range steps_of(const panel *self) {
    tally_range steps = {INFINITY, -INFINITY};
    const tally_attachment_list *list = listing_of(self);
    for (const tally_listed_attachment *item = list->items; item < list->items + list->count;
         item++)
        if (is_drawn(self, item))
            steps = (tally_range){fmin(steps.from, (double)item->step),
                                  fmax(steps.to, (double)item->step)};
    return steps;
}

static void prepare(panel *self, bool logarithmic, bool names_run) {
    self->mean.label = names_run ? formatted("%s: mean", self->run->name) : duplicate("mean");
    self->figure = (chart){.title = self->name,
                           .values = {INFINITY, -INFINITY, .logarithmic = logarithmic},
                           .lines = &self->mean,
                           .line_count = 1,
                           .shade = shade,
                           .shade_context = self};
    chart_set_range(&self->figure, steps_of(self));
    visit(self, measure, true);
    chart_check_values(&self->figure);
}

static size_t find_panels(const tally_board *board, const plot_plan *plan, panel *panels) {
    size_t count = 0;
    const tally_attachment *passed = NULL;
    for (size_t run = 0; run < board->run_count; run++) {
        const tally_names *names = &board->runs[run]->loader.loaded->attachment_names;
        for (size_t index = 0; index < names->count; index++) {
            panel found = {.run = board->runs[run], .name = names->texts[index], .plan = plan};
            const tally_attachment_list *list = listing_of(&found);
            if (!list || !matches(plan->pattern, found.name))
                continue;
            if (!passed || passed->kind != TALLY_ATTACHMENT_HISTOGRAM)
                passed = &list->items->attachment;
            if (isinf(steps_of(&found).from))
                continue;
            if (count == MOST_CHARTS)
                fail("\"%s\" matches more than %d histograms; choose fewer, or see them all with "
                     "steptally serve",
                     plan->pattern, MOST_CHARTS);
            panels[count++] = found;
        }
    }
    if (!count && passed && passed->kind != TALLY_ATTACHMENT_HISTOGRAM)
        fail("\"%s\" holds %ss, which plot does not draw; see them with steptally serve or "
             "steptally report, or in brief with steptally tail",
             passed->name, tally_attachment_word(passed->kind));
    if (!count)
        fail("\"%s\" has no histogram in the steps %s", plan->pattern,
             plan->range ? plan->range : "of the run");
    return count;
}

void draw_histograms(const tally_board *board, const plot_plan *plan, bool logarithmic, int width,
                     int height, tally_buffer *picture) {
    static panel panels[MOST_CHARTS];
    size_t count = find_panels(board, plan, panels);
    for (size_t index = 0; index < count; index++)
        prepare(&panels[index], logarithmic, board->run_count > 1);
    tally_buffer stack = {0};
    int top = 0;
    for (size_t index = 0; index < count; index++) {
        const chart *figure = &panels[index].figure;
        if (!picture) {
            if (index)
                end_line();
            chart_print(figure, width, height);
        } else if (count == 1) {
            chart_add_svg(picture, figure, width, height);
        } else { /* With a legend of one line, a chart has the height that it is given. */
            tally_put_format(&stack, "<g transform=\"translate(0 %d)\">\n", top);
            chart_add_svg(&stack, figure, width, height);
            tally_put_text(&stack, "</g>\n");
            top += height;
        }
    }
    if (top)
        tally_put_format(picture,
                         "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                         "viewBox=\"0 0 %d %d\">\n%s</svg>\n",
                         width, top, width, top, text_of(&stack));
    tally_buffer_free(&stack);
}
