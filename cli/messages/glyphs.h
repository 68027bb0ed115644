/* Reading UTF-8 that came from outside, and showing it without obeying it. */
#ifndef CLI_MESSAGES_GLYPHS_H
#define CLI_MESSAGES_GLYPHS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { NOT_A_CHARACTER = -1 };

/* Steps over one character, or over one byte that is not UTF-8. */
int32_t next_character(const char **at);

/* One character as it is shown: itself, or an escape such as \x1b. */
typedef struct glyph {
    char bytes[12];
    int width; /* In a terminal's columns. */
} glyph;

glyph next_glyph(const char **at);
/* Gives the width. With no stream, it only measures. */
int put_glyphs(const char *string, FILE *stream);
static inline int shown_width(const char *string) { return put_glyphs(string, NULL); }

#endif
