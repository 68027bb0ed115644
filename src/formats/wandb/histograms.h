/* The histograms in a .wandb file: listing where they lie, and fetching them. */
#ifndef TALLY_FORMATS_WANDB_HISTOGRAMS_H
#define TALLY_FORMATS_WANDB_HISTOGRAMS_H

#include "formats/source.h"
#include "formats/wandb/chunks.h"
#include "formats/wandb/items.h"

/* The record that was last fetched from, since one may hold hundreds. All zeros is none. */
typedef struct tally_wandb_histograms {
    tally_wandb_chunks chunks;
    tally_wandb_items items;
    bool has_record;
} tally_wandb_histograms;

/* Leaves it all zeros. */
void tally_wandb_histograms_free(tally_wandb_histograms *histograms);

/* The histogram that is leaf number `leaf` of the record that `chunks` gave last. */
tally_attachment tally_wandb_list_histogram(const tally_wandb_chunks *chunks, size_t leaf,
                                            const char *name);

/* As a format's `fetch`. */
tally_status tally_wandb_fetch_histogram(tally_wandb_histograms *histograms,
                                         const tally_source *source, const tally_attachment *listed,
                                         tally_attachments *fetched, tally_error *error);

#endif
