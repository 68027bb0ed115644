#include "formats/table/lines.h"

#define UTF8_BOM "\xEF\xBB\xBF"

enum { SNIFFED_BYTES = 256 };

/* ---- Encodings ---- */

/* Without a byte-order mark, UTF-16 shows in the zeros of its ASCII characters. */
static void find_encoding(tally_lines *lines, const uint8_t *bytes, size_t count) {
    size_t zeros[2] = {0};
    for (size_t i = 0; i + 1 < count; i += 2) {
        zeros[0] += !bytes[i] && bytes[i + 1];
        zeros[1] += bytes[i] && !bytes[i + 1];
    }
    bool wide_big = count >= 4 && memcmp(bytes, "\0\0\xFE\xFF", 4) == 0;
    bool wide_little = count >= 4 && memcmp(bytes, "\xFF\xFE\0\0", 4) == 0;
    bool big = count >= 2 && (memcmp(bytes, "\xFE\xFF", 2) == 0 || zeros[0] > count / 4);
    bool little = count >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || zeros[1] > count / 4);
    size_t width = wide_big || wide_little ? 4 : big || little ? 2 : 1;
    lines->big_endian = wide_big || (big && !wide_little);
    static const char *const names[2][2] = {{"UTF-16LE", "UTF-16BE"}, {"UTF-32LE", "UTF-32BE"}};
    tally_encoding_free(&lines->encoding);
    lines->encoding =
        (tally_encoding){width == 1 ? "UTF-8" : names[width == 4][lines->big_endian], width, NULL};
}

uint32_t tally_unit_at(const tally_lines *lines, const uint8_t *bytes) {
    uint32_t unit = 0;
    for (size_t i = 0; i < lines->encoding.width; i++)
        unit = unit << 8 | bytes[lines->big_endian ? i : lines->encoding.width - 1 - i];
    return unit;
}

/* ---- Lines ---- */

tally_status tally_lines_open(tally_lines *lines, const char *path, tally_findings *findings,
                              tally_error *error) {
    TALLY_TRY(tally_input_open(&lines->input, path, findings, error));
    TALLY_TRY(tally_input_need(&lines->input, SNIFFED_BYTES, error));
    size_t ready = tally_input_ready(&lines->input);
    lines->number = 0;
    find_encoding(lines, lines->input.window.data, ready < SNIFFED_BYTES ? ready : SNIFFED_BYTES);
    return TALLY_OK;
}

void tally_lines_free(tally_lines *lines) {
    tally_input_free(&lines->input);
    tally_encoding_free(&lines->encoding);
    tally_buffer_free(&lines->converted);
}

/* How many of sixteen bytes come before the first that is at most a CR. */
static size_t count_printable(const uint8_t *bytes) {
    uint8_t block __attribute__((vector_size(16)));
    uint64_t controls[2];
    memcpy(&block, bytes, sizeof block);
    block = (__typeof__(block))(block <= '\r');
    memcpy(controls, &block, sizeof controls);
    if (!(controls[0] | controls[1]))
        return sizeof block;
    return (size_t)(controls[0] ? __builtin_ctzll(controls[0])
                                : 64 + __builtin_ctzll(controls[1])) /
           8;
}

/* From `at` to the first line end among the bytes that are ready, or past their last whole unit. */
static size_t scan(tally_lines *lines, size_t at) {
    const uint8_t *bytes = tally_input_bytes(&lines->input);
    size_t ready = tally_input_ready(&lines->input), width = lines->encoding.width;
    for (; at + width <= ready; at += width) {
        for (size_t count = 16; width == 1 && count == 16 && at + 16 < ready; at += count)
            count = count_printable(bytes + at);
        uint32_t unit = width == 1 ? bytes[at] : tally_unit_at(lines, bytes + at);
        if (unit == '\n' || unit == '\r')
            break;
        lines->has_nul = lines->has_nul || !unit;
    }
    return at;
}

/* Afterwards the line is ready, with two more units if the file has them. */
static tally_status measure_line(tally_lines *lines, size_t *length, tally_error *error) {
    tally_input *input = &lines->input;
    for (size_t wanted = lines->encoding.width;; wanted = *length + 2 * lines->encoding.width) {
        TALLY_TRY(tally_input_need(input, wanted, error));
        size_t ready = tally_input_ready(input);
        if (ready)
            *length = scan(lines, *length);
        if (*length > TALLY_MAX_LINE_BYTES)
            return tally_fail(error, TALLY_FORMAT, "%s, line %" PRIu64 ": longer than %d MiB",
                              input->path, lines->number + 1, TALLY_MAX_LINE_BYTES >> 20);
        if (ready < wanted || *length + 2 * lines->encoding.width <= ready)
            return TALLY_OK;
    }
}

tally_status tally_lines_set_text(tally_lines *lines, const uint8_t *bytes, size_t length,
                                  tally_error *error) {
    lines->text = (tally_text){(const char *)bytes, length};
    if (lines->encoding.width > 1) {
        tally_buffer *out = &lines->converted;
        tally_buffer_clear(out);
        TALLY_TRY(tally_put_decoded(out, &lines->encoding, lines->text.at, length, error));
        lines->text = tally_text_of(out);
    }
    return TALLY_OK;
}

tally_status tally_lines_next(tally_lines *lines, tally_error *error) {
    size_t length = 0, width = lines->encoding.width;
    lines->has_nul = false;
    lines->text = (tally_text){NULL, 0};
    TALLY_TRY(measure_line(lines, &length, error));
    size_t after = tally_input_ready(&lines->input) - length;
    if (!length && after < width)
        return TALLY_OK;
    const uint8_t *bytes = tally_input_bytes(&lines->input);
    uint32_t first = after >= width ? tally_unit_at(lines, bytes + length) : 0;
    uint32_t second = after >= 2 * width ? tally_unit_at(lines, bytes + length + width) : 0;
    lines->ending = !first ? "" : first == '\n' ? "\n" : second == '\n' ? "\r\n" : "\r";
    lines->input.at += length + strlen(lines->ending) * width;
    lines->number++;
    TALLY_TRY(tally_lines_set_text(lines, bytes, length, error));
    while (lines->text.length && *lines->text.at == *UTF8_BOM &&
           tally_text_take(&lines->text, UTF8_BOM))
        continue;
    if (!first && tally_text_is(lines->text, "\x1A")) /* How DOS ends a file. */
        lines->text.length = 0;
    return TALLY_OK;
}
