#include "exchange/tables.h"

#include "base/limits.h"
#include "base/names.h"

/* The tables of one name: a chain through a row's attachments, which ends with TALLY_NO_NAME. */
typedef struct chain {
    tally_attachments *row;
    const size_t *next;
    size_t first;
} chain;

static bool gather_columns(chain tables, tally_names *columns, size_t *row_count) {
    for (size_t index = tables.first; index != TALLY_NO_NAME; index = tables.next[index]) {
        const tally_media_table *table = tables.row->items[index].table;
        *row_count += table->row_count;
        for (size_t i = 0; i < table->column_count; i++)
            if (tally_names_add(columns, table->columns[i], strlen(table->columns[i])) ==
                TALLY_NO_NAME)
                return false;
    }
    return true;
}

static void fill_cells(chain tables, const tally_names *columns, tally_media_cell *cells) {
    for (size_t index = tables.first; index != TALLY_NO_NAME; index = tables.next[index]) {
        const tally_media_table *table = tables.row->items[index].table;
        for (size_t i = 0; i < table->column_count; i++) {
            size_t column = tally_names_find(columns, table->columns[i], strlen(table->columns[i]));
            for (size_t k = 0; k < table->row_count; k++)
                cells[k * columns->count + column] = table->cells[k * table->column_count + i];
        }
        cells += table->row_count * columns->count;
    }
}

/* Leaves the other tables of the chain without content. */
static bool join(chain tables) {
    tally_attachments *row = tables.row;
    TALLY_SCOPED(tally_names_free) tally_names columns = {0};
    size_t row_count = 0;
    if (!gather_columns(tables, &columns, &row_count))
        return false;
    if (row_count * columns.count > TALLY_MAX_TABLE_CELLS)
        return true;
    tally_media_cell *cells = calloc(row_count * columns.count + 1, sizeof *cells);
    if (!cells)
        return false;
    fill_cells(tables, &columns, cells);
    tally_attachment joined = row->items[tables.first];
    joined.table =
        &(tally_media_table){columns.count, (const char *const *)columns.texts, row_count, cells};
    tally_status status = tally_attachments_add(row, &joined);
    free(cells);
    if (status != TALLY_OK)
        return status != TALLY_NO_MEMORY;
    for (size_t index = tables.first; index != TALLY_NO_NAME; index = tables.next[index]) {
        free((void *)row->items[index].content);
        row->items[index].content = NULL;
    }
    row->items[tables.first] = row->items[--row->count];
    return true;
}

/* Sets `next`, and `firsts` for each of `names`. */
static bool link_tables(const tally_attachments *row, tally_names *names, tally_numbers *firsts,
                        size_t *next) {
    for (size_t i = row->count; i--;) {
        const char *name = row->items[i].name;
        if (row->items[i].kind != TALLY_ATTACHMENT_TABLE)
            continue;
        uint32_t number = tally_names_add(names, name, strlen(name));
        uint32_t later = tally_number_at(firsts, number);
        if (!tally_set_number(firsts, number, (uint32_t)i))
            return false;
        next[i] = later;
    }
    return true;
}

bool tally_join_tables(tally_attachments *row) {
    TALLY_SCOPED(tally_names_free) tally_names names = {0};
    tally_numbers firsts = {0};
    size_t *next = calloc(row->count + 1, sizeof *next), kept = 0;
    bool joined = next && link_tables(row, &names, &firsts, next);
    for (size_t i = 0; joined && i < firsts.count; i++)
        joined =
            next[firsts.items[i]] == TALLY_NO_NAME || join((chain){row, next, firsts.items[i]});
    for (size_t i = 0; i < row->count; i++)
        if (row->items[i].content)
            row->items[kept++] = row->items[i];
    row->count = kept;
    free(next);
    free(firsts.items);
    return joined;
}
