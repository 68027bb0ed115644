/* Draws a chart in the terminal. A Braille character is a grid of 2 by 4 dots. */
#include <stdlib.h>
#include <string.h>

#include "chart/chart.h"
#include "messages/glyphs.h"
#include "terminal/terminal.h"

enum { DOTS_ACROSS = 2, DOTS_DOWN = 4, NARROWEST_CANVAS = 8 };

/* Without colour, these tell the lines apart. */
static const char *const MARKERS[LINE_COLORS] = {"•", "+", "o", "*", "#", "=", "%", "~"};
static const char *const SHADES[] = {"░", "▒", "▓", "█"};

typedef struct cell {
    unsigned char dots;
    unsigned char shade; /* From 0 to 4. It shows where there are no dots. */
    size_t line;
} cell;

typedef struct canvas {
    int width, height; /* In characters. */
    cell *cells;
    size_t line;      /* The one being drawn. */
    int pen_x, pen_y; /* In dots, from the top left. */
} canvas;

static int dot_across(const canvas *sheet, double x) {
    return (int)lround(x * (sheet->width * DOTS_ACROSS - 1));
}

static int dot_down(const canvas *sheet, double y) {
    return (int)lround((1 - y) * (sheet->height * DOTS_DOWN - 1));
}

static void set_dot(canvas *sheet, int x, int y) {
    static const unsigned char BITS[DOTS_DOWN][DOTS_ACROSS] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    cell *target = &sheet->cells[y / DOTS_DOWN * sheet->width + x / DOTS_ACROSS];
    if (target->dots && target->line != sheet->line) {
        /* A character has one colour. Lines that run together take turns, so that none is hidden,
         * but a line is drawn whole across a band of noise. */
        bool is_band = __builtin_popcount(target->dots) > DOTS_DOWN;
        if (!is_band && (size_t)(x / DOTS_ACROSS) % (sheet->line + 1) != 0)
            return;
        target->dots = 0;
    }
    target->line = sheet->line;
    target->dots |= BITS[y % DOTS_DOWN][x % DOTS_ACROSS];
}

static void draw_to(void *context, double x, double y, bool joined) {
    canvas *sheet = context;
    int to_x = dot_across(sheet, x), to_y = dot_down(sheet, y);
    int across = to_x - sheet->pen_x, down = to_y - sheet->pen_y;
    int length = !joined ? 0 : abs(across) > abs(down) ? abs(across) : abs(down);
    for (int along = 1; along < length; along++)
        set_dot(sheet, sheet->pen_x + (int)lround((double)across * along / length),
                sheet->pen_y + (int)lround((double)down * along / length));
    set_dot(sheet, sheet->pen_x = to_x, sheet->pen_y = to_y);
}

/* How far a point is from the smoothed line, as a part of the chart's height. */
static double reach(const chart *figure, const tally_line_point *point) {
    return isfinite(point->y) ? fabs(axis_place(&figure->values, point->y) -
                                     axis_place(&figure->values, point->smoothed))
                              : 0;
}

/* Dots are too coarse to show all raw values behind a smoothed line, so only spikes are drawn. */
static void draw_spikes(canvas *sheet, const chart *figure, const tally_line *raw) {
    enum { NEIGHBOURS = 24, TIMES_THE_USUAL = 4 };
    for (size_t index = 0; index < raw->count; index++) {
        const tally_line_point *tip = &raw->points[index];
        double own = reach(figure, tip), total = 0;
        if (own * sheet->height < 1)
            continue;
        size_t first = index > NEIGHBOURS ? index - NEIGHBOURS : 0, end = first;
        for (; end < raw->count && end <= index + NEIGHBOURS; end++)
            total += reach(figure, &raw->points[end]);
        if (own * (double)(end - first) < TIMES_THE_USUAL * total)
            continue;
        double x = axis_place(&figure->x, tip->x);
        draw_to(sheet, x, axis_place(&figure->values, tip->smoothed), false);
        draw_to(sheet, x, axis_place(&figure->values, tip->y), true);
    }
}

static void shade(canvas *sheet, int column, double low, double high) {
    for (int row = dot_down(sheet, high) / DOTS_DOWN;
         low < high && row <= dot_down(sheet, low) / DOTS_DOWN; row++)
        sheet->cells[row * sheet->width + column] = (cell){.shade = 1, .line = sheet->line};
}

static void draw_band(canvas *sheet, const chart *figure, const tally_band *band) {
    int before = sheet->width;
    double low_before = 0, high_before = 0, x, low, high;
    for (size_t index = 0; index < band->count; index++) {
        if (!chart_band_place(figure, &band->points[index], &x, &low, &high)) {
            before = sheet->width;
            continue;
        }
        int column = dot_across(sheet, x) / DOTS_ACROSS;
        for (int between = before + 1; between < column; between++) {
            double share = (double)(between - before) / (column - before);
            shade(sheet, between, low_before + share * (low - low_before),
                  high_before + share * (high - high_before));
        }
        shade(sheet, before = column, low_before = low, high_before = high);
    }
}

static void draw_shades(canvas *sheet, const chart *figure) {
    chart_shades shades = chart_shade(figure, sheet->width, sheet->height);
    const double *depth = shades.cells;
    for (int column = 0; column < sheet->width; column++)
        for (int row = sheet->height; row--;)
            sheet->cells[row * sheet->width + column].shade = (unsigned char)ceil(*depth++ * 3.99);
    free(shades.cells);
}

