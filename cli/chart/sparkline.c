#include "chart/sparkline.h"

#include "chart/axis.h"

static const char *const BARS[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
static const double UNUSUAL_SPREAD = 3;

static double spread(const tally_bucket *cell) { return cell->count ? cell->high - cell->low : 0; }

/* A character can show one value. The mean shows the trend through noise, but where a stretch
 * spreads much wider than its neighbours, its far extreme is a spike, and that is shown. */
static double shown_value(const tally_bucket *cells, size_t count, size_t index) {
    const tally_bucket *cell = &cells[index];
    double mean = tally_bucket_mean(cell), usual = INFINITY;
    /* Two on one side, since a spike may be wide enough to touch a neighbour. */
    if (index >= 2)
        usual = fmax(spread(cell - 1), spread(cell - 2));
    if (index + 2 < count)
        usual = fmin(usual, fmax(spread(cell + 1), spread(cell + 2)));
    if (spread(cell) <= UNUSUAL_SPREAD * usual)
        return mean;
    return cell->high - mean >= mean - cell->low ? cell->high : cell->low;
}

void add_sparkline(tally_buffer *target, const tally_thinning *thinned, size_t width) {
    tally_bucket cells[WIDEST_SPARKLINE];
    double values[WIDEST_SPARKLINE];
    size_t count = thinned->count < width ? thinned->count : width;
    for (size_t index = 0; index < count; index++)
        cells[index] = TALLY_EMPTY_BUCKET;
    for (size_t index = 0; count && index < thinned->count; index++)
        tally_bucket_merge(&cells[index * count / thinned->count], &thinned->buckets[index]);

    axis range = {.low = INFINITY, .high = -INFINITY};
    double noise = INFINITY;
    for (size_t index = 0; index < count; index++) {
        values[index] = cells[index].count ? shown_value(cells, count, index) : NAN;
        range.low = fmin(range.low, values[index]);
        range.high = fmax(range.high, values[index]);
        noise = fmin(noise, spread(&cells[index]));
    }
    /* Where the means differ by less than the noise, the line is flat. */
    double spare = noise - (range.high - range.low);
    if (spare > 0 && isfinite(spare)) {
        range.low -= spare / 2;
        range.high += spare / 2;
    }
    for (size_t index = 0; index < count; index++) {
        if (cells[index].has_nonfinite)
            tally_put_text(target, "!");
        else
            tally_put_text(target, BARS[(int)(axis_place(&range, values[index]) * 7.99)]);
    }
}
