#include "text/attachments.h"

#include <math.h>

#include "messages/glyphs.h"
#include "text/text.h"
#include "view/text/phrases.h"

enum { LARGEST_READ = 256 << 10, LONGEST_EXCERPT = 160, COLUMNS_NAMED = 8, LONGEST_COLUMN = 32 };

/* False if it is large, or cannot be read. */
static bool fetch_small(tally_reader *reader, tally_attachment *listed) {
    if (listed->stored_bytes > LARGEST_READ)
        return false;
    tally_error error;
    if (tally_reader_fetch(reader, listed, &error) == TALLY_OK)
        return true;
    notify("%s", error.message);
    return false;
}

static tally_phrase size_of(uint64_t bytes) {
    if (bytes < 1 << 10)
        return tally_counted((int64_t)bytes, "byte");
    return bytes < 1 << 20 ? tally_phrased("%.0f KiB", (double)bytes / (1 << 10))
                           : tally_phrased("%.1f MiB", (double)bytes / (1 << 20));
}

/* Its first characters, in quotes. Printing spells out the other controls, but stops at a NUL. */
static void put_excerpt(tally_buffer *line, tally_string text, size_t characters) {
    size_t at = 0;
    tally_put_u8(line, '"');
    for (; at < text.length; at++) {
        bool starts_character = (text.bytes[at] & 0xC0) != 0x80;
        if (starts_character && !characters--)
            break;
        if (text.bytes[at])
            tally_put_bytes(line, &text.bytes[at], 1);
        else
            tally_put_text(line, "\\x00");
    }
    tally_put_text(line, at < text.length ? "\"…" : "\"");
}

static void put_histogram(tally_buffer *line, const tally_histogram *histogram) {
    tally_put_text(line, tally_counted(histogram->count, "value").text);
    if (histogram->count)
        tally_put_format(line, " from %s to %s", tally_rounded(histogram->min, 4).text,
                         tally_rounded(histogram->max, 4).text);
    if (histogram->count && !isnan(histogram->sum)) /* Some formats keep none. */
        tally_put_format(line, ", mean %s",
                         tally_rounded(histogram->sum / (double)histogram->count, 4).text);
    if (histogram->nonfinite)
        tally_put_format(line, ", and %s not finite", tally_grouped(histogram->nonfinite).text);
}

static void put_table(tally_buffer *line, const tally_media_table *table) {
    tally_put_text(line, tally_counted((int64_t)table->row_count, "row").text);
    for (size_t index = 0; index < table->column_count && index < COLUMNS_NAMED; index++) {
        const char *column = table->columns[index];
        tally_put_text(line, index ? ", " : " of ");
        put_excerpt(line, (tally_string){column, strlen(column)}, LONGEST_COLUMN);
    }
    if (table->column_count > COLUMNS_NAMED)
        tally_put_format(line, " and %zu more", table->column_count - COLUMNS_NAMED);
}

static void put_image(tally_buffer *line, const tally_image *image) {
    if (image->width)
        tally_put_format(line, "%u×%u ", image->width, image->height);
    tally_put_format(line, "%s, %s", strcmp(image->type, "image/png") == 0 ? "PNG" : "JPEG",
                     size_of(image->length).text);
    if (image->caption.bytes) {
        tally_put_text(line, ", ");
        put_excerpt(line, image->caption, LONGEST_EXCERPT);
    }
}

static void cut_to(tally_buffer *line, int width) {
    const char *start = text_of(line), *end = start;
    if (shown_width(start) <= width)
        return;
    for (const char *next = start; (width -= next_glyph(&next).width) > 0;)
        end = next;
    line->length = (size_t)(end - start);
    tally_put_text(line, "…");
}

char *describe_attachment(tally_reader *reader, tally_attachment listed, int width) {
    tally_buffer line = {0};
    if (listed.rank > 0)
        tally_put_format(&line, "rank %d: ", listed.rank);
    if (!fetch_small(reader, &listed))
        tally_put_text(&line, size_of(listed.stored_bytes).text);
    else if (listed.kind == TALLY_ATTACHMENT_HISTOGRAM)
        put_histogram(&line, listed.histogram);
    else if (listed.kind == TALLY_ATTACHMENT_TEXT)
        put_excerpt(&line, *listed.text, LONGEST_EXCERPT);
    else if (listed.kind == TALLY_ATTACHMENT_TABLE)
        put_table(&line, listed.table);
    else
        put_image(&line, listed.image);
    cut_to(&line, width);
    return text_of(&line);
}

void json_add_attachment(tally_json *document, tally_reader *reader, tally_attachment listed) {
    tally_json_optional(document, "rank", listed.rank != TALLY_NO_RANK, tally_int(listed.rank));
    tally_json_int(document, "bytes", (int64_t)listed.stored_bytes);
    if (!fetch_small(reader, &listed))
        return;
    if (listed.kind == TALLY_ATTACHMENT_HISTOGRAM) {
        tally_json_add_histogram(document, listed.histogram, false);
    } else if (listed.kind == TALLY_ATTACHMENT_TEXT) {
        tally_json_text(document, "text", *listed.text);
    } else if (listed.kind == TALLY_ATTACHMENT_TABLE) {
        tally_json_add_table(document, listed.table, false);
        tally_json_int(document, "row_count", (int64_t)listed.table->row_count);
    } else {
        const tally_image *image = listed.image;
        tally_json_string(document, "type", image->type);
        tally_json_optional(document, "width", image->width, tally_int(image->width));
        tally_json_optional(document, "height", image->height, tally_int(image->height));
        tally_json_text(document, "caption", image->caption);
    }
}
