#include "terminal/rows.h"

#include <math.h>

#include "base/attachments.h"
#include "base/rows.h"
#include "messages/glyphs.h"
#include "terminal/terminal.h"
#include "text/attachments.h"
#include "text/json.h"

/* A number's width leaves room for most later ones. */
enum { GAP = 2, STEP_WIDTH = 6, EPOCH_WIDTH = 5, TIME_WIDTH = 8, NUMBER_WIDTH = 9 };
/* In a file or a pipe, where a table of very many sparse columns would be mostly spaces. */
enum { WIDEST_TABLE = 400 };

static void widen(row_printer *printer, int *width, const char *content, int least) {
    int needed = shown_width(content) > least ? shown_width(content) : least;
    if (needed > *width) {
        *width = needed;
        printer->titles_are_stale = true;
    }
}

void rows_prepare(row_printer *printer, const tally_row *row) {
    widen(printer, &printer->step_width, tally_grouped(row->step).text, STEP_WIDTH);
    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        RESERVE(printer->places, printer->place_capacity, (size_t)point->series + 1);
        size_t *place = &printer->places[point->series];
        if (!*place) {
            RESERVE(printer->columns, printer->column_capacity, printer->column_count + 1);
            printer->columns[printer->column_count].name = point->name;
            *place = ++printer->column_count;
        }
        int *width = &printer->columns[*place - 1].width;
        widen(printer, width, point->name, NUMBER_WIDTH);
        widen(printer, width, tally_brief(point->value).text, NUMBER_WIDTH);
    }
}

static int fields_width(const row_printer *printer) {
    return printer->step_width + printer->has_epochs * (GAP + EPOCH_WIDTH) +
           printer->has_times * (GAP + TIME_WIDTH);
}

static bool fits_as_table(const row_printer *printer) {
    int room = terminal_width() == UNLIMITED ? WIDEST_TABLE : terminal_width();
    room -= fields_width(printer);
    for (size_t index = 0; room >= 0 && index < printer->column_count; index++)
        room -= GAP + printer->columns[index].width;
    return room >= 0;
}

static void print_titles(const row_printer *printer, bool as_table) {
    print(BOLD, "%*s%s%s", printer->step_width, "step", printer->has_epochs ? "  epoch" : "",
          printer->has_times ? "      time" : "");
    for (size_t index = 0; as_table && index < printer->column_count; index++) {
        const row_column *column = &printer->columns[index];
        print(BOLD, "%*s%s", GAP + column->width - shown_width(column->name), "", column->name);
    }
    end_line();
}

static style style_of(tally_value value) { return isfinite(tally_to_double(value)) ? PLAIN : BAD; }

static void print_cells(row_printer *printer, const tally_row *row) {
    for (const tally_point *point = row->points; point != tally_points_end(row); point++)
        printer->columns[printer->places[point->series] - 1].value = &point->value;
    int owed = 0;
    for (size_t index = 0; index < printer->column_count; index++) {
        row_column *column = &printer->columns[index];
        owed += GAP + column->width;
        if (column->value) {
            print(style_of(*column->value), "%*s", owed, tally_brief(*column->value).text);
            column->value = NULL;
            owed = 0;
        }
    }
}

static void print_pairs(const row_printer *printer, const tally_row *row) {
    int indent = fields_width(printer), column = indent, width = terminal_width();
    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        tally_phrase value = tally_brief(point->value);
        int fixed = GAP + 1 + shown_width(value.text);
        if (column > indent && column + fixed + shown_width(point->name) > width) {
            end_line();
            print_spaces(column = indent);
        }
        print_spaces(GAP);
        column += fixed;
        column += print_within(FAINT, point->name, width - column > 8 ? width - column : 8);
        print(FAINT, "=");
        print(style_of(point->value), "%s", value.text);
    }
}

static void print_fields(const row_printer *printer, const tally_row *row) {
    print(PLAIN, "%*s", printer->step_width, tally_grouped(row->step).text);
    if (printer->has_epochs)
        print(FAINT, "  %*s", EPOCH_WIDTH, tally_grouped(row->epoch).text);
    if (printer->has_times)
        print(FAINT, "  %*s", TIME_WIDTH, tally_time_of_day(row->wall_time).text);
}

static int at_least_some(int room) { return room > 8 ? room : 8; }

static void print_attachment(const row_printer *printer, const tally_row *row,
                             const tally_attachment *listed) {
    print_fields(printer, row);
    print(FAINT, "  %s ", tally_attachment_word(listed->kind));
    print_within(BOLD, listed->name, at_least_some((terminal_width() - terminal_column()) / 2));
    print_spaces(GAP);
    char *description = describe_attachment(printer->reader, *listed,
                                            at_least_some(terminal_width() - terminal_column()));
    print(PLAIN, "%s\n", description);
    free(description);
}

static void json_add_attachments(tally_json *document, const row_printer *printer,
                                 const tally_row *row) {
    tally_json_open(document, "attachments", '[');
    for (size_t index = 0; index < row->attachment_count; index++) {
        const tally_attachment *listed = &row->attachments[index];
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "name", listed->name);
        tally_json_string(document, "kind", tally_attachment_word(listed->kind));
        json_add_attachment(document, printer->reader, *listed);
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
}

static void print_json(const row_printer *printer, const tally_row *row) {
    tally_json document = {0};
    tally_json_open(&document, NULL, '{');
    tally_json_int(&document, "step", row->step);
    tally_json_optional(&document, "epoch", printer->has_epochs, tally_int(row->epoch));
    tally_json_time(&document, "wall_time", row->wall_time);
    tally_json_open(&document, "values", '{');
    for (const tally_point *point = row->points; point != tally_points_end(row); point++)
        tally_json_value(&document, point->name, point->value);
    tally_json_close(&document, '}');
    if (row->attachment_count)
        json_add_attachments(&document, printer, row);
    tally_json_close(&document, '}');
    json_print(&document);
}

void rows_print(row_printer *printer, const tally_row *row) {
    rows_prepare(printer, row);
    if (printer->as_json) {
        print_json(printer, row);
        return;
    }
    bool as_table = fits_as_table(printer);
    if (printer->titles_are_stale && (as_table || !printer->has_printed))
        print_titles(printer, as_table);
    printer->titles_are_stale = false;
    printer->has_printed = true;
    if (row->count) {
        print_fields(printer, row);
        if (as_table)
            print_cells(printer, row);
        else
            print_pairs(printer, row);
        end_line();
    }
    for (size_t index = 0; index < row->attachment_count; index++)
        print_attachment(printer, row, &row->attachments[index]);
}
