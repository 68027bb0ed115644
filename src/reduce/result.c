/* Finalising a window: the one place where its values are rounded. */
#include <math.h>

#include "reduce/histogram.h"
#include "reduce/norm.h"
#include "reduce/reducers.h"
#include "reduce/sums.h"
#include "reduce/window_parts.h"

/* There is one zero and one NaN, so that the bits of a result never depend on the order. */
static tally_value canonical(tally_value value) {
    if (value.kind == TALLY_INT)
        return value;
    uint64_t magnitude = tally_bits_of(value.as_float) & ~TALLY_SIGN_BIT;
    return !magnitude ? tally_float(0) : magnitude > TALLY_INFINITY_BITS ? tally_float(NAN) : value;
}

static void add_plain_part(tally_summary *whole, const tally_window *window) {
    if (window->state & TALLY_HOLDS_SUMMARY)
        tally_summary_combine(whole, window->summary, true);
    if (window->state & TALLY_HOLDS_ONE)
        tally_summary_add(whole, tally_one_value(window), tally_one_weight(window));
}

/* Both parts of a window as one summary, to be freed. Under TALLY_NORM it sorts the shards.
 * Without its distribution, which alone needs memory, nothing can fail. */
static tally_summary *join_parts(const tally_window *window, bool with_distribution,
                                 double norm_order, tally_stack_summary *stack) {
    unsigned left_out = with_distribution ? 0 : TALLY_DISTRIBUTION;
    tally_summary *whole = tally_summary_new(window->reducers & ~left_out, stack);
    const tally_ids *ids = window->ids;
    size_t count = tally_window_id_count(window);
    if (count && window->reducers & TALLY_NORM) {
        tally_add_whole_norms(whole, window->ids, norm_order);
        count = 0;
    }
    /* Whichever holds the window's last value goes in last. */
    size_t last = count && ids->extent.recent ? ids->extent.recent_end - 1 : count;
    for (size_t i = 0; i < count; i++)
        if (i != last)
            tally_summary_add(whole, tally_id_value(&ids->samples[i]),
                              tally_id_weight(&ids->samples[i]));
    add_plain_part(whole, window);
    if (last < count)
        tally_summary_add(whole, tally_id_value(&ids->samples[last]),
                          tally_id_weight(&ids->samples[last]));
    return whole;
}

static __attribute__((noinline)) tally_value
result_of_many(const tally_window *window, tally_reducer reducer, double norm_order) {
    tally_stack_summary stack;
    bool is_whole = window->state == TALLY_HOLDS_SUMMARY;
    tally_summary *whole =
        is_whole ? window->summary : join_parts(window, false, norm_order, &stack);
    const tally_state_kind *kind = tally_reducer_line_of(reducer)->kind;
    tally_value result = kind->finalise(tally_summary_find(whole, kind), reducer, whole->seen);
    if (!is_whole)
        tally_summary_free(whole);
    return result;
}

tally_value tally_window_result(const tally_window *window, tally_reducer reducer,
                                double norm_order) {
    if (window->state != TALLY_HOLDS_ONE)
        return canonical(result_of_many(window, reducer, norm_order));
    const tally_state_kind *kind = tally_reducer_line_of(reducer)->kind;
    return canonical(kind->finalise_one(tally_one_value(window), reducer));
}

/* Gives the quantile, or without one the histogram. */
static __attribute__((noinline)) bool read_distribution(const tally_window *window,
                                                        const char *quantile, tally_value *result,
                                                        tally_buckets *made) {
    tally_stack_summary stack;
    bool is_whole = window->state == TALLY_HOLDS_SUMMARY;
    tally_summary *whole = is_whole ? window->summary : join_parts(window, true, 0, &stack);
    const tally_distribution *values = (void *)tally_summary_find(whole, &tally_distribution_kind);
    bool has_all = !(whole->seen & TALLY_SEEN_NO_MEMORY);
    if (has_all && quantile) {
        *result = canonical(tally_quantile_of(values, quantile));
    } else if (has_all) {
        /* Told of no infinity or NaN, the sums give that of the finite values. */
        const tally_state *sums = tally_summary_find(whole, &tally_sums_kind);
        tally_value sum = sums->kind->finalise(sums, TALLY_SUM, TALLY_SEEN_FLOAT);
        tally_make_histogram(values, sum.as_float, made);
    }
    if (!is_whole)
        tally_summary_free(whole);
    return has_all;
}

bool tally_window_measure(const tally_window *window, tally_measure measure, double norm_order,
                          tally_value *result) {
    if (measure.reducer != TALLY_QUANTILES)
        *result = tally_window_result(window, measure.reducer, norm_order);
    else if (window->state == TALLY_HOLDS_ONE)
        *result = canonical(tally_one_value(window));
    else
        return read_distribution(window, measure.name, result, NULL);
    return true;
}

bool tally_window_histogram(const tally_window *window, tally_buckets *made) {
    return read_distribution(window, NULL, NULL, made);
}

bool tally_window_accumulate(tally_window *total, const tally_window *part) {
    if (!part->state)
        return true;
    if (part->state == TALLY_HOLDS_ONE)
        return tally_window_add(total, tally_one_value(part), tally_int(1));
    tally_stack_summary stacks[2];
    tally_summary *whole = join_parts(part, false, 1, &stacks[0]);
    tally_summary *sum = tally_summary_new(TALLY_SUM, &stacks[1]);
    sum->seen = whole->seen;
    tally_sums_accumulate((tally_sums *)tally_summary_find(sum, &tally_sums_kind),
                          (tally_sums *)tally_summary_find(whole, &tally_sums_kind));
    bool added = tally_window_add_summary(total, sum, true);
    tally_summary_free(whole);
    tally_summary_free(sum);
    return added;
}
