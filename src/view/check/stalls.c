#include "view/check/stalls.h"

#include <math.h>

static const double SHORTEST_STALL = 300, TIMES_THE_USUAL = 10;

static void add_pause(tally_stall_finder *finder, double seconds) {
    size_t place = TALLY_LONGEST_PAUSES;
    for (; place && seconds > finder->longest[place - 1].seconds; place--)
        if (place < TALLY_LONGEST_PAUSES)
            finder->longest[place] = finder->longest[place - 1];
    if (place < TALLY_LONGEST_PAUSES)
        finder->longest[place] = (tally_stall){finder->step, seconds};
}

void tally_stalls_add_row(tally_stall_finder *finder, int64_t step, double wall_time) {
    if (!isfinite(wall_time))
        return;
    double seconds = wall_time - finder->time;
    if (finder->has_row && !finder->resumed && seconds > 0) {
        add_pause(finder, seconds);
        int exponent = seconds < 1 ? 0 : ilogb(seconds);
        if (step != finder->step)
            finder->classes[exponent < TALLY_PAUSE_CLASSES ? exponent : TALLY_PAUSE_CLASSES - 1]++;
    }
    finder->has_row = true;
    finder->resumed = false;
    finder->step = step;
    finder->time = wall_time;
}

double tally_stalls_threshold(const tally_stall_finder *finder) {
    int64_t total = 0, passed = 0;
    for (int exponent = 0; exponent < TALLY_PAUSE_CLASSES; exponent++)
        total += finder->classes[exponent];
    int median = 0;
    while (2 * (passed += finder->classes[median]) < total)
        median++;
    return fmax(SHORTEST_STALL, TIMES_THE_USUAL * ldexp(1.5, median));
}
