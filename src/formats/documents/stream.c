#include "formats/documents/stream.h"

static inline uint32_t unit_at(const tally_lines *lines, const uint8_t *bytes) {
    return lines->encoding.width == 1 ? *bytes : tally_unit_at(lines, bytes);
}

static inline bool is_space(uint32_t unit) {
    return unit == ' ' || unit == '\n' || unit == '\t' || unit == '\r';
}

tally_status tally_stream_start(tally_lines *lines, tally_sightings *passed, tally_error *error) {
    tally_input *input = &lines->input;
    tally_lines_seek(lines, (tally_line_place){0});
    TALLY_TRY(tally_input_need(input, 4, error));
    size_t mark = lines->encoding.width == 1 ? 3 : lines->encoding.width;
    if (tally_input_ready(input) >= mark &&
        (mark == 3 ? memcmp(tally_input_bytes(input), "\xEF\xBB\xBF", mark) == 0
                   : unit_at(lines, tally_input_bytes(input)) == 0xFEFF))
        input->at += mark;
    return tally_stream_pass_remarks(lines, passed, error);
}

tally_status tally_stream_peek(tally_lines *lines, char *next, tally_error *error) {
    tally_input *input = &lines->input;
    size_t width = lines->encoding.width;
    for (*next = 0;; input->at += width) {
        TALLY_TRY(tally_input_need(input, width, error));
        if (tally_input_ready(input) < width)
            return TALLY_OK;
        uint32_t unit = unit_at(lines, tally_input_bytes(input));
        if (!is_space(unit)) {
            *next = (char)(unit && unit < 0x80 ? unit : '?');
            return TALLY_OK;
        }
        lines->number += unit == '\n';
    }
}

tally_status tally_stream_take(tally_lines *lines, char character, bool *taken,
                               tally_error *error) {
    char next = 0;
    TALLY_TRY(tally_stream_peek(lines, &next, error));
    if (next == character)
        tally_stream_pass(lines);
    if (taken)
        *taken = next == character;
    return TALLY_OK;
}

/* ---- Remarks ---- */

static bool may_be_table_row(tally_text line) {
    bool has_digit = false;
    for (size_t i = 0; i < line.length && !has_digit; i++)
        has_digit = tally_is_digit(line.at[i]);
    return has_digit && *line.at != '#' && !(line.length > 1 && memcmp(line.at, "//", 2) == 0);
}

tally_status tally_stream_pass_remarks(tally_lines *lines, tally_sightings *passed,
                                       tally_error *error) {
    for (int count = 0;; count++) {
        char next = 0;
        TALLY_TRY(tally_stream_peek(lines, &next, error));
        if (!next || next == '{' || next == '[' || count == TALLY_MAX_REMARK_LINES)
            return TALLY_OK;
        tally_line_place start = tally_lines_place(lines);
        TALLY_TRY(tally_lines_next(lines, error));
        if (may_be_table_row(lines->text)) {
            tally_lines_seek(lines, start);
            return TALLY_OK;
        }
        if (passed)
            tally_sight(passed, lines->number);
    }
}

tally_status tally_stream_is_alone(tally_lines *lines, bool may_be_row, bool *is_alone,
                                   tally_error *error) {
    uint64_t last_line = lines->number;
    char next = 0;
    TALLY_TRY(tally_stream_peek(lines, &next, error));
    bool is_row = may_be_row && lines->number > last_line && next != '`';
    TALLY_TRY(tally_stream_pass_remarks(lines, NULL, error));
    TALLY_TRY(tally_stream_peek(lines, &next, error));
    *is_alone = !next && !is_row;
    return TALLY_OK;
}

/* ---- Values ---- */

typedef struct nesting {
    uint64_t depth;
    uint32_t quote; /* That of the string that is open, or 0. */
    bool is_escaped;
    bool is_word; /* The value is a number or the like, which ends only with what follows it. */
    bool has_ended;
} nesting;

/* False if the unit is no longer the value's. A line's end closes a string that has lost its quote,
 * so that the damage costs one value. */
static inline bool take_unit(nesting *value, uint32_t unit) {
    if (value->is_word) {
        value->has_ended = unit == ',' || unit == ']' || unit == '}' || is_space(unit);
        return !value->has_ended;
    }
    if (value->quote) {
        if ((unit == value->quote && !value->is_escaped) || unit == '\n')
            value->quote = 0;
        value->is_escaped = unit == '\\' && !value->is_escaped;
    } else if (unit == '"' || unit == '\'') {
        value->quote = unit;
    } else if (unit == '{' || unit == '[') {
        value->depth++;
    } else if (!value->depth) {
        value->is_word = true;
    } else if (unit == '}' || unit == ']') {
        value->depth--;
    }
    value->has_ended = !value->depth && !value->quote && !value->is_word;
    return true;
}

/* With `keeps`, the value stays in the window, and ends where the input then stands. */
static tally_status pass_value(tally_lines *lines, uint64_t limit, bool keeps, tally_value_end *end,
                               tally_error *error) {
    tally_input *input = &lines->input;
    size_t width = lines->encoding.width, at = 0;
    uint64_t start = tally_input_offset(input);
    for (nesting value = {0};;) {
        TALLY_TRY(tally_input_need(input, at + (at > width ? at : width), error));
        size_t ready = tally_input_ready(input);
        *end = TALLY_VALUE_CUT;
        if (ready < at + width)
            return TALLY_OK;
        const uint8_t *bytes = tally_input_bytes(input);
        uint64_t line_ends = 0;
        for (; !value.has_ended && at + width <= ready; at += width) {
            uint32_t unit = unit_at(lines, bytes + at);
            if (!take_unit(&value, unit))
                break;
            line_ends += unit == '\n';
        }
        lines->number += line_ends;
        bool is_too_long = tally_input_offset(input) + at - start > limit;
        *end = is_too_long ? TALLY_VALUE_TOO_LONG : TALLY_VALUE_WHOLE;
        if (value.has_ended || !keeps) {
            input->at += at;
            at = 0;
        }
        if (value.has_ended || is_too_long)
            return TALLY_OK;
    }
}

tally_status tally_stream_skip(tally_lines *lines, uint64_t limit, tally_value_end *end,
                               tally_error *error) {
    return pass_value(lines, limit, false, end, error);
}

tally_status tally_stream_read(tally_lines *lines, uint64_t limit, tally_value_end *end,
                               tally_error *error) {
    uint64_t start = tally_input_offset(&lines->input);
    lines->text = (tally_text){"", 0};
    TALLY_TRY(pass_value(lines, limit, true, end, error));
    if (*end != TALLY_VALUE_WHOLE)
        return TALLY_OK;
    size_t length = (size_t)(tally_input_offset(&lines->input) - start);
    return tally_lines_set_text(lines, tally_input_bytes(&lines->input) - length, length, error);
}
