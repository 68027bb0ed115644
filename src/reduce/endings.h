/* The series into which `across` turns one reducer's results, by the endings of their names. */
#ifndef TALLY_REDUCE_ENDINGS_H
#define TALLY_REDUCE_ENDINGS_H

#include "steptally/steptally.h"

/* With TALLY_ACROSS_EACH an ending is a rank instead. */
enum {
    TALLY_ENDING_MIN,
    TALLY_ENDING_MEAN,
    TALLY_ENDING_MAX,
    TALLY_ENDING_MIN_RANK,
    TALLY_ENDING_MAX_RANK,
    TALLY_ENDING_NONE
};

/* Whether `across` is one of tally_across, whose series tell the ranks apart. */
static inline bool tally_names_ranks(unsigned across) {
    return across >= TALLY_ACROSS_SPREAD && across <= TALLY_ACROSS_MEAN_AND_SPREAD;
}

/* The word for one of tally_across. */
const char *tally_across_word(unsigned across);

/* A metric's endings are the numbers from `first` on. */
typedef struct tally_endings {
    uint32_t first, count;
} tally_endings;

tally_endings tally_endings_of(const tally_metric_options *options, int world_size);

static inline bool tally_ending_is_a_rank(unsigned across, uint32_t ending) {
    return across != TALLY_ACROSS_EACH &&
           (ending == TALLY_ENDING_MIN_RANK || ending == TALLY_ENDING_MAX_RANK);
}

/* Writes at most 15 characters and a NUL, and returns where that NUL is. */
char *tally_spell_ending(char *at, unsigned across, uint32_t ending);

#endif
