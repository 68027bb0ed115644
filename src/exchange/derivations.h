/* Series that are computed from other series of the same row. */
#ifndef TALLY_EXCHANGE_DERIVATIONS_H
#define TALLY_EXCHANGE_DERIVATIONS_H

#include "base/warnings.h"
#include "exchange/series.h"
#include "reduce/options.h"

/* All zeros has none. */
typedef struct tally_derivations {
    struct tally_derived *items; /* Each after those whose results it uses. */
    size_t count;
    size_t capacity;
    size_t too_new;    /* The last so many to be added came after the commit of this row. */
    tally_names taken; /* Each one's name, alone and with the suffixes of a pair. */
} tally_derivations;

void tally_derivations_free(tally_derivations *derivations);

static inline bool tally_is_derived(const tally_derivations *derivations, const char *name,
                                    size_t length) {
    return tally_names_find(&derivations->taken, name, length) != TALLY_NO_NAME;
}

/* The three names that a derived series may take, by period. */
void tally_name_derived(const char *name, tally_period period, tally_series_name *series);

/* Adds one whose names are valid and free. A cycle is TALLY_INVALID. */
tally_status tally_derivations_add(tally_derivations *derivations, tally_series_set *set,
                                   const char *name, tally_derivation function, void *context,
                                   const char *const *sources, size_t count, tally_error *error);

/* Adds to the row that is being formed all that can be derived from it. */
void tally_derivations_apply(tally_derivations *derivations, tally_series_set *set,
                             tally_period period, tally_warnings *warnings);

/* For the end of a run: warns of those that no row had the sources of, unless it had no row. */
void tally_derivations_tell_unused(const tally_derivations *derivations,
                                   const tally_series_set *set, tally_warnings *warnings);

#endif
