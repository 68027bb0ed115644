/* Printing to standard output for people: colour, the terminal's size, and text cut to fit.
 *
 * Colour is only for a terminal, and never with NO_COLOR set or TERM=dumb. The output is always
 * UTF-8, and a control character from a run is spelled out. The width is the terminal's, or
 * COLUMNS; in a file or a pipe nothing is cut. */
#ifndef CLI_TERMINAL_TERMINAL_H
#define CLI_TERMINAL_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

#include "messages/failure.h"

typedef enum style {
    PLAIN,
    BOLD,
    FAINT,
    GOOD,
    DOUBTFUL,
    BAD,
    ACCENT,
    FIRST_LINE_STYLE /* The colours of a chart's lines follow. */
} style;

enum { LINE_COLORS = 8, UNLIMITED = 1 << 24 };

static inline style line_style(size_t line) {
    return (style)(FIRST_LINE_STYLE + line % LINE_COLORS);
}

bool terminal_has_color(void);
/* From COLUMNS and LINES, else from the terminal. UNLIMITED for a file or a pipe. */
int terminal_width(void);
int terminal_height(void);
int terminal_column(void); /* The width of what the line holds so far. */

/* All of these spell out controls, so that nothing printed can steer the terminal. Only a
 * newline at the end of `format` itself ends the line. */
void print(style look, const char *format, ...) TALLY_PRINTF(2);
/* Takes out the middle of a string that is wider than `width`. Gives the width printed. */
int print_within(style look, const char *string, int width);
/* Breaks at spaces, starts the later lines under the first, and ends the last. */
void print_wrapped(style look, const char *string);
void print_spaces(int count);
void end_line(void);

/* A stream that passes lines on to `target` with their controls spelled out. One at a time. */
FILE *open_inert_stream(FILE *target);

#endif
