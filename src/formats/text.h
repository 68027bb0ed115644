/* A borrowed piece of text, which need not end with a NUL. */
#ifndef TALLY_FORMATS_TEXT_H
#define TALLY_FORMATS_TEXT_H

#include "base/buffer.h"
#include "base/error.h"

typedef struct tally_text {
    const char *at;
    size_t length;
} tally_text;

static inline tally_text tally_text_of(const tally_buffer *buffer) {
    return (tally_text){(const char *)buffer->data, buffer->length};
}

static inline tally_text tally_text_from(const char *string) {
    return (tally_text){string, strlen(string)};
}

static inline bool tally_is_digit(char character) { return character >= '0' && character <= '9'; }

/* In any locale. */
static inline char tally_lower(char character) {
    return (char)(character >= 'A' && character <= 'Z' ? character + ('a' - 'A') : character);
}

static inline void tally_text_drop(tally_text *text, size_t count) {
    text->at += count;
    text->length -= count;
}

/* Removes `prefix`, which is in lower case, if the text starts with it in either case. */
bool tally_text_take(tally_text *text, const char *prefix);
/* Whether it is `word`, which is in lower case, in either case. */
bool tally_text_is(tally_text text, const char *word);
/* Without spaces, tabs and no-break spaces at its ends. */
tally_text tally_text_trim_spaces(tally_text text);

/* The same, and quick for a text with printable ASCII at both ends. */
static inline tally_text tally_text_trim(tally_text text) {
    bool is_tight = text.length && (int8_t)*text.at > ' ' && (int8_t)text.at[text.length - 1] > ' ';
    return is_tight ? text : tally_text_trim_spaces(text);
}

/* For "%.*s" in a message. */
static inline int tally_shown_length(tally_text text) {
    return text.length < 60 ? (int)text.length : 60;
}

#endif
