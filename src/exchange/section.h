/* Combining what ranks give to one row. Nothing is rounded here, and what has been combined can be
 * encoded and combined again, so ranks may be taken in any grouping that keeps their order. */
#ifndef TALLY_EXCHANGE_SECTION_H
#define TALLY_EXCHANGE_SECTION_H

#include "exchange/catalog.h"
#include "exchange/frame.h"

/* A value that was not finite. */
typedef struct tally_sighting {
    uint32_t metric;
    int rank;
    tally_met met;
} tally_sighting;

/* All zeros is empty. The windows lie in the catalog, which serves one section at a time. */
typedef struct tally_section {
    tally_row_fields fields;
    uint32_t *metrics; /* Those whose combined windows are not empty. */
    size_t metric_count, metric_capacity;
    tally_sighting *sightings; /* In order of rank. */
    size_t sighting_count, sighting_capacity;
    tally_buffer media; /* As media.h says. */
} tally_section;

/* Where an encoded section comes from. */
typedef struct tally_origin {
    int first_rank;
    bool is_local; /* It holds the metrics that stay on their rank, and no others. */
    bool is_whole; /* It holds those and all others: this rank has combined it. */
    /* References from `agreed_count` on stand for the catalog's numbers in `declared`. */
    uint32_t agreed_count, declared_count;
    const uint32_t *declared;
} tally_origin;

void tally_section_free(tally_section *section);

/* Adds the next section in `in`, whose ranks are above those so far. Gives TALLY_FORMAT for any
 * nonsense, or TALLY_NO_MEMORY; the section and the catalog can then only be freed. */
tally_status tally_section_combine(tally_section *section, tally_catalog *catalog,
                                   const tally_origin *origin, tally_cursor *in);

/* Writes it as if from `first_rank`, with the catalog's numbers as references. */
void tally_section_encode(const tally_section *section, tally_catalog *catalog, int first_rank,
                          tally_buffer *out);

/* Empties it. At the end of an epoch, many windows give their memory back. */
void tally_section_clear(tally_section *section, tally_catalog *catalog, bool ends_epoch);

#endif
