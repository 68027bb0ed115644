/* From exact numbers to doubles, in integer arithmetic. Ties go to even, and a zero is +0. */
#ifndef TALLY_REDUCE_ROUNDING_H
#define TALLY_REDUCE_ROUNDING_H

#include "reduce/big.h"

/* False unless the number is a whole one within int64. */
bool tally_big_to_int(const tally_big *number, int64_t *result);

/* The nearest double. */
double tally_round(const tally_big *number);
double tally_round_factor(tally_factor number);

/* The double nearest to dividend / divisor, for a divisor above 0. */
double tally_round_quotient(const tally_big *dividend, const tally_big *divisor);

/* √radicand / divisor, within 0.51 units in the last place, for a divisor above 0. */
double tally_round_root_quotient(const tally_big *radicand, const tally_big *divisor);

#endif
