/* A run's rewinds and restores, and which rows they leave live. */
#ifndef TALLY_RUNLOG_CUTS_H
#define TALLY_RUNLOG_CUTS_H

#include "base/buffer.h"

typedef enum tally_cut_kind { TALLY_CUT_REWIND = 0, TALLY_CUT_RESTORE = 1 } tally_cut_kind;

typedef struct tally_cut {
    int64_t sequence;
    tally_cut_kind kind;
    int64_t target; /* A rewind's step, or a restore's place. */
    int64_t least_step;
    bool revives;
    double wall_time;
} tally_cut;

/* All zeros is none. */
typedef struct tally_cuts {
    tally_cut *items; /* Their sequence numbers rise. */
    size_t count;
    size_t capacity;
} tally_cuts;

static inline int64_t tally_cuts_last(const tally_cuts *cuts) {
    return cuts->count ? cuts->items[cuts->count - 1].sequence : -1;
}

/* Ignores a cut that is not newer than the last. False if memory is short. */
bool tally_cuts_add(tally_cuts *cuts, const tally_cut *cut);

void tally_put_cut(tally_buffer *buffer, const tally_cut *cut);
tally_cut tally_get_cut(tally_cursor *cursor);

/* The rows with a sequence number in [first, end) are live if their step is at most `top_step`. */
typedef struct tally_live_span {
    int64_t first;
    int64_t end;
    int64_t top_step;
} tally_live_span;

/* The live rows. Needs tally_liveness_build; all zeros has none. */
typedef struct tally_liveness {
    tally_live_span *spans; /* Disjoint, the newest first. */
    size_t count;
    size_t capacity;
    tally_live_span recent; /* The one that was last asked about. */
} tally_liveness;

/* What is live after the first `count` cuts. False if memory is short. */
bool tally_liveness_build(tally_liveness *liveness, const tally_cut *cuts, size_t count);
void tally_liveness_free(tally_liveness *liveness);
/* Makes the span that holds `sequence` the recent one, if there is one. */
bool tally_liveness_find(tally_liveness *liveness, int64_t sequence);

static inline bool tally_is_live(tally_liveness *liveness, const tally_row *row) {
    const tally_live_span *span = &liveness->recent;
    if ((row->sequence < span->first || row->sequence >= span->end) &&
        !tally_liveness_find(liveness, row->sequence))
        return false;
    return row->step <= span->top_step;
}

#endif