static void draw_lines(canvas *sheet, const chart *figure) {
    if (figure->shade)
        draw_shades(sheet, figure);
    for (sheet->line = 0; sheet->line < figure->line_count; sheet->line++)
        draw_band(sheet, figure, &figure->lines[sheet->line].band);
    for (sheet->line = 0; sheet->line < figure->line_count; sheet->line++) {
        const chart_line *line = &figure->lines[sheet->line];
        chart_trace(figure, chart_shown(line), draw_to, sheet);
        if (figure->curves.smoothing > 0)
            draw_spikes(sheet, figure, &line->raw);
    }
}

static bool uses_markers(const chart *figure) {
    return figure->line_count > 1 && !terminal_has_color();
}

static void print_cells(const chart *figure, const cell *cells, int count) {
    while (count && !cells[count - 1].dots && !cells[count - 1].shade)
        count--;
    for (const cell *at = cells; at < cells + count; at++) {
        if (!at->dots && at->shade)
            print(line_style(at->line), "%s", SHADES[at->shade - 1]);
        else if (!at->dots)
            print_spaces(1);
        else if (uses_markers(figure))
            print(PLAIN, "%s", MARKERS[at->line % LINE_COLORS]);
        else /* U+2800 plus the dots, in UTF-8. */
            print(line_style(at->line), "\xE2%c%c", 0xA0 | at->dots >> 6, 0x80 | (at->dots & 0x3F));
    }
}

static void print_canvas(const canvas *sheet, const chart *figure, const ticks *values,
                         int margin) {
    for (int row = 0; row < sheet->height; row++) {
        const char *label = "";
        for (int index = 0; index < values->count; index++)
            if (dot_down(sheet, axis_place(&figure->values, values->values[index])) / DOTS_DOWN ==
                row)
                label = values->labels[index].text;
        print(FAINT, "%*s %s", margin, label, *label ? "┤" : "│");
        print_cells(figure, &sheet->cells[row * sheet->width], sheet->width);
        end_line();
    }
}

static int column_of(const canvas *sheet, const chart *figure, double x) {
    return dot_across(sheet, axis_place(&figure->x, x)) / DOTS_ACROSS;
}

static void print_x_axis(const canvas *sheet, const chart *figure, int margin) {
    enum { RULE, TICK, NONFINITE };
    char *kinds = allocate((size_t)sheet->width, 1);
    tally_buffer labels = {0};
    ticks steps = axis_ticks(&figure->x, sheet->width / 14);
    for (int index = 0; index < steps.count; index++) {
        int column = column_of(sheet, figure, steps.values[index]);
        int length = (int)strlen(steps.labels[index].text), end = margin + 2 + sheet->width;
        int start = margin + 2 + column - length / 2;
        int gap = (start + length > end ? end - length : start) - (int)labels.length;
        if (gap > 0) {
            kinds[column] = TICK;
            tally_put_format(&labels, "%*s%s", gap, "", steps.labels[index].text);
        }
    }
    for (size_t index = 0; index < figure->line_count; index++) {
        const tally_line *shown = chart_shown(&figure->lines[index]);
        for (size_t at = 0; at < shown->count; at++)
            if (!isfinite(shown->points[at].y))
                kinds[column_of(sheet, figure, shown->points[at].x)] = NONFINITE;
    }
    print(FAINT, "%*s └", margin, "");
    for (int column = 0; column < sheet->width; column++) {
        if (kinds[column] == NONFINITE)
            print(BAD, "×");
        else
            print(FAINT, kinds[column] == TICK ? "┬" : "─");
    }
    end_line();
    print(FAINT, "%s\n", text_of(&labels));
    tally_buffer_free(&labels);
    free(kinds);
}

static void print_legend(const chart *figure, int indent, int width) {
    enum { KEY_WIDTH = 3, GAP = 4 };
    for (size_t index = 0; index < figure->line_count; index++) {
        const chart_line *line = &figure->lines[index];
        tally_phrase last = chart_last(line);
        tally_phrase note = chart_nonfinite_note(line);
        int fixed = KEY_WIDTH + chart_remarks_width(line);
        if (index && terminal_column() + GAP + fixed + shown_width(line->label) > width)
            end_line();
        print_spaces(terminal_column() ? GAP : indent);
        int room = width - terminal_column() - fixed;
        const char *key = uses_markers(figure) ? MARKERS[index % LINE_COLORS] : "━";
        print(line_style(index), "%s%s ", key, key);
        print_within(PLAIN, line->label, room > 8 ? room : 8);
        print(BOLD, " %s", last.text);
        if (*note.text)
            print(BAD, " %s", note.text);
    }
    end_line();
}

void chart_print(const chart *figure, int width, int height) {
    ticks values = axis_ticks(&figure->values, height * 2 / 5);
    int margin = values.width;
    canvas sheet = {.width = width - margin - 2, .height = height};
    if (sheet.width < NARROWEST_CANVAS)
        sheet.width = NARROWEST_CANVAS;
    sheet.cells = allocate((size_t)sheet.width * (size_t)height, sizeof *sheet.cells);
    draw_lines(&sheet, figure);

    char *subtitle = chart_subtitle(figure);
    print_spaces(margin + 2);
    if (print_within(BOLD, figure->title, sheet.width) + 2 + shown_width(subtitle) <= sheet.width)
        print(FAINT, "  %s", subtitle);
    end_line();
    print_canvas(&sheet, figure, &values, margin);
    print_x_axis(&sheet, figure, margin);
    print_legend(figure, margin + 2, width);
    free(subtitle);
    free(sheet.cells);
}
