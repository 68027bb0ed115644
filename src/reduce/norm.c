#include "reduce/norm.h"

#include <math.h>
#include <stdlib.h>

#include "reduce/rounding.h"
#include "reduce/sum.h"

static double magnitude_of(const tally_id_sample *shard) {
    return fabs(tally_to_double(tally_id_value(shard)));
}

/* By id, then from small to large, with NaNs after infinity. */
static int compare_shards(const void *left, const void *right) {
    const tally_id_sample *a = left;
    const tally_id_sample *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    uint64_t a_bits = tally_bits_of(magnitude_of(a));
    uint64_t b_bits = tally_bits_of(magnitude_of(b));
    return (a_bits > b_bits) - (a_bits < b_bits);
}

/* Orders 1 and 2, from an exact sum. */
static double exact_norm(const tally_id_sample *shards, size_t count, bool squared) {
    uint64_t wide[TALLY_RANGE_WORDS];
    tally_sum sum;
    tally_sum_init(&sum, wide);
    const tally_factor one = {1, 0, false};
    for (size_t i = 0; i < count; i++) {
        tally_factor shard = tally_factor_of(tally_float(magnitude_of(&shards[i])));
        tally_sum_add_term(&sum, tally_term_product(shard, squared ? shard : one));
    }
    tally_big total;
    tally_big divisor;
    tally_sum_read(&sum, &total);
    tally_big_set(&divisor, one);
    return squared ? tally_round_root_quotient(&total, &divisor) : tally_round(&total);
}

static double whole_norm(const tally_id_sample *shards, size_t count, double order) {
    double largest = magnitude_of(&shards[count - 1]);
    if (count == 1 || isinf(order) || !isfinite(largest) || !tally_bits_of(largest))
        return largest;
    if (order == 1 || order == 2)
        return exact_norm(shards, count, order == 2);
    /* Scaled by the largest, no power overflows. The sorted order makes the sum repeatable. */
    long double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += powl((long double)magnitude_of(&shards[i]) / largest, order);
    return (double)(largest * powl(sum, 1.0L / order));
}

void tally_add_whole_norms(tally_summary *summary, tally_ids *shards, double order) {
    tally_id_sample *samples = shards->samples;
    size_t count = shards->extent.count;
    if (count > 1)
        qsort(samples, count, sizeof *samples, compare_shards);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && samples[end].id == samples[first].id)
            end++;
        double norm = whole_norm(samples + first, end - first, order);
        tally_summary_add(summary, tally_float(norm), tally_int(1));
    }
}
