/* A line chart: filled point by point, then drawn in the terminal or as SVG. Also sparklines. */
#ifndef CLI_CHART_CHART_H
#define CLI_CHART_CHART_H

#include "chart/axis.h"
#include "text/text.h"
#include "view/smoothing.h"
#include "view/thinning.h"

enum { MAX_LINES = 256, WIDEST_SPARKLINE = 32 };

typedef struct chart_line {
    char *label;
    tally_thinning raw;
    tally_thinning smoothed; /* The same buckets as `raw`; none without smoothing. */
    tally_average average;
    tally_value last;
    int64_t count;
    int64_t nonfinite_count;
    int64_t first_nonfinite_step;
} chart_line;

typedef struct chart {
    const char *title;
    double smoothing;   /* The weight that the moving average keeps at each point; 0 for none. */
    axis steps, values; /* Each starts empty, from INFINITY to -INFINITY. */
    chart_line *lines;
    size_t line_count, line_capacity;
    int64_t not_positive_count; /* Points that a logarithmic axis has no place for. */
} chart;

/* Gives the line's index. */
size_t chart_add_line(chart *figure);
/* A point that is not `visible` only moves the average, so that a range is a cut of the whole. */
void chart_add_point(chart *figure, size_t index, int64_t step, tally_value value, bool visible);

/* What stands after the title, and after a line's label. */
tally_phrase chart_subtitle(const chart *figure);
tally_phrase chart_nonfinite_note(const chart_line *line);

/* Calls `visit` with each point's place, from 0 to 1 on both axes. `joined` is false where the
 * line starts, and after a stretch with no finite value. */
typedef void chart_visitor(void *context, double x, double y, bool joined);
void chart_trace(const chart *figure, const tally_thinning *thinned, chart_visitor *visit,
                 void *context);

/* The size is in characters, and in pixels. */
void chart_print(const chart *figure, int width, int height);
void chart_add_svg(tally_buffer *target, const chart *figure, int width, int height);

/* Adds up to `width` characters. A stretch with a NaN or an infinity is a "!". */
void add_sparkline(tally_buffer *target, const tally_thinning *thinned, size_t width);

#endif
