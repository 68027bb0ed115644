/* A summary: all that a window's reducers need to know about any number of values.
 *
 * Functions that return bool give false when memory is short, and leave the summary as it was. */
#ifndef TALLY_REDUCE_SUMMARY_H
#define TALLY_REDUCE_SUMMARY_H

#include "reduce/sum.h"
#include "steptally/steptally.h"

/* What has been among the values. The encoding uses the first four numbers. */
enum {
    TALLY_SEEN_FLOAT = 1,
    TALLY_SEEN_NAN = 2,
    TALLY_SEEN_PLUS_INFINITY = 4,
    TALLY_SEEN_MINUS_INFINITY = 8,
    TALLY_SEEN_VALUE = 16
};

/* The sums, in order: Σ weight and Σ weight × value for a mean or a std, Σ weight × value² for a
 * std, and after these moments Σ value for a sum. A value that is not finite counts in them as 0.
 */
enum { TALLY_WEIGHTS, TALLY_PRODUCTS, TALLY_SQUARES, TALLY_MAX_SUMS = 4 };

static inline int tally_moment_count(unsigned reducers) {
    return reducers & TALLY_STD ? 3 : reducers & TALLY_MEAN ? 2 : 0;
}

static inline int tally_sum_count(unsigned reducers) {
    return tally_moment_count(reducers) + !!(reducers & TALLY_SUM);
}

/* What a summary keeps beside its sums. Each value is kept only for its reducer. */
typedef struct tally_marks {
    unsigned reducers;
    unsigned seen;
    tally_value least;
    tally_value greatest;
    tally_value last;
} tally_marks;

typedef struct tally_summary {
    tally_marks marks;
    tally_sum *sums;
} tally_summary;

/* A summary that has been read out, to be rounded, encoded or added to another. */
typedef struct tally_digest {
    tally_marks marks;
    tally_big sums[TALLY_MAX_SUMS];
} tally_digest;

/* A summary on the stack, with all the memory that it can need: nothing fails on it. */
typedef struct tally_draft {
    tally_summary summary;
    tally_sum sums[TALLY_MAX_SUMS];
    uint64_t wide[TALLY_MAX_SUMS][TALLY_RANGE_WORDS];
} tally_draft;

tally_summary *tally_draft_init(tally_draft *draft, unsigned reducers);

/* NULL if memory is short. */
tally_summary *tally_summary_new(unsigned reducers);
void tally_summary_free(tally_summary *summary);
void tally_summary_clear(tally_summary *summary);

/* `weight` is finite and above 0. */
bool tally_summary_add(tally_summary *summary, tally_value value, tally_value weight);

/* Notes a value in all but the sums. */
void tally_marks_note(tally_marks *marks, tally_value value);

void tally_summary_read(const tally_summary *summary, tally_digest *digest);

/* Adds a digest that is not empty and has the same reducers. */
bool tally_summary_absorb(tally_summary *summary, const tally_digest *digest, bool its_last_wins);

#endif
