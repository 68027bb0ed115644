/* A table that fits the terminal. Add the columns, then the cells line by line.
 *
 * Lesser columns go and long names lose their middle, but a number is never cut. */
#ifndef CLI_TERMINAL_TABLE_H
#define CLI_TERMINAL_TABLE_H

#include "steptally/types.h"
#include "terminal/terminal.h"

/* Bits. */
enum {
    COLUMN_RIGHT = 1,    /* Aligned to the right. */
    COLUMN_SHRINKS = 2,  /* Its text may be cut, but never a number. */
    COLUMN_OPTIONAL = 4, /* Left out where cutting is not enough, from the right. */
    COLUMN_WANTED = 8,   /* Likewise, but only after the optional ones. */
    COLUMN_JOINED = 16   /* One space parts it from the column before, not two. */
};

typedef struct table_column {
    unsigned flags;
    int natural_width;
    int number_width; /* Of its widest number. */
    int width;        /* 0 if it is left out. */
} table_column;

typedef struct table_cell {
    char *string;
    style look;
    bool is_number;
} table_cell;

/* All zeros is an empty table. The titles are its first cells. */
typedef struct table {
    table_column *columns;
    size_t column_count, column_capacity;
    table_cell *cells;
    size_t cell_count, cell_capacity;
    bool wraps; /* If it is too wide, it is printed in parts, each with the first column. */
} table;

void table_add_column(table *grid, const char *title, unsigned flags);
void table_add(table *grid, style look, const char *format, ...) TALLY_PRINTF(3);
/* A dash for NULL, and a value that is not finite stands out. */
void table_add_value(table *grid, style look, const tally_value *value);
/* A setting's text, or a dash for NULL. */
void table_add_setting(table *grid, style look, const char *text);
/* Replaces a cell; line 0 is the first under the titles. */
void table_set(table *grid, size_t line, size_t column, style look, const char *string);
/* The width that it takes with nothing cut. */
int table_width(table *grid);
/* Prints the table, and frees it. */
void table_print(table *grid);
void table_free(table *grid);

#endif
