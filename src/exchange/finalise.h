/* From a section that holds all ranks to the results of a row. */
#ifndef TALLY_EXCHANGE_FINALISE_H
#define TALLY_EXCHANGE_FINALISE_H

#include "exchange/section.h"

typedef struct tally_finalising {
    tally_period period;
    double seconds;    /* For the rates. */
    bool is_writer;    /* Totals that came from the run log are this rank's own. */
    bool epochs_apart; /* As in the table. */
} tally_finalising;

/* Rounds each result once, and gives it to the catalog's series, in the row that is being formed.
 * False if memory is short. */
bool tally_finalise(const tally_section *section, tally_catalog *catalog,
                    const tally_finalising *how);

#endif
