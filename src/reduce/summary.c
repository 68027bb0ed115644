#include "reduce/summary.h"

#include <stdlib.h>

tally_summary *tally_draft_init(tally_draft *draft, unsigned reducers) {
    draft->summary = (tally_summary){{.reducers = reducers}, draft->sums};
    for (int i = 0; i < tally_sum_count(reducers); i++)
        tally_sum_init(&draft->sums[i], draft->wide[i]);
    return &draft->summary;
}

tally_summary *tally_summary_new(unsigned reducers) {
    int count = tally_sum_count(reducers);
    tally_summary *summary = malloc(sizeof *summary + (size_t)count * sizeof(tally_sum));
    if (!summary)
        return NULL;
    *summary = (tally_summary){{.reducers = reducers}, (tally_sum *)(summary + 1)};
    for (int i = 0; i < count; i++)
        tally_sum_init(&summary->sums[i], NULL);
    return summary;
}

void tally_summary_free(tally_summary *summary) {
    for (int i = 0; summary && i < tally_sum_count(summary->marks.reducers); i++)
        tally_sum_free(&summary->sums[i]);
    free(summary);
}

void tally_summary_clear(tally_summary *summary) {
    summary->marks.seen = 0;
    for (int i = 0; i < tally_sum_count(summary->marks.reducers); i++)
        tally_sum_clear(&summary->sums[i]);
}

/* An integer that sorts as the value does among values of its kind. */
TALLY_INLINE int64_t sort_key(tally_value value) {
    return value.kind == TALLY_FLOAT && value.as_int < 0 ? value.as_int ^ INT64_MAX : value.as_int;
}

/* Beside a float, an int is rounded at once: the result will be a float, and rounding keeps order.
 */
TALLY_INLINE void keep_extreme(tally_value *kept, tally_value value, bool greatest) {
    if (__builtin_expect(kept->kind != value.kind, 0)) {
        *kept = tally_float(tally_to_double(*kept));
        value = tally_float(tally_to_double(value));
    }
    bool better = greatest ? sort_key(value) > sort_key(*kept) : sort_key(value) < sort_key(*kept);
    kept->as_int = better ? value.as_int : kept->as_int;
}

TALLY_INLINE unsigned seen_in(tally_value value) {
    if (__builtin_expect(tally_value_is_finite(value), 1))
        return TALLY_SEEN_VALUE | (value.kind == TALLY_FLOAT ? TALLY_SEEN_FLOAT : 0);
    uint64_t bits = tally_bits_of(value.as_float);
    unsigned infinity = bits >> 63 ? TALLY_SEEN_MINUS_INFINITY : TALLY_SEEN_PLUS_INFINITY;
    return TALLY_SEEN_VALUE | TALLY_SEEN_FLOAT | (bits << 12 ? TALLY_SEEN_NAN : infinity);
}

TALLY_INLINE void note(tally_marks *marks, unsigned reducers, tally_value value) {
    if (reducers & (TALLY_MIN | TALLY_MAX)) {
        if (!marks->seen)
            marks->least = marks->greatest = value;
        if (reducers & TALLY_MIN)
            keep_extreme(&marks->least, value, false);
        if (reducers & TALLY_MAX)
            keep_extreme(&marks->greatest, value, true);
    }
    if (reducers & TALLY_LAST)
        marks->last = value;
    marks->seen |= seen_in(value);
}

void tally_marks_note(tally_marks *marks, tally_value value) {
    note(marks, marks->reducers, value);
}

TALLY_INLINE bool add(tally_summary *summary, unsigned reducers, tally_value value,
                      tally_value weight_value) {
    tally_sum *sums = summary->sums;
    int moments = tally_moment_count(reducers);
    tally_factor number = tally_factor_of(tally_value_is_finite(value) ? value : tally_int(0));
    tally_factor weight = tally_factor_of(weight_value);
    weight.negative = false;
    tally_term weight_term = tally_term_of(weight);
    tally_term product = tally_term_product(weight, number);
    tally_term square = tally_term_square(weight, number);
    tally_term plain = tally_term_of(number);

    if ((moments && !(tally_sum_reserve_term(&sums[TALLY_WEIGHTS], weight_term) &&
                      tally_sum_reserve_term(&sums[TALLY_PRODUCTS], product))) ||
        (reducers & TALLY_STD && !tally_sum_reserve_term(&sums[TALLY_SQUARES], square)) ||
        (reducers & TALLY_SUM && !tally_sum_reserve_term(&sums[moments], plain)))
        return false;

    note(&summary->marks, reducers, value);
    if (moments) {
        tally_sum_add_term(&sums[TALLY_WEIGHTS], weight_term);
        tally_sum_add_term(&sums[TALLY_PRODUCTS], product);
    }
    if (reducers & TALLY_STD)
        tally_sum_add_term(&sums[TALLY_SQUARES], square);
    if (reducers & TALLY_SUM)
        tally_sum_add_term(&sums[moments], plain);
    return true;
}

bool tally_summary_add(tally_summary *summary, tally_value value, tally_value weight) {
    return add(summary, summary->marks.reducers, value, weight);
}

void tally_summary_read(const tally_summary *summary, tally_digest *digest) {
    digest->marks = summary->marks;
    for (int i = 0; i < tally_sum_count(summary->marks.reducers); i++)
        tally_sum_read(&summary->sums[i], &digest->sums[i]);
}

static void absorb_marks(tally_marks *marks, const tally_marks *other, bool its_last_wins) {
    if (!marks->seen) {
        *marks = *other;
        return;
    }
    marks->seen |= other->seen;
    if (marks->reducers & TALLY_MIN)
        keep_extreme(&marks->least, other->least, false);
    if (marks->reducers & TALLY_MAX)
        keep_extreme(&marks->greatest, other->greatest, true);
    if (marks->reducers & TALLY_LAST && its_last_wins)
        marks->last = other->last;
}

bool tally_summary_absorb(tally_summary *summary, const tally_digest *digest, bool its_last_wins) {
    int count = tally_sum_count(summary->marks.reducers);
    for (int i = 0; i < count; i++) {
        const tally_big *part = &digest->sums[i];
        if (part->count && !tally_sum_reserve(&summary->sums[i], part->low, part->count))
            return false;
    }
    for (int i = 0; i < count; i++) {
        const tally_big *part = &digest->sums[i];
        if (part->count)
            tally_sum_add_words(&summary->sums[i], part->words, part->low, part->count,
                                part->negative);
    }
    absorb_marks(&summary->marks, &digest->marks, its_last_wins);
    return true;
}
