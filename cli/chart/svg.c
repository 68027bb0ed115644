/* Draws a chart as an SVG picture. */

#include "chart/chart.h"
#include "messages/glyphs.h"

/* In pixels. A character's width is a generous guess, since the viewer chooses the font. */
enum { PADDING = 24, TITLE_HEIGHT = 60, AXIS_HEIGHT = 32, LEGEND_LINE = 22, CHARACTER = 8 };
enum { KEY_WIDTH = 24, GAP = 12 }; /* Of an entry of the legend. */
/* A line with this few points has a dot on each. */
enum { FEW_POINTS = 40 };

static const char *const COLORS[] = {"#2f6fde", "#ee7f1b", "#1f9e63", "#c650c0",
                                     "#c9a100", "#12a5b0", "#7a5ce0", "#9c7248"};
static const char INK[] = "#1f2430", MUTED[] = "#6b7385", GRID[] = "#e8ebf0", ALARM[] = "#d9363e";

typedef struct picture {
    tally_buffer *markup;
    const chart *figure;
    double left, top, width, height; /* Of the area within the axes. */
} picture;

static const char *color_of(size_t line) { return COLORS[line % COUNT_OF(COLORS)]; }

static double pixel_x(const picture *image, double place) {
    return image->left + place * image->width;
}

static double pixel_y(const picture *image, double place) {
    return image->top + (1 - place) * image->height;
}

static void add_span(tally_buffer *markup, const char *color, const char *attributes,
                     const char *string) {
    tally_put_format(markup, "<tspan fill=\"%s\"%s>", color, attributes);
    put_markup(markup, string);
    tally_put_text(markup, "</tspan>");
}

static void add_axes(const picture *image, const ticks *values) {
    const chart *figure = image->figure;
    ticks steps = axis_ticks(&figure->x, (int)image->width / 110);
    tally_put_format(image->markup, "<g fill=\"%s\" font-size=\"12\">\n", MUTED);
    for (int index = 0; index < values->count; index++) {
        double y = pixel_y(image, axis_place(&figure->values, values->values[index]));
        tally_put_format(image->markup,
                         "<path d=\"M%.1f %.1fh%.1f\" stroke=\"%s\"/>"
                         "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
                         image->left, y, image->width, GRID, image->left - 10, y + 4,
                         values->labels[index].text);
    }
    double base = pixel_y(image, 0) + 8;
    for (int index = 0; index < steps.count; index++) {
        double x = pixel_x(image, axis_place(&figure->x, steps.values[index]));
        tally_put_format(image->markup,
                         "<path d=\"M%.1f %.1fv5\" stroke=\"%s\"/>"
                         "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
                         x, base, MUTED, x, base + 19, steps.labels[index].text);
    }
    tally_put_format(image->markup, "<path d=\"M%.1f %.1fh%.1f\" stroke=\"%s\"/></g>\n",
                     image->left, base, image->width, MUTED);
}

/* A move is followed by a line of no length, so that a point on its own shows as a dot. */
static void add_vertex(void *context, double x, double y, bool joined) {
    const picture *image = context;
    tally_put_format(image->markup, joined ? "L%.1f %.1f" : "M%.1f %.1fh0", pixel_x(image, x),
                     pixel_y(image, y));
}

static void add_dot(void *context, double x, double y, bool joined) {
    (void)joined;
    add_vertex(context, x, y, false);
}

static void add_path(picture *image, const tally_line *line, chart_visitor *visit,
                     const char *color, const char *attributes) {
    tally_put_format(image->markup, "<path stroke=\"%s\" %s d=\"", color, attributes);
    chart_trace(image->figure, line, visit, image);
    tally_put_text(image->markup, "\"/>\n");
}

/* A shape for each stretch of points that have a place: along the top, and back below. */
static void add_band(const picture *image, const tally_band *band, const char *color) {
    tally_put_format(image->markup, "<path class=\"band\" fill=\"%s\" opacity=\"0.18\" d=\"",
                     color);
    double x, low, high;
    for (size_t first = 0, end = 0; first < band->count; first = ++end) {
        for (; end < band->count &&
               chart_band_place(image->figure, &band->points[end], &x, &low, &high);
             end++)
            add_vertex((void *)image, x, high, end > first);
        for (size_t at = end; at-- > first;)
            if (chart_band_place(image->figure, &band->points[at], &x, &low, &high))
                add_vertex((void *)image, x, low, true);
    }
    tally_put_text(image->markup, "\"/>\n");
}

static void add_crosses(const picture *image, const tally_line *line) {
    double previous = -INFINITY;
    for (size_t index = 0; index < line->count; index++) {
        double x = pixel_x(image, axis_place(&image->figure->x, line->points[index].x));
        if (isfinite(line->points[index].y) || x - previous < 10)
            continue;
        tally_put_format(
            image->markup,
            "<path class=\"nonfinite\" d=\"M%.1f %.1fl8 8m0-8l-8 8\" stroke=\"%s\"/>\n", x - 4,
            pixel_y(image, 0) + 4, ALARM);
        previous = x;
    }
}

