/* The states that keep one of the values: the least, the greatest or the last. */
#ifndef TALLY_REDUCE_KEPT_H
#define TALLY_REDUCE_KEPT_H

#include "reduce/state.h"

extern const tally_state_kind tally_least_kind, tally_greatest_kind, tally_last_kind;

#endif
