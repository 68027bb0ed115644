/* A table's lines as cells that belong to named columns: what CSV and JSON have in common. */
#ifndef TALLY_FORMATS_TABLE_RECORDS_H
#define TALLY_FORMATS_TABLE_RECORDS_H

#include "formats/table/lines.h"
#include "formats/table/numeral.h"

typedef enum tally_cell_form {
    TALLY_CELL_TEXT,    /* It may be a number, in any spelling. */
    TALLY_CELL_LITERAL, /* A JSON number or word, whose point is always a decimal mark. */
    TALLY_CELL_NULL,
    TALLY_CELL_LIST
} tally_cell_form;

typedef struct tally_cell {
    tally_text text; /* Never empty. */
    uint32_t column;
    tally_cell_form form;
    bool is_scanned; /* Else the numeral is yet to be set. */
    tally_numeral numeral;
} tally_cell;

/* Lines that gave no record, or a doubtful one, in one pass. */
typedef struct tally_line_faults {
    tally_sightings unreadable;
    tally_sightings overfull; /* More cells than the header has. */
    tally_sightings underfull;
    tally_sightings comments;
    tally_sightings headers;
    tally_sightings cut; /* A last line that is incomplete. */
    uint64_t unended; /* The number of a last line that was taken, though it may be incomplete. */
} tally_line_faults;

typedef struct tally_records tally_records;

struct tally_records {
    /* Reads the next record. At the end `line` is 0, and the place is where to follow from. */
    tally_status (*next)(tally_records *self, tally_error *error);
    /* Goes to the first record. */
    tally_status (*rewind)(tally_records *self, tally_error *error);
    void (*report)(tally_records *self);
    void (*free)(tally_records *self);

    tally_lines *lines;
    tally_names columns;   /* They keep their numbers. */
    uint32_t index_column; /* The unnamed one that pandas writes first, or TALLY_NO_NAME. */
    bool index_is_time;
    const char *metric; /* In a table of one metric, that one of the columns' texts; else NULL. */
    bool favours_comma; /* It is separated by semicolons, as where commas are decimal marks. */
    bool is_document;   /* Its writer writes it anew, and never appends. */
    bool following;
    tally_line_faults faults;

    /* The record last read. It lives until the next call. */
    uint64_t line;
    tally_cell *cells;
    size_t count;
    size_t capacity;
};

static inline bool tally_is_beside_metric(const tally_records *records, uint32_t column) {
    return records->metric && records->columns.texts[column] != records->metric;
}

/* Of the record last read, or NULL. */
static inline const tally_cell *tally_cell_in(const tally_records *records, uint32_t column) {
    for (size_t i = 0; column != TALLY_NO_NAME && i < records->count; i++)
        if (records->cells[i].column == column)
            return &records->cells[i];
    return NULL;
}

/* Of a JSON document that has a member for each column, since it is held whole. */
enum { TALLY_MAX_COLUMNS_BYTES = 64 << 20 };

/* The first two leave `*records` NULL if the lines are not one JSON document, or not JSONL; the
 * last fails if they are not CSV. The caller frees one that is set, even after a failure. */
tally_status tally_document_open(tally_lines *lines, tally_records **records, tally_error *error);
tally_status tally_jsonl_open(tally_lines *lines, tally_records **records, tally_error *error);
tally_status tally_csv_open(tally_lines *lines, tally_records **records, tally_error *error);

#endif
