#include "reduce/window.h"

#include "reduce/reducers.h"
#include "reduce/window_parts.h"

void tally_window_init(tally_window *window, unsigned reducers) {
    if (reducers & (TALLY_TOTAL | TALLY_RATE))
        reducers = (reducers & ~(unsigned)(TALLY_TOTAL | TALLY_RATE)) | TALLY_SUM;
    if (reducers & TALLY_NORM)
        reducers |= TALLY_MEAN;
    if (reducers & TALLY_HISTOGRAM)
        reducers |= TALLY_SUM;
    *window = (tally_window){.reducers = reducers};
    while (reducers)
        window->weighs |= tally_reducer_line_of(tally_next_reducer(&reducers))->weighs;
}

void tally_window_free(tally_window *window) {
    tally_summary_free(window->summary);
    tally_ids_free(window->ids);
    *window = (tally_window){.reducers = window->reducers, .weighs = window->weighs};
}

/* Makes the first part a summary, which is empty if that part was. */
static bool start_summary(tally_window *window) {
    if (window->summary)
        tally_summary_clear(window->summary);
    else
        window->summary = tally_summary_new(window->reducers, NULL);
    if (!window->summary)
        return false;
    if (window->state & TALLY_HOLDS_ONE) {
        if (!tally_summary_add(window->summary, tally_one_value(window), tally_one_weight(window)))
            return false;
        window->state ^= TALLY_HOLDS_PLAIN;
    }
    return true;
}

bool tally_window_add_summary(tally_window *window, const tally_summary *summary, bool came_later) {
    if (!(window->state & TALLY_HOLDS_SUMMARY) && !start_summary(window))
        return false;
    if (!tally_summary_combine(window->summary, summary, came_later))
        return false;
    window->state |= TALLY_HOLDS_SUMMARY;
    return true;
}

/* Adding would make the value the window's last, so it is combined. */
static __attribute__((noinline)) bool add_of_higher_rank(tally_window *window, tally_value value,
                                                         tally_value weight) {
    tally_stack_summary stack;
    tally_summary *one = tally_summary_new(window->reducers, &stack);
    bool added =
        tally_summary_add(one, value, weight) && tally_window_add_summary(window, one, false);
    tally_summary_free(one);
    return added;
}

bool tally_window_add_plain(tally_window *window, tally_value value, tally_value weight,
                            bool came_later) {
    if (!(window->state & TALLY_HOLDS_PLAIN)) {
        window->state |= TALLY_HOLDS_ONE;
        tally_window_set_one(window, value, weight);
        return true;
    }
    if (!came_later && window->reducers & TALLY_LAST)
        return add_of_higher_rank(window, value, weight);
    return (window->state & TALLY_HOLDS_SUMMARY || start_summary(window)) &&
           tally_summary_add(window->summary, value, weight);
}

static __attribute__((noinline)) bool add_latest(tally_window *window, tally_value value,
                                                 tally_value weight) {
    if (!tally_window_add_plain(window, value, weight, true))
        return false;
    if (window->state & TALLY_HOLDS_IDS)
        window->ids->extent.recent = 0;
    return true;
}

bool tally_window_add_another(tally_window *window, tally_value value, tally_value weight) {
    if (window->state == TALLY_HOLDS_SUMMARY)
        return tally_summary_add(window->summary, value, weight);
    return add_latest(window, value, weight);
}

bool tally_window_begin_ids(tally_window *window, tally_ids_extent *before) {
    if (!window->ids)
        window->ids = tally_ids_new(window->reducers & TALLY_NORM);
    if (!window->ids)
        return false;
    if (!(window->state & TALLY_HOLDS_IDS))
        tally_ids_restore(window->ids, (tally_ids_extent){0});
    *before = window->ids->extent;
    return true;
}

bool tally_window_end_ids(tally_window *window, tally_ids_extent before, bool keep) {
    if (!keep)
        tally_ids_restore(window->ids, before);
    else if (window->ids->extent.count)
        window->state |= TALLY_HOLDS_IDS;
    return keep;
}

bool tally_window_reserve(tally_window *window, tally_value value, tally_value weight,
                          bool has_id) {
    tally_ids_extent held;
    if (has_id)
        return tally_window_begin_ids(window, &held) &&
               tally_ids_reserve(window->ids, held.count + 1);
    if (!(window->state & TALLY_HOLDS_PLAIN))
        return true;
    if (window->state & TALLY_HOLDS_ONE && !start_summary(window))
        return false;
    TALLY_EACH_STATE(state, window->summary)
        if (state->kind->reserve && !state->kind->reserve(state, value, weight))
            return false;
    return true;
}

size_t tally_window_id_count(const tally_window *window) {
    return window->state & TALLY_HOLDS_IDS ? window->ids->extent.count : 0;
}

static bool append_plain(tally_window *window, const tally_window *later) {
    if (later->state & TALLY_HOLDS_ONE)
        return tally_window_add_plain(window, tally_one_value(later), tally_one_weight(later),
                                      true);
    return !(later->state & TALLY_HOLDS_SUMMARY) ||
           tally_window_add_summary(window, later->summary, true);
}

bool tally_window_append(tally_window *window, const tally_window *later) {
    if (!((window->state | later->state) & TALLY_HOLDS_IDS))
        return append_plain(window, later);
    tally_ids_extent before = {0};
    if (!tally_window_begin_ids(window, &before))
        return false;
    if (later->state & TALLY_HOLDS_PLAIN)
        window->ids->extent.recent = 0;
    size_t count = tally_window_id_count(later);
    bool added = true;
    for (size_t i = 0; added && i < count; i++) {
        const tally_id_sample *sample = &later->ids->samples[i];
        if (i + TALLY_IDS_AHEAD < count)
            tally_ids_expect(window->ids, sample[TALLY_IDS_AHEAD].id);
        added =
            tally_ids_insert(window->ids, sample->id, tally_id_value(sample),
                             tally_id_weight(sample), tally_ids_is_recent(later->ids->extent, i));
    }
    return tally_window_end_ids(window, before, added && append_plain(window, later));
}
