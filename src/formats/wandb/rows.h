/* From a row of W&B's to points at their steps. Its metrics may each have another axis. */
#ifndef TALLY_FORMATS_WANDB_ROWS_H
#define TALLY_FORMATS_WANDB_ROWS_H

#include "formats/grouping.h"
#include "formats/wandb/axes.h"
#include "formats/wandb/chunks.h"
#include "formats/wandb/items.h"

/* All zeros is empty, but the axes need their reset. */
typedef struct tally_wandb_rows {
    tally_wandb_items items;
    tally_wandb_axes axes;
    struct tally_wandb_key *keys; /* Numbered as the items' keys are. */
    size_t key_count, key_capacity;
    tally_names histogram_names;

    /* The row in hand. */
    double time;
    bool has_epoch;
    tally_value epoch;
    struct tally_wandb_waiting *waiting; /* Its leaves that have not been offered. */
    size_t waiting_count, waiting_capacity;

    /* In this pass. Their places are keys. */
    tally_sightings others;
    tally_sightings early; /* Points that came before any value of their axis. */
} tally_wandb_rows;

void tally_wandb_rows_free(tally_wandb_rows *rows);

/* Each takes a record, which must live while any of its leaves wait. */
tally_status tally_wandb_take_history(tally_wandb_rows *rows, tally_cursor history,
                                      tally_error *error);
tally_status tally_wandb_take_system(tally_wandb_rows *rows, tally_cursor stats, double time,
                                     tally_error *error);

/* Offers the waiting leaves of one step. Those on the axis of "*" go last. */
tally_status tally_wandb_offer(tally_wandb_rows *rows, const tally_wandb_chunks *chunks,
                               tally_grouping *grouping, tally_error *error);

void tally_wandb_report_rows(const tally_wandb_rows *rows, const tally_source *source);

#endif
