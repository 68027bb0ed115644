#include "formats/events/html.h"

#include "base/number.h"

/* TensorBoard renders every step of a tag for each request, and takes seconds for this much. */
enum { SHOWN_BYTES = 1 << 20 };

/* A browser would drop or merge the white space that is replaced here. */
static const char *replacement(char character, char before) {
    switch (character) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '\r':
        return "<br>";
    case '\n':
        return before == '\r' ? "" : "<br>";
    case '\t':
        return "&emsp;";
    case ' ':
        return before == ' ' || before == '\n' ? "&nbsp;" : NULL;
    default:
        return (unsigned char)character < ' ' ? "\xEF\xBF\xBD" : NULL;
    }
}

/* Stops between characters once `out` has reached `limit`, and then says false. */
static bool put_escaped(tally_buffer *out, tally_string text, size_t limit) {
    char before = '\n';
    for (size_t i = 0; i < text.length; before = text.bytes[i++]) {
        if (out->length >= limit && (text.bytes[i] & 0xC0) != 0x80)
            return false;
        const char *other = replacement(text.bytes[i], before);
        if (other)
            tally_put_text(out, other);
        else
            tally_put_u8(out, (uint8_t)text.bytes[i]);
    }
    return true;
}

static bool put_cell(tally_buffer *out, const tally_media_cell *cell, size_t limit) {
    bool is_whole = true;
    tally_put_text(out, "<td>");
    if (cell->kind == TALLY_SETTING_BOOL)
        tally_put_text(out, cell->number.as_int ? "True" : "False");
    else if (cell->kind == TALLY_SETTING_NUMBER)
        tally_put_value_text(out, cell->number);
    else if (cell->kind != TALLY_SETTING_NULL)
        is_whole = put_escaped(out, cell->text, limit);
    tally_put_text(out, "</td>");
    return is_whole;
}

static bool put_table(tally_buffer *out, const tally_media_table *table, size_t limit) {
    bool is_whole = true;
    tally_put_text(out, "<table><thead><tr>");
    for (size_t i = 0; is_whole && i < table->column_count; i++) {
        tally_put_text(out, "<th>");
        is_whole =
            put_escaped(out, (tally_string){table->columns[i], strlen(table->columns[i])}, limit);
        tally_put_text(out, "</th>");
    }
    tally_put_text(out, "</tr></thead><tbody>");
    const tally_media_cell *cell = table->cells;
    for (size_t line = 0; is_whole && line < table->row_count; line++) {
        tally_put_text(out, "<tr>");
        is_whole = out->length < limit;
        for (size_t i = 0; is_whole && i < table->column_count; i++)
            is_whole = put_cell(out, cell++, limit);
        tally_put_text(out, "</tr>");
    }
    tally_put_text(out, "</tbody></table>");
    return is_whole;
}

static bool put_paragraph(tally_buffer *out, tally_string text, size_t limit) {
    tally_put_text(out, "<p>");
    bool is_whole = put_escaped(out, text, limit);
    tally_put_text(out, "</p>");
    return is_whole;
}

void tally_events_put_html(tally_buffer *out, const tally_attachment *item) {
    size_t limit = out->length + SHOWN_BYTES;
    if (item->kind == TALLY_ATTACHMENT_TABLE ? !put_table(out, item->table, limit)
                                             : !put_paragraph(out, *item->text, limit))
        tally_put_text(
            out,
            "\n\n<p><em>The rest is too long to show here. steptally reads all of it.</em></p>");
}
