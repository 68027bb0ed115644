#include "runlog/cuts.h"

#include <stdlib.h>

#include "base/array.h"
#include "runlog/format.h"

bool tally_cuts_add(tally_cuts *cuts, const tally_cut *cut) {
    if (cut->sequence <= tally_cuts_last(cuts))
        return true;
    if (!TALLY_RESERVE(cuts->items, cuts->capacity, cuts->count + 1))
        return false;
    cuts->items[cuts->count++] = *cut;
    return true;
}

void tally_put_cut(tally_buffer *buffer, const tally_cut *cut) {
    tally_put_varint(buffer, (uint64_t)cut->sequence);
    tally_put_u8(buffer, (uint8_t)cut->kind);
    tally_put_signed(buffer, cut->target);
    tally_put_signed(buffer, cut->least_step);
    tally_put_u8(buffer, cut->revives);
    tally_put_f64(buffer, cut->wall_time);
}

tally_cut tally_get_cut(tally_cursor *cursor) {
    tally_cut cut;
    uint64_t sequence = tally_get_varint(cursor);
    uint8_t kind = tally_get_u8(cursor);
    cut.sequence = (int64_t)sequence;
    cut.kind = kind ? TALLY_CUT_RESTORE : TALLY_CUT_REWIND;
    cut.target = tally_get_signed(cursor);
    cut.least_step = tally_get_signed(cursor);
    cut.revives = tally_get_u8(cursor) != 0;
    cut.wall_time = tally_get_f64(cursor);
    if (sequence >= TALLY_SEQUENCE_END || kind > TALLY_CUT_RESTORE)
        tally_cursor_fail(cursor);
    return cut;
}

/* Walks back in time. A rewind lowers the top step of all that came before it. A restore jumps to
 * its place, over rows and cuts alike, which is what undoes a later rewind or another branch. */
bool tally_liveness_build(tally_liveness *liveness, const tally_cut *cuts, size_t count) {
    if (!TALLY_RESERVE(liveness->spans, liveness->capacity, count + 1))
        return false;
    liveness->count = 0;
    liveness->recent = (tally_live_span){0};
    int64_t end = INT64_MAX, top_step = INT64_MAX;
    while (count--) {
        const tally_cut *cut = &cuts[count];
        if (cut->sequence >= end)
            continue;
        liveness->spans[liveness->count++] = (tally_live_span){cut->sequence, end, top_step};
        end = cut->sequence;
        if (cut->kind == TALLY_CUT_RESTORE)
            end = cut->target < end ? cut->target : end;
        else if (cut->target == INT64_MIN)
            end = 0;
        else if (cut->target <= top_step)
            top_step = cut->target - 1;
    }
    liveness->spans[liveness->count++] = (tally_live_span){0, end, top_step};
    return true;
}

void tally_liveness_free(tally_liveness *liveness) {
    free(liveness->spans);
    *liveness = (tally_liveness){0};
}

bool tally_liveness_find(tally_liveness *liveness, int64_t sequence) {
    size_t low = 0, high = liveness->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (liveness->spans[middle].first > sequence)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == liveness->count || sequence >= liveness->spans[low].end)
        return false;
    liveness->recent = liveness->spans[low];
    return true;
}
