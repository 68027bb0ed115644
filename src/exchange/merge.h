/* Merges the frames of one exchange into the points of rows. Every rank does the same work on the
 * same bytes, and so gets the same results. */
#ifndef TALLY_EXCHANGE_MERGE_H
#define TALLY_EXCHANGE_MERGE_H

#include "exchange/catalog.h"
#include "exchange/outbox.h"

/* A non-finite value that some rank met. */
typedef struct tally_finding {
    uint32_t metric;
    int rank;
    tally_oddity oddity;
} tally_finding;

/* The fields that the ranks gave a row, each from the lowest rank that gave it. */
typedef struct tally_heading {
    tally_fields fields;
    int step_rank;
    int dissenting_rank; /* One that gave another step, or -1. */
    int64_t dissenting_step;
} tally_heading;

/* All zeros is ready for tally_merge_begin. */
typedef struct tally_merge {
    tally_catalog catalog;

    /* Of this exchange. */
    bool has_open_step; /* It ends an epoch, and some rank has a value in an open step window. */
    tally_spans spans;
    struct tally_source *sources; /* One a rank, then this rank's local frame. */
    size_t source_count;
    size_t source_capacity;
    uint32_t agreed_count;
    uint32_t *declared; /* The catalog's number for each declaration of each rank. */
    size_t declared_capacity;
    bool is_writer;

    uint32_t *in_section; /* The metrics whose windows are not empty. */
    size_t in_section_count;
    size_t in_section_capacity;
    tally_finding *findings; /* In order of rank. The caller empties it. */
    size_t finding_count;
    size_t finding_capacity;
} tally_merge;

void tally_merge_free(tally_merge *merge);

/* Agrees on the new metrics of the gathered frames, among them this rank's `declared`. The frames
 * must live until the exchange ends. After any failure, the merge can only be freed. */
tally_status tally_merge_begin(tally_merge *merge, const tally_gather *gather,
                               const tally_frame *local, const tally_metric_list *declared,
                               int writer_rank, tally_error *error);

/* Whether any rank has another section in that part. */
bool tally_merge_has(const tally_merge *merge, tally_part part);

/* Merges each rank's next section of a part, and gives the results to the catalog's series, in the
 * row that is being formed. */
tally_status tally_merge_section(tally_merge *merge, tally_part part, tally_heading *heading,
                                 tally_error *error);

#endif
