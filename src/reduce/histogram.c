/* Buckets have one width, a power of two, and start at its multiples. Keys, and the coarser counts
 * of counts.h, then lie in one bucket each, so every count is exact for the edges given. */
#include "reduce/histogram.h"

#include "reduce/rounding.h"

/* Edges then are 0 or have neighbours that are not subnormal. */
enum { FINEST_UNIT = -1021 };

/* Cell i holds the numbers from i × 2^unit to before the next multiple. */
typedef struct grid {
    int unit;
    int64_t first, last; /* The cells of the least and the greatest. */
} grid;

/* The number is below 2^(unit + 54) in size. */
static int64_t cell_of(tally_factor number, int unit) {
    int shift = unit - number.exponent;
    uint64_t whole = shift >= 64 || shift <= -64 ? 0
                     : shift < 0                 ? number.magnitude << -shift
                                                 : number.magnitude >> shift;
    bool has_rest = shift > 0 && number.magnitude != (shift < 64 ? whole << shift : 0);
    return (int64_t)(number.negative ? 0 - whole - has_rest : whole);
}

static int bits_above_one(tally_factor number) {
    return number.magnitude ? number.exponent + 64 - __builtin_clzll(number.magnitude) : -2000;
}

/* The finest that has few enough cells, and whose edges have at most `digits` significant bits. */
static grid grid_for(tally_factor least, tally_factor greatest, int digits) {
    int low = bits_above_one(least), high = bits_above_one(greatest);
    int unit = (low > high ? low : high) - digits;
    for (unit = unit > FINEST_UNIT ? unit : FINEST_UNIT;; unit++) {
        grid cells = {unit, cell_of(least, unit), cell_of(greatest, unit)};
        if (cells.last - cells.first < TALLY_MAX_BUCKETS)
            return cells;
    }
}

/* The least double of a cell. If values were rounded first, it is the least that rounds into it. */
static double edge_of(grid cells, int64_t cell, bool is_exact) {
    tally_factor start = tally_factor_of(tally_int(cell));
    start.exponent = cells.unit;
    uint64_t bits = tally_bits_of(tally_round_factor(start));
    uint64_t to_tie = (UINT64_C(1) << 44) - (bits >> 45 & 1);
    return tally_double_of(is_exact || !cell ? bits : cell < 0 ? bits + to_tie : bits - to_tie);
}

static tally_factor factor_as_double(tally_value value) {
    return tally_factor_of(tally_float(tally_to_double(value)));
}

/* Only a damaged state has values beyond its least and greatest. */
static void count_in(int64_t *counts, grid cells, tally_factor number, uint64_t count) {
    int64_t cell = cell_of(number, cells.unit);
    cell = cell < cells.first ? cells.first : cell > cells.last ? cells.last : cell;
    counts[cell - cells.first] = (int64_t)((uint64_t)counts[cell - cells.first] + count);
}

static grid count_cells(const tally_distribution *values, int64_t *counts) {
    if (tally_is_exact(values)) {
        grid cells =
            grid_for(factor_as_double(values->least), factor_as_double(values->greatest), 53);
        for (size_t i = 0; i < tally_finite_count(values); i++)
            count_in(counts, cells, factor_as_double(values->values[i]), 1);
        return cells;
    }
    grid cells = grid_for(tally_number_of_key(tally_key_of(tally_factor_of(values->least))),
                          tally_number_of_key(tally_key_of(tally_factor_of(values->greatest))), 8);
    for (tally_key_walk walk = {0}; tally_next_key(&values->keys, &walk);)
        count_in(counts, cells, tally_number_of_key(walk.key), walk.count);
    return cells;
}

static double without_signed_zero(tally_value value) {
    double number = tally_to_double(value);
    return tally_bits_of(number) << 1 ? number : 0;
}

void tally_make_histogram(const tally_distribution *values, double sum, tally_buckets *made) {
    uint64_t finite = tally_finite_count(values);
    tally_histogram *histogram = &made->histogram;
    *histogram = (tally_histogram){.edges = made->edges,
                                   .counts = made->counts,
                                   .count = (int64_t)finite,
                                   .nonfinite = (int64_t)(values->count - finite),
                                   .sum = sum};
    made->edges[0] = 0;
    if (!finite)
        return;
    histogram->min = made->edges[0] = without_signed_zero(values->least);
    histogram->max = without_signed_zero(values->greatest);

    int64_t counts[TALLY_MAX_BUCKETS] = {0};
    grid cells = count_cells(values, counts);
    int64_t last = cells.last > cells.first ? cells.last - cells.first : 0;
    /* The last bucket holds its right edge, so the greatest value needs no bucket of no width. */
    if (last && edge_of(cells, cells.last, tally_is_exact(values)) >= histogram->max) {
        counts[last - 1] += counts[last];
        last--;
    }
    for (int64_t i = 0; i <= last; i++) {
        if (i < last && !counts[i] && !counts[i + 1])
            continue; /* A gap is one bucket. */
        made->counts[histogram->bucket_count++] = counts[i];
        made->edges[histogram->bucket_count] =
            i < last ? edge_of(cells, cells.first + i + 1, tally_is_exact(values)) : histogram->max;
    }
}
