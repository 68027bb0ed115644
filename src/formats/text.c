#include "formats/text.h"

#define NO_BREAK_SPACE "\xC2\xA0"

bool tally_text_take(tally_text *text, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++)
        if (length == text->length || tally_lower(text->at[length]) != prefix[length])
            return false;
    tally_text_drop(text, length);
    return true;
}

bool tally_text_is(tally_text text, const char *word) {
    return tally_text_take(&text, word) && !text.length;
}

static size_t space_at(const char *at, size_t length) {
    if (length && (*at == ' ' || *at == '\t'))
        return 1;
    return length >= 2 && memcmp(at, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

tally_text tally_text_trim_spaces(tally_text text) {
    for (size_t width; (width = space_at(text.at, text.length));)
        tally_text_drop(&text, width);
    for (;;) {
        if (text.length && space_at(text.at + text.length - 1, 1))
            text.length--;
        else if (text.length >= 2 && space_at(text.at + text.length - 2, 2) == 2)
            text.length -= 2;
        else
            return text;
    }
}
