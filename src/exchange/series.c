#include "exchange/series.h"

#include <stdlib.h>

#include "base/array.h"

void tally_series_free(tally_series_set *set) {
    for (size_t i = 0; i < set->names.count; i++) {
        if (set->items[i].total)
            tally_window_free(set->items[i].total);
        free(set->items[i].total);
    }
    tally_names_free(&set->names);
    free(set->items);
    free(set->changes);
    free(set->points);
    tally_attachments_free(&set->attachments);
}

uint32_t tally_series_enter(tally_series_set *set, const char *name, size_t length) {
    size_t count = set->names.count;
    /* Twice, because the queue is compacted only when half of it has been taken. */
    if (!TALLY_RESERVE(set->items, set->capacity, count + 1) ||
        !TALLY_RESERVE(set->changes, set->change_capacity, 2 * (count + 1)) ||
        !TALLY_RESERVE(set->points, set->point_capacity, count + 1))
        return TALLY_NO_NAME;
    uint32_t number = tally_names_add(&set->names, name, length);
    if (number == count)
        set->items[number] = (tally_series_state){.owner = TALLY_NO_OWNER};
    return number;
}

uint32_t tally_series_take_change(tally_series_set *set) {
    if (set->changes_taken == set->change_count)
        return TALLY_NO_NAME;
    uint32_t number = set->changes[set->changes_taken++];
    set->items[number].changed = false;
    size_t left = set->change_count - set->changes_taken;
    if (left <= set->changes_taken) {
        memmove(set->changes, set->changes + set->changes_taken, left * sizeof *set->changes);
        set->change_count = left;
        set->changes_taken = 0;
    }
    return number;
}

tally_window *tally_series_total(tally_series_state *series) {
    if (!series->total && (series->total = malloc(sizeof *series->total)))
        tally_window_init(series->total, TALLY_SUM);
    return series->total;
}