static void add_shades(const picture *image) {
    enum { CELL = 5, MOST_CELLS = 240 };
    const double faintest = 0.08;
    chart_shades shades =
        chart_shade(image->figure, (int)fmax(fmin(image->width / CELL, MOST_CELLS), 1),
                    (int)fmax(fmin(image->height / CELL, MOST_CELLS), 1));
    size_t bytes = (size_t)shades.rows * sizeof *shades.cells;
    double across = image->width / shades.columns, down = image->height / shades.rows;
    tally_put_format(
        image->markup,
        "<g class=\"shades\" fill=\"%s\" fill-opacity=\"0.6\" shape-rendering=\"crispEdges\">\n",
        color_of(0));
    for (size_t first = 0, end = 0; first < (size_t)shades.columns; first = end) {
        const double *cells = &shades.cells[first * (size_t)shades.rows];
        while (end < (size_t)shades.columns &&
               !memcmp(cells, &shades.cells[end * (size_t)shades.rows], bytes))
            end++;
        for (int row = 0; row < shades.rows; row++)
            if (cells[row] > 0)
                tally_put_format(image->markup,
                                 "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" "
                                 "opacity=\"%.2f\"/>\n",
                                 image->left + (double)first * across,
                                 pixel_y(image, 0) - (row + 1) * down,
                                 (double)(end - first) * across, down, fmax(cells[row], faintest));
    }
    tally_put_text(image->markup, "</g>\n");
    free(shades.cells);
}

static void add_lines(picture *image) {
    const chart *figure = image->figure;
    bool smooth = figure->curves.smoothing > 0;
    tally_put_text(image->markup,
                   "<g fill=\"none\" stroke-width=\"1.75\" stroke-linejoin=\"round\" "
                   "stroke-linecap=\"round\">\n");
    for (size_t index = 0; index < figure->line_count; index++) {
        if (figure->lines[index].run_count)
            add_band(image, &figure->lines[index].band, color_of(index));
        else if (smooth)
            add_path(image, &figure->lines[index].raw, add_vertex, color_of(index),
                     "stroke-width=\"1\" opacity=\"0.25\"");
    }
    for (size_t index = 0; index < figure->line_count; index++) {
        const tally_line *shown = chart_shown(&figure->lines[index]);
        bool is_dense = !smooth && (double)shown->count_in_range > image->width / 2;
        add_path(image, shown, add_vertex, color_of(index),
                 is_dense ? "class=\"line\" stroke-width=\"1\" opacity=\"0.85\""
                          : "class=\"line\"");
        if (shown->count <= FEW_POINTS)
            add_path(image, shown, add_dot, color_of(index), "stroke-width=\"5.5\"");
        add_crosses(image, shown);
    }
    tally_put_text(image->markup, "</g>\n");
}

static int entry_width(const chart_line *line) {
    return KEY_WIDTH + CHARACTER * (shown_width(line->label) + chart_remarks_width(line));
}

/* The width of each entry, so that they line up; 0 if all fit on one line. */
static int column_width(const chart *figure, int room) {
    int widest = 0, total = -GAP;
    for (size_t index = 0; index < figure->line_count; index++) {
        int width = entry_width(&figure->lines[index]);
        widest = width > widest ? width : widest;
        total += width + GAP;
    }
    return total > room ? widest : 0;
}

/* Lays it out from y = 0, and gives its height. */
static int add_legend(tally_buffer *markup, const chart *figure, int left, int right) {
    int x = left, y = LEGEND_LINE, column = column_width(figure, right - left);
    for (size_t index = 0; index < figure->line_count; index++) {
        const chart_line *line = &figure->lines[index];
        tally_phrase last = chart_last(line), note = chart_nonfinite_note(line);
        int width = column ? column : entry_width(line);
        if (x > left && x + width > right) {
            x = left;
            y += LEGEND_LINE;
        }
        tally_put_format(markup,
                         "<rect x=\"%d\" y=\"%d\" width=\"16\" height=\"4\" rx=\"2\" fill=\"%s\"/>"
                         "<text x=\"%d\" y=\"%d\">",
                         x, y - 6, color_of(index), x + KEY_WIDTH, y);
        add_span(markup, INK, "", line->label);
        add_span(markup, MUTED, " dx=\"8\"", last.text);
        if (*note.text)
            add_span(markup, ALARM, " dx=\"8\"", note.text);
        tally_put_text(markup, "</text>\n");
        x += width + GAP;
    }
    return y;
}

static void add_title(tally_buffer *markup, const chart *figure, int left) {
    tally_put_text(markup, "<title>");
    put_markup(markup, figure->title);
    tally_put_format(markup,
                     "</title>\n<rect width=\"100%%\" height=\"100%%\" rx=\"8\" fill=\"#fff\"/>\n"
                     "<text x=\"%d\" y=\"36\">",
                     left);
    add_span(markup, INK, " font-size=\"17\" font-weight=\"600\"", figure->title);
    char *subtitle = chart_subtitle(figure);
    add_span(markup, MUTED, " dx=\"10\"", subtitle);
    free(subtitle);
    tally_put_text(markup, "</text>\n");
}

void chart_add_svg(tally_buffer *target, const chart *figure, int width, int height) {
    ticks values = axis_ticks(&figure->values, height / 70);
    int left = PADDING + CHARACTER * values.width + 4;

    /* The picture grows by the legend's lines after the first. */
    tally_buffer legend = {0};
    int legend_top = height - PADDING - LEGEND_LINE;
    height = legend_top + add_legend(&legend, figure, left, width - PADDING) + PADDING;
    picture image = {target,
                     figure,
                     left,
                     TITLE_HEIGHT,
                     width - left - PADDING - 8,
                     legend_top - AXIS_HEIGHT - TITLE_HEIGHT};
    tally_put_format(
        target,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
        "viewBox=\"0 0 %d %d\" font-family=\"system-ui, sans-serif\" font-size=\"13\">\n",
        width, height, width, height);
    add_title(target, figure, left);
    add_axes(&image, &values);
    if (figure->shade)
        add_shades(&image);
    add_lines(&image);
    tally_put_format(target, "<g transform=\"translate(0 %d)\">\n%s</g>\n</svg>\n", legend_top + 4,
                     text_of(&legend));
    tally_buffer_free(&legend);
}
