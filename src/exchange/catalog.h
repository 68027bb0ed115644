/* The metrics that the ranks have agreed on. Every rank enters the same ones in the same order, so
 * a frame needs only a metric's number. */
#ifndef TALLY_EXCHANGE_CATALOG_H
#define TALLY_EXCHANGE_CATALOG_H

#include "exchange/across.h"
#include "exchange/series.h"
#include "reduce/options.h"

/* One reducer of one metric, with one of its endings. */
typedef struct tally_output {
    tally_measure measure;
    uint32_t series[TALLY_PERIOD_COUNT]; /* All the same, unless the metric is a pair. */
    uint32_t ending;
    tally_ranks_results *ranks; /* With `across`. The reducer's first output owns them. */
} tally_output;

typedef struct tally_shared_metric {
    tally_window combined; /* Empty between rows, and with `across`. */
    tally_metric_options options;
    tally_output *outputs; /* By reducer, then by ending. */
    uint32_t output_count, ending_count;
    uint8_t gap_count; /* For a step rate: its latest results in a row that each followed a gap, */
    uint32_t next_window; /* and the number of the window after its latest. */
    int declared_by;
    const char *name;
    char *label;                /* That of the rank that declared it first, or NULL. */
    struct tally_metric *local; /* NULL until this rank has declared it too. */
} tally_shared_metric;

/* All zeros is an empty catalog, which needs its `world_size` only for series that name ranks. */
typedef struct tally_catalog {
    tally_names names;
    tally_shared_metric *metrics;
    size_t capacity;
    tally_series_set series;
    uint32_t rate_window; /* The number of the one that the step rates have open. */
    int world_size;
    bool has_local_total;
} tally_catalog;

void tally_catalog_free(tally_catalog *catalog);

/* Finds or enters what `rank` has declared. TALLY_SYNC if it goes against another declaration. */
tally_status tally_catalog_enter(tally_catalog *catalog, const tally_declaration *declaration,
                                 int rank, uint32_t *number, tally_error *error);

/* Ties this rank's own metric to its entry, and takes its `prog_bar`. */
void tally_catalog_link(tally_catalog *catalog, uint32_t number, struct tally_metric *local);

#endif
