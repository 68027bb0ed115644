/* Adding a vector of samples to a window: all of them or, on failure, none. */
#include "reduce/counts.h"
#include "reduce/digest.h"
#include "reduce/distribution.h"
#include "reduce/elements.h"
#include "reduce/kept.h"
#include "reduce/window_parts.h"

enum { FEWEST_FOR_VECTORS = 8 };

/* One call's samples. */
typedef struct batch {
    const tally_samples *samples;
    tally_samples_form form;
    tally_value weight; /* For samples without their own. */
    bool skip_nonfinite;
    bool met_nonfinite;
} batch;

/* False if the sample is left out. */
TALLY_INLINE bool take(batch *from, size_t index, tally_value *value, tally_value *weight) {
    const tally_samples *samples = from->samples;
    *weight = samples->weights ? tally_element(samples->weights, samples->weight_dtype, index)
                               : from->weight;
    *value = tally_element(samples->values, samples->value_dtype, index);
    if (!tally_factor_of(*weight).magnitude)
        return false;
    if (tally_value_is_finite(*value))
        return true;
    from->met_nonfinite = true;
    return !from->skip_nonfinite;
}

static bool add_with_ids(tally_window *window, batch *from) {
    tally_ids_extent before = {0};
    if (!tally_window_begin_ids(window, &before))
        return false;
    bool added = true;
    for (size_t i = 0; added && i < from->samples->count; i++) {
        tally_value value;
        tally_value weight;
        if (i + TALLY_IDS_AHEAD < from->samples->count)
            tally_ids_expect(window->ids, from->samples->ids[i + TALLY_IDS_AHEAD]);
        if (take(from, i, &value, &weight))
            added = tally_ids_insert(window->ids, from->samples->ids[i], value, weight, true);
    }
    return tally_window_end_ids(window, before, added);
}

static void add_one_by_one(tally_summary *summary, batch *from, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        tally_value value;
        tally_value weight;
        if (take(from, i, &value, &weight))
            tally_summary_add(summary, value, weight);
    }
}

static void add_blocks(tally_summary *summary, unsigned reducers, batch *from,
                       tally_vector_path path) {
    size_t count = from->samples->count;
    tally_distribution *many = NULL;
    if (count > TALLY_MAX_EXACT_VALUES && !from->samples->weights && !from->skip_nonfinite)
        many = (tally_distribution *)tally_summary_find(summary, &tally_distribution_kind);
    if (many)
        tally_distribution_begin_many(many);
    for (size_t first = 0; first < count; first += TALLY_BLOCK_SAMPLES) {
        size_t end = count - first < TALLY_BLOCK_SAMPLES ? count : first + TALLY_BLOCK_SAMPLES;
        tally_block block = {from->samples, from->weight, first, end - first};
        if (block.count < FEWEST_FOR_VECTORS || !path(summary, reducers, &block))
            add_one_by_one(summary, from, first, end);
    }
    if (many)
        tally_distribution_end_many(many);
    tally_state *last = tally_summary_find(summary, &tally_last_kind);
    tally_value value, weight;
    while (last && count--)
        if (take(from, count, &value, &weight) && last->kind->add(last, value, weight))
            break;
}

static bool add_without_ids(tally_window *window, batch *from, tally_vector_path path) {
    tally_stack_summary stack;
    tally_summary *summary = tally_summary_new(window->reducers, &stack);
    summary->copy = from->form.copy;
    if (!from->form.counted)
        add_blocks(summary, window->reducers, from, path);
    else if (tally_add_counts(summary, from->samples, from->weight))
        from->met_nonfinite = tally_nonfinite_of_counts(from->samples) != 0;
    else
        tally_summary_fail(summary);
    if (from->form.digest)
        tally_digest_apply(from->form.digest, from->weight, summary);
    bool added = !summary->seen || tally_window_add_summary(window, summary, true);
    if (added && summary->seen && window->state & TALLY_HOLDS_IDS)
        window->ids->extent.recent = 0;
    tally_summary_free(summary);
    return added;
}

bool tally_window_add_samples_by(tally_vector_path path, tally_window *window,
                                 const tally_samples *samples, tally_samples_form form,
                                 tally_value weight, bool skip_nonfinite, bool *met_nonfinite) {
    if (!samples->weights && !tally_factor_of(weight).magnitude)
        return true;
    batch from = {samples, form, weight, skip_nonfinite, false};
    if (!(samples->ids ? add_with_ids(window, &from) : add_without_ids(window, &from, path)))
        return false;
    if (from.met_nonfinite)
        *met_nonfinite = true;
    return true;
}

bool tally_window_add_samples(tally_window *window, const tally_samples *samples,
                              tally_samples_form form, tally_value weight, bool skip_nonfinite,
                              bool *met_nonfinite) {
    return tally_window_add_samples_by(tally_vector_fastest(), window, samples, form, weight,
                                       skip_nonfinite, met_nonfinite);
}
