/* The id that tells one run from all others. */
#ifndef TALLY_BASE_RUN_ID_H
#define TALLY_BASE_RUN_ID_H

#include "steptally/types.h"

void tally_make_run_id(char id[TALLY_RUN_ID_SIZE]);

#endif
