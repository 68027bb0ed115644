#include "exchange/batch.h"

#include <stdlib.h>

#include "base/array.h"

void tally_lanes_free(tally_lanes *lanes) {
    tally_buffer_free(&lanes->shared);
    tally_buffer_free(&lanes->local);
}

void tally_mention_metric(tally_unnumbered *sections, tally_metric *metric, tally_met met,
                          bool is_local) {
    size_t offset = is_local ? sections->lanes.local.length : sections->lanes.shared.length;
    if (offset <= UINT32_MAX &&
        TALLY_RESERVE(sections->mentions, sections->capacity, sections->count + 1))
        sections->mentions[sections->count++] =
            (tally_mention){metric, (uint32_t)offset, (uint8_t)met, is_local};
    else
        sections->lanes.shared.failed = true;
}

void tally_batch_clear(tally_batch *batch) {
    tally_lanes_clear(&batch->commits.lanes);
    tally_lanes_clear(&batch->rates.lanes);
    tally_buffer_recycle(&batch->rows, batch->rows.length);
    batch->commits.count = batch->rates.count = 0;
    batch->commit_count = 0;
    batch->has_arrived = false;
    batch->next = NULL;
}

void tally_batch_free(tally_batch *batch) {
    tally_lanes_free(&batch->commits.lanes);
    tally_lanes_free(&batch->rates.lanes);
    tally_buffer_free(&batch->rows);
    free(batch->commits.mentions);
    free(batch->rates.mentions);
}
