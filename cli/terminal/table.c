#include "terminal/table.h"

#include <math.h>
#include <stdlib.h>

#include "messages/glyphs.h"
#include "text/text.h"
#include "view/text/phrases.h"

/* How far text is cut to keep an optional column, to keep a wanted one, and to fit at all. */
enum { ROOMY_WIDTH = 28, READABLE_WIDTH = 14, NARROWEST_WIDTH = 7 };

void table_add(table *grid, style look, const char *format, ...) {
    RESERVE(grid->cells, grid->cell_capacity, grid->cell_count + 1);
    va_list arguments;
    va_start(arguments, format);
    grid->cells[grid->cell_count++] = (table_cell){formatted_list(format, arguments), look, false};
    va_end(arguments);
}

void table_add_value(table *grid, style look, const tally_value *value) {
    if (value)
        table_add(grid, isfinite(tally_to_double(*value)) ? look : BAD, "%s",
                  tally_brief(*value).text);
    else
        table_add(grid, FAINT, "-");
    grid->cells[grid->cell_count - 1].is_number = true;
}

void table_add_setting(table *grid, style look, const char *text) {
    table_add(grid, text ? look : FAINT, "%s", text ? text : "-");
    grid->cells[grid->cell_count - 1].is_number = !isnan(number_in(text));
}

void table_add_column(table *grid, const char *title, unsigned flags) {
    RESERVE(grid->columns, grid->column_capacity, grid->column_count + 1);
    grid->columns[grid->column_count++] = (table_column){.flags = flags};
    table_add(grid, BOLD, "%s", title);
}

void table_set(table *grid, size_t line, size_t column, style look, const char *string) {
    table_cell *cell = &grid->cells[(line + 1) * grid->column_count + column];
    free(cell->string);
    *cell = (table_cell){duplicate(string), look, false};
}

static int gap_before(const table *grid, size_t column) {
    return column == 0 ? 0 : grid->columns[column].flags & COLUMN_JOINED ? 1 : 2;
}

/* Cuts the columns that shrink to `limit`, and gives the table's width. */
static int cut_to(table *grid, int limit) {
    int total = 0;
    for (size_t index = 0; index < grid->column_count; index++) {
        table_column *column = &grid->columns[index];
        int most = limit > column->number_width ? limit : column->number_width;
        bool cut = column->flags & COLUMN_SHRINKS && column->natural_width > most;
        column->width = cut ? most : column->natural_width;
        if (column->width)
            total += gap_before(grid, index) + column->width;
    }
    return total;
}

int table_width(table *grid) {
    for (size_t index = 0; index < grid->cell_count; index++) {
        table_column *column = &grid->columns[index % grid->column_count];
        int width = shown_width(grid->cells[index].string);
        if (index < grid->column_count || width > column->natural_width)
            column->natural_width = width;
        if (grid->cells[index].is_number && width > column->number_width)
            column->number_width = width;
    }
    return cut_to(grid, UNLIMITED);
}

static void leave_out(table *grid, unsigned flag, int limit, int room) {
    int total = cut_to(grid, limit);
    for (size_t index = grid->column_count; index-- && total > room;) {
        table_column *column = &grid->columns[index];
        if (column->flags & flag && column->width) {
            total -= gap_before(grid, index) + column->width;
            column->natural_width = 0;
        }
    }
}

/* Beside the first column. */
static bool each_fits(const table *grid, int room) {
    for (size_t index = 1; index < grid->column_count; index++)
        if (grid->columns[0].width + gap_before(grid, index) + grid->columns[index].width > room)
            return false;
    return true;
}

static void fit(table *grid, int room) {
    if (table_width(grid) <= room)
        return;
    leave_out(grid, COLUMN_OPTIONAL, ROOMY_WIDTH, room);
    leave_out(grid, COLUMN_WANTED, READABLE_WIDTH, room);
    if (grid->wraps && cut_to(grid, READABLE_WIDTH) > room) {
        for (int limit = ROOMY_WIDTH; limit >= NARROWEST_WIDTH; limit--) {
            cut_to(grid, limit);
            if (each_fits(grid, room))
                break;
        }
        return;
    }
    int limit = room > NARROWEST_WIDTH ? room : NARROWEST_WIDTH;
    while (cut_to(grid, limit) > room && limit > NARROWEST_WIDTH)
        limit--;
}

/* The first column, and those from `first` up to `end`. */
static void print_line(const table *grid, const table_cell *cells, size_t first, size_t end) {
    int owed = 0; /* Spaces wait for text after them, so that no line ends in any. */
    for (size_t index = 0; index < end; index = index ? index + 1 : first) {
        const table_column *column = &grid->columns[index];
        if (!column->width)
            continue;
        int spare = column->width - shown_width(cells[index].string);
        int before = column->flags & COLUMN_RIGHT && spare > 0 ? spare : 0;
        owed += gap_before(grid, index);
        if (*cells[index].string) {
            print_spaces(owed + before);
            owed = -before - print_within(cells[index].look, cells[index].string, column->width);
        }
        owed += column->width;
    }
    end_line();
}

static size_t end_of_part(const table *grid, size_t first, int room) {
    int total = grid->columns[0].width;
    for (size_t index = first; grid->wraps && index < grid->column_count; index++) {
        int width = grid->columns[index].width;
        total += width ? gap_before(grid, index) + width : 0;
        if (width && total > room && index > first)
            return index;
    }
    return grid->column_count;
}

void table_print(table *grid) {
    int room = terminal_width();
    fit(grid, room);
    size_t first = 1;
    do {
        size_t end = end_of_part(grid, first, room);
        if (first > 1)
            end_line();
        for (size_t index = 0; index < grid->cell_count; index += grid->column_count)
            print_line(grid, &grid->cells[index], first, end);
        first = end;
    } while (first < grid->column_count);
    table_free(grid);
}

void table_free(table *grid) {
    for (size_t index = 0; index < grid->cell_count; index++)
        free(grid->cells[index].string);
    free(grid->cells);
    free(grid->columns);
    *grid = (table){0};
}
