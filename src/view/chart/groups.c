#include "view/chart/groups.h"

#include <math.h>

static const tally_config_line *find_line(const tally_config_table *configs, const char *key) {
    for (size_t index = 0; index < configs->count; index++)
        if (strcmp(configs->lines[index].key, key) == 0)
            return &configs->lines[index];
    return NULL;
}

static bool belong_together(const tally_config_table *configs, const tally_config_line *over,
                            size_t left, size_t right) {
    bool same = over && over->texts[left] && over->texts[right];
    for (size_t index = 0; same && index < configs->count; index++)
        same = &configs->lines[index] == over ||
               tally_same_setting(&configs->lines[index], left, right);
    return same;
}

void tally_group_runs(const tally_config_table *configs, const char *key, size_t *firsts) {
    const tally_config_line *over = find_line(configs, key);
    for (size_t run = 0; run < configs->run_count; run++) {
        size_t first = 0;
        while (first < run &&
               (firsts[first] != first || !belong_together(configs, over, first, run)))
            first++;
        firsts[run] = first;
    }
}

void tally_put_group_label(tally_buffer *out, const tally_config_table *configs, const char *key,
                           size_t run) {
    size_t start = out->length;
    for (size_t index = 0; index < configs->count; index++) {
        const tally_config_line *line = &configs->lines[index];
        if (line->differs && line->texts[run] && strcmp(line->key, key) != 0)
            tally_put_format(out, "%s%s=%s", out->length > start ? ", " : "", line->key,
                             line->texts[run]);
    }
}

/* ---- Bands ---- */

static int by_value(const void *first, const void *second) {
    double left = *(const double *)first, right = *(const double *)second;
    return (left > right) - (left < right);
}

/* Leaves each x once, and of too many, the last in each half of a column. */
static size_t choose_places(double *places, size_t count, const tally_curve_options *options) {
    qsort(places, count, sizeof *places, by_value);
    size_t distinct = 0, kept = 0;
    for (size_t index = 0; index < count; index++)
        if (!distinct || places[index] != places[distinct - 1])
            places[distinct++] = places[index];
    if (distinct <= 2 * options->width + 2)
        return distinct;
    tally_range range = options->range;
    double scale = (double)options->width / (range.to / 4 - range.from / 4);
    for (size_t index = 0; index < distinct; index++)
        if (!index || index + 1 == distinct || places[index + 1] > range.to ||
            floor((places[index] / 2 - range.from / 2) * scale) !=
                floor((places[index + 1] / 2 - range.from / 2) * scale))
            places[kept++] = places[index];
    return kept;
}

static void widen(tally_band_point *point, double value) {
    if (isfinite(value)) {
        point->low = fmin(point->low, value);
        point->high = fmax(point->high, value);
    }
}

/* While lines are added, `mean` is their sum. */
static void add_line(tally_band *band, const tally_line *line) {
    const tally_line_point *next = line->points, *end = next + line->count;
    for (tally_band_point *point = band->points; point < band->points + band->count && next < end;
         point++) {
        double nonfinite = 0;
        for (; next < end && next->x <= point->x; next++) {
            widen(point, next->y);
            nonfinite += isfinite(next->y) ? 0 : next->y;
        }
        if (next == line->points)
            continue;
        const tally_line_point *before = next - 1;
        double value = before->mean;
        if (before->x < point->x && next < end) {
            double share = (point->x - before->x) / (next->x - before->x);
            value = (1 - share) * value + share * next->mean;
        }
        widen(point, value);
        point->mean += value + nonfinite;
        point->count++;
    }
}

bool tally_make_band(const tally_line_list *lines, const tally_curve_options *options,
                     tally_band *band) {
    *band = (tally_band){.last = NAN};
    size_t count = 0;
    for (size_t index = 0; index < lines->count; index++)
        count += lines->items[index].count;
    double *places = malloc((count + 1) * sizeof *places), *place = places;
    for (size_t index = 0; places && index < lines->count; index++)
        for (size_t at = 0; at < lines->items[index].count; at++)
            *place++ = lines->items[index].points[at].x;
    count = places ? choose_places(places, (size_t)(place - places), options) : 0;
    band->points = places ? calloc(count + 1, sizeof *band->points) : NULL;
    for (; band->points && band->count < count; band->count++)
        band->points[band->count] = (tally_band_point){places[band->count], 0, NAN, NAN, 0};
    free(places);
    if (!band->points)
        return false;
    for (size_t index = 0; index < lines->count; index++)
        add_line(band, &lines->items[index]);
    for (tally_band_point *point = band->points; point < band->points + count; point++) {
        point->mean /= (double)point->count;
        if (point->x >= options->range.from && point->x <= options->range.to)
            band->last = point->mean;
    }
    return true;
}
