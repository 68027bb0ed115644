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
    put_glyphs(line, stdout);
    free(line);
}

int print_within(style look, const char *string, int width) {
    int whole = shown_width(string), printed = 0;
    int head = whole <= width ? whole : (width - 1) / 2;
    int tail_start = whole <= width ? whole : whole - (width - 1 - head);
    bool cut = false;
    switch_to(look);
    for (int column = 0; *string;) {
        glyph shown = next_glyph(&string);
        if (column + shown.width <= head || column >= tail_start) {
            fputs(shown.bytes, stdout);
            printed += shown.width;
        } else if (!cut) {
            fputs("…", stdout);
            printed++;
            cut = true;
        }
        column += shown.width;
    }
    return printed;
}

void print_wrapped(style look, const char *string, int indent) {
    int width = terminal_width(), column = indent;
    char *words = duplicate(string);
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        if (column > indent && column + 1 + shown_width(word) > width) {
            end_line();
            print_spaces(column = indent);
        } else if (word != words) {
            print_spaces(1);
            column++;
        }
        print(look, "%s", word);
        column += shown_width(word);
    }
    free(words);
}

void print_spaces(int count) {
    progress_clear();
    printf("%*s", count > 0 ? count : 0, "");
}

void end_line(void) {
    switch_to(PLAIN);
    putchar('\n');
}

typedef struct inert_stream {
    FILE *target;
    tally_buffer line; /* Held until it is whole, since a write may end within a character. */
} inert_stream;

static ssize_t write_inert(void *cookie, const char *bytes, size_t count) {
    inert_stream *stream = cookie;
    for (const char *byte = bytes; byte < bytes + count; byte++) {
        if (*byte != '\n') {
            tally_put_bytes(&stream->line, byte, 1);
            continue;
        }
        put_glyphs(text_of(&stream->line), stream->target);
        fputc('\n', stream->target);
        tally_buffer_clear(&stream->line);
    }
    return ferror(stream->target) ? 0 : (ssize_t)count;
}

static int close_inert(void *cookie) {
    inert_stream *stream = cookie;
    int status = fflush(stream->target);
    tally_buffer_free(&stream->line);
    free(stream);
    return status;
}

FILE *open_inert_stream(FILE *target) {
    inert_stream *cookie = allocate(1, sizeof *cookie);
    cookie->target = target;
    return allocated(fopencookie(
        cookie, "w", (cookie_io_functions_t){.write = write_inert, .close = close_inert}));
}
