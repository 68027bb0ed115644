#include "chart/axis.h"

#include <math.h>

#include "messages/failure.h"

double axis_place(const axis *scale, double value) {
    /* Halves, because the difference of two doubles can overflow. */
    double low = scale->low / 2, high = scale->high / 2, at = value / 2;
    if (scale->logarithmic) {
        low = log(scale->low);
        high = log(scale->high);
        at = log(value);
    }
    return high > low ? fmin(fmax((at - low) / (high - low), 0), 1) : 0.5;
}

static void add_tick(ticks *found, const axis *scale, double value, tally_phrase label) {
    bool is_new = !found->count || value > found->values[found->count - 1];
    if (is_new && found->count < MAX_TICKS && value >= scale->low && value <= scale->high) {
        found->values[found->count] = value;
        found->labels[found->count++] = label;
        found->width = (int)fmax(found->width, (double)strlen(label.text));
    }
}

/* 1, 2 or 5 times a power of ten. */
static double round_interval(double rough) {
    double power = pow(10, floor(log10(rough))), leading = rough / power;
    return power * (leading < 1.5 ? 1 : leading < 3.2 ? 2 : leading < 7.1 ? 5 : 10);
}

static tally_phrase label_of(double value, double interval, double largest) {
    static const struct {
        double size;
        char suffix;
    } UNITS[] = {{1e12, 'T'}, {1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}};
    if (value == 0)
        return (tally_phrase){"0"};
    int digits = (int)fmin(floor(log10(largest)) - floor(log10(interval)) + 1, 17);
    if (largest >= 1e15 || largest < 1e-3)
        return tally_rounded(value, digits);
    for (size_t index = 0; index < COUNT_OF(UNITS); index++) {
        double size = UNITS[index].size;
        if (largest >= fmax(size, 1e4) && interval >= size / 10)
            return tally_phrased("%g%c", value / size, UNITS[index].suffix);
    }
    if (interval >= 1)
        return tally_grouped(llround(value));
    return tally_phrased("%.*f", (int)-floor(log10(interval) + 1e-9), value);
}

static ticks even_ticks(const axis *scale, int wanted) {
    ticks found = {0};
    double interval = round_interval(scale->high / wanted - scale->low / wanted);
    if (scale->whole)
        interval = fmax(interval, 1);
    if (!(interval > 0 && isfinite(interval)))
        return found;
    double first = floor(scale->low / interval),
           largest = fmax(fabs(scale->low), fabs(scale->high));
    for (int index = 0; index <= 2 * MAX_TICKS; index++) {
        double value = (first + index) * interval;
        /* A product such as 3 * 0.1 misses an end of the axis by a rounding. */
        double within = fmin(fmax(value, scale->low), scale->high);
        if (fabs(within - value) <= interval * 1e-9)
            add_tick(&found, scale, within, label_of(value, interval, largest));
    }
    return found;
}

static ticks logarithmic_ticks(const axis *scale, int wanted) {
    static const int MULTIPLES[][6] = {{1}, {1, 2, 5}, {1, 2, 3, 5, 7}};
    ticks found = {0};
    double decades = log10(scale->high) - log10(scale->low);
    int stride = (int)ceil(decades / wanted);
    const int *multiples = MULTIPLES[(decades * 2 <= wanted) + (decades * 4.5 <= wanted)];
    for (int power = (int)floor(log10(scale->low)); power <= log10(scale->high); power++) {
        for (int index = 0; multiples[index] && power % stride == 0; index++) {
            double value = multiples[index] * pow(10, power);
            add_tick(&found, scale, value, tally_rounded(value, 4));
        }
    }
    return found;
}

static ticks number_ticks(const axis *scale, int wanted) {
    wanted = wanted < 4 ? 4 : wanted > MAX_TICKS / 2 ? MAX_TICKS / 2 : wanted;
    bool spans_a_decade = scale->logarithmic && scale->high / 10 >= scale->low;
    ticks found = spans_a_decade ? logarithmic_ticks(scale, wanted) : even_ticks(scale, wanted);
    if (found.count < 2) {
        found = (ticks){0};
        add_tick(&found, scale, scale->low, tally_brief(tally_float(scale->low)));
        add_tick(&found, scale, scale->high, tally_brief(tally_float(scale->high)));
    }
    return found;
}

ticks axis_ticks(const axis *scale, int wanted) {
    static const struct {
        double seconds;
        const char *name;
    } UNITS[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    if (!scale->seconds)
        return number_ticks(scale, wanted);
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(UNITS) && scale->high - scale->low < 3 * UNITS[unit].seconds)
        unit++;
    double size = UNITS[unit].seconds;
    ticks found = number_ticks(&(axis){.low = (scale->low - scale->origin) / size,
                                       .high = (scale->high - scale->origin) / size},
                               wanted);
    for (int index = 0; index < found.count; index++) {
        found.values[index] = scale->origin + found.values[index] * size;
        found.labels[index] = tally_phrased("%s %s", found.labels[index].text, UNITS[unit].name);
    }
    found.width += 1 + (int)strlen(UNITS[unit].name);
    return found;
}
