#include "terminal/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "messages/glyphs.h"
#include "messages/progress.h"
#include "text/text.h"

enum { LARGEST_SIZE = 10000 };

/* Middle tones, which read on a dark background and on a light one. */
static const char *const STYLE_CODES[FIRST_LINE_STYLE + LINE_COLORS] = {
    "",         "1",       "2",        "32",       "33",      "31",      "36",      "38;5;33",
    "38;5;208", "38;5;35", "38;5;170", "38;5;178", "38;5;37", "38;5;99", "38;5;137"};

static style current_style = PLAIN;
static int cursor;

bool terminal_has_color(void) {
    static int answer = -1;
    if (answer < 0) {
        const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM");
        answer =
            isatty(STDOUT_FILENO) && !(refusal && *refusal) && !(kind && strcmp(kind, "dumb") == 0);
    }
    return answer;
}

static int size_from(const char *variable, int measured) {
    const char *setting = getenv(variable);
    long size = setting ? strtol(setting, NULL, 10) : 0;
    if (size > 0 && size <= LARGEST_SIZE)
        return (int)size;
    return measured > 0 ? measured : UNLIMITED;
}

static struct winsize measure(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size : (struct winsize){0};
}

int terminal_width(void) { return size_from("COLUMNS", measure().ws_col); }
int terminal_height(void) { return size_from("LINES", measure().ws_row); }
int terminal_column(void) { return cursor; }

static void switch_to(style look) {
    progress_clear();
    if (look != current_style && terminal_has_color())
        printf("\033[0%s%sm", look == PLAIN ? "" : ";", STYLE_CODES[look]);
    current_style = look;
}

void print(style look, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = formatted_list(format, arguments);
    va_end(arguments);
    switch_to(look);
    bool ends_line = format[strlen(format) - 1] == '\n';
    line[strlen(line) - ends_line] = '\0';
    cursor += put_glyphs(line, stdout);
    if (ends_line)
        end_line();
    free(line);
}

int print_within(style look, const char *string, int width) {
    int whole = shown_width(string), start = cursor;
    int head = whole <= width ? whole : (width - 1) / 2;
    int tail_start = whole <= width ? whole : whole - (width - 1 - head);
    bool cut = false;
    switch_to(look);
    for (int column = 0; *string;) {
        glyph shown = next_glyph(&string);
        if (column + shown.width <= head || column >= tail_start) {
            fputs(shown.bytes, stdout);
            cursor += shown.width;
        } else if (!cut) {
            fputs("…", stdout);
            cursor++;
            cut = true;
        }
        column += shown.width;
    }
    return cursor - start;
}

void print_wrapped(style look, const char *string) {
    int width = terminal_width(), indent = cursor;
    char *words = duplicate(string);
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        if (cursor > indent && cursor + 1 + shown_width(word) > width) {
            end_line();
            print_spaces(indent);
        } else if (word != words) {
            print_spaces(1);
        }
        print(look, "%s", word);
    }
    end_line();
    free(words);
}

void print_spaces(int count) {
    progress_clear();
    cursor += printf("%*s", count > 0 ? count : 0, "");
}

void end_line(void) {
    switch_to(PLAIN);
    putchar('\n');
    cursor = 0;
}

static ssize_t write_inert(void *target, const char *bytes, size_t count) {
    static tally_buffer line; /* Held until it is whole: a write may end within a character. */
    for (const char *byte = bytes; byte < bytes + count; byte++) {
        if (*byte != '\n') {
            tally_put_bytes(&line, byte, 1);
            continue;
        }
        put_glyphs(text_of(&line), target);
        fputc('\n', target);
        tally_buffer_clear(&line);
    }
    return ferror(target) ? 0 : (ssize_t)count;
}

FILE *open_inert_stream(FILE *target) {
    return allocated(fopencookie(target, "w", (cookie_io_functions_t){.write = write_inert}));
}
