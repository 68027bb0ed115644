#include "reduce/digest.h"

#include "reduce/sums.h"

enum { BITS_PER_NUMBER = 8 };

void tally_digest_apply(const tally_digest *digest, tally_value weight, tally_summary *summary) {
    tally_state *state = tally_summary_find(summary, &tally_sums_kind);
    if (!state)
        return;
    state->kind->clear(state, false);
    const int64_t *next = digest->numbers;
    for (size_t p = 0; p < digest->part_count; p++) {
        const tally_digest_part *part = &digest->parts[p];
        for (int64_t i = 0; i < part->length; i++) {
            tally_factor number = tally_factor_of(tally_int(*next++));
            number.exponent = (int)(part->exponent + BITS_PER_NUMBER * i);
            tally_sums_add_part((tally_sums *)state, part->sums, number, tally_factor_of(weight));
        }
    }
}
