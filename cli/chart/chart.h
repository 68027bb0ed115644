/* A line chart: filled from the view's curves, then drawn in the terminal or as SVG. */
#ifndef CLI_CHART_CHART_H
#define CLI_CHART_CHART_H

#include "chart/axis.h"
#include "text/text.h"
#include "view/chart/groups.h"

enum { MAX_LINES = 256 };

typedef struct chart_line {
    char *label;
    tally_line raw;      /* None for a mean. */
    tally_line smoothed; /* Or the mean. None for a run without smoothing. */
    tally_band band;
    size_t run_count;    /* Of a mean; else 0. */
    size_t ending_count; /* Of those, the runs that reach its last x. */
    bool has_points;
    tally_value last;
    int64_t nonfinite_count, first_nonfinite_step;
} chart_line;

/* How deep each cell of the chart's area is shaded, from 0 to 1: column by column, upwards. */
typedef struct chart_shades {
    int columns, rows;
    double *cells;
} chart_shades;

typedef struct chart {
    const char *title;
    /* Of all lines. Set the axis, the width and the smoothing, and the range once it is known. */
    tally_curve_options curves;
    const char *mean_over; /* A setting's key, or NULL. */
    axis x, values;        /* The values start empty, from INFINITY to -INFINITY. */
    chart_line *lines;
    size_t line_count, line_capacity;
    int64_t not_positive_count; /* Points that a logarithmic axis has no place for. */
    /* May be NULL. It fills in what lies behind the lines, at the size that is drawn. */
    void (*shade)(void *context, chart_shades *shades);
    void *shade_context;
} chart;

/* The caller frees the cells. */
chart_shades chart_shade(const chart *figure, int columns, int rows);
/* Once it is filled: tells what a log scale leaves out, and ends the program if that is all. */
void chart_check_values(chart *figure);

/* Sets the x axis. */
void chart_set_range(chart *figure, tally_range range);
/* Each takes over `label`. `options` are the chart's, with a name and the steps. */
void chart_add_run(chart *figure, char *label, const tally_loaded_run *run,
                   tally_curve_options options);
void chart_add_mean(chart *figure, char *label, const tally_loaded_run *const *runs, size_t count,
                    tally_curve_options options);

static inline const tally_line *chart_shown(const chart_line *line) {
    return line->smoothed.points ? &line->smoothed : &line->raw;
}

/* What stands after the title, as a new string; and after a line's label and last value. */
char *chart_subtitle(const chart *figure);
tally_phrase chart_last(const chart_line *line);
tally_phrase chart_nonfinite_note(const chart_line *line); /* May be empty. */
/* Of those two, in characters, with a space before each. */
int chart_remarks_width(const chart_line *line);

/* Calls `visit` with each point's place, from 0 to 1 on both axes. `joined` is false where the
 * line starts, and after a stretch with no finite value. */
typedef void chart_visitor(void *context, double x, double y, bool joined);
void chart_trace(const chart *figure, const tally_line *line, chart_visitor *visit, void *context);

/* The places of a band's point. False if it has none. */
bool chart_band_place(const chart *figure, const tally_band_point *point, double *x, double *low,
                      double *high);

/* The size is in characters, and in pixels. */
void chart_print(const chart *figure, int width, int height);
void chart_add_svg(tally_buffer *target, const chart *figure, int width, int height);

#endif
