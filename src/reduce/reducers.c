#include "reduce/reducers.h"

#include "reduce/distribution.h"
#include "reduce/kept.h"
#include "reduce/quantiles.h"
#include "reduce/sums.h"

const tally_reducer_line tally_reducer_table[] = {
    {"mean", TALLY_MEAN, &tally_sums_kind, true},
    {"sum", TALLY_SUM, &tally_sums_kind, false},
    {"min", TALLY_MIN, &tally_least_kind, false},
    {"max", TALLY_MAX, &tally_greatest_kind, false},
    {"last", TALLY_LAST, &tally_last_kind, false},
    {"std", TALLY_STD, &tally_sums_kind, true},
    {"total", TALLY_TOTAL, &tally_sums_kind, false},
    {"rate", TALLY_RATE, &tally_sums_kind, false},
    {"norm", TALLY_NORM, &tally_sums_kind, true},
    {"pN", TALLY_QUANTILES, &tally_distribution_kind, false},
    {"histogram", TALLY_HISTOGRAM, &tally_distribution_kind, false},
};

const unsigned tally_reducer_count = sizeof tally_reducer_table / sizeof *tally_reducer_table;

bool tally_next_measure(unsigned reducers, const char *quantiles, tally_measure *measure) {
    if (measure->reducer == TALLY_QUANTILES &&
        (measure->name = tally_later_quantiles(measure->name)))
        return true;
    unsigned later = measure->reducer ? reducers & ~(2 * measure->reducer - 1) : reducers;
    if (!later)
        return false;
    measure->reducer = tally_next_reducer(&later);
    measure->name = measure->reducer == TALLY_QUANTILES
                        ? quantiles
                        : tally_reducer_line_of(measure->reducer)->name;
    return true;
}

unsigned tally_reducers_with_states(unsigned reducers) {
    unsigned firsts = 0;
    while (reducers) {
        const tally_state_kind *kind = tally_reducer_line_of(tally_next_reducer(&reducers))->kind;
        const tally_reducer_line *first = tally_reducer_table;
        while (first->kind != kind)
            first++;
        firsts |= first->reducer;
    }
    return firsts;
}
