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
    int64_t flip = value.kind == TALLY_FLOAT ? INT64_MAX : 0;
    return value.as_int ^ (value.as_int >> 63 & flip);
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
        if (!marks->seen) {
            marks->least = value;
            marks->greatest = value;
        }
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

/* Any value, any weight, and sums in any state. */
static __attribute__((noinline)) bool add_generally(tally_summary *summary, tally_value value,
                                                    tally_value weight_value) {
    unsigned reducers = summary->marks.reducers;
    tally_factor number = tally_factor_of(tally_value_is_finite(value) ? value : tally_int(0));
    tally_factor weight = tally_factor_of(weight_value);
    tally_term terms[TALLY_MAX_SUMS];
    terms[TALLY_WEIGHTS] = tally_term_of(weight);
    terms[TALLY_PRODUCTS] = tally_term_product(weight, number);
    terms[TALLY_SQUARES] = tally_term_square(weight, number);
    terms[tally_moment_count(reducers)] = tally_term_of(number);
    for (int i = 0; i < tally_sum_count(reducers); i++)
        if (!tally_sum_reserve(&summary->sums[i], terms[i].low, terms[i].count))
            return false;
    for (int i = 0; i < tally_sum_count(reducers); i++)
        tally_sum_add(&summary->sums[i], terms[i].words, terms[i].low, terms[i].count,
                      terms[i].negative);
    note(&summary->marks, reducers, value);
    return true;
}

TALLY_INLINE bool is_near(const tally_sum *sum, tally_term term) {
    return __builtin_expect(tally_sum_is_near(sum, term.low, term.count), 1);
}

TALLY_INLINE void add_near(tally_sum *sum, tally_term term) {
    tally_sum_add_near(sum, term.words, term.low, term.count, term.negative);
}

/* A finite value whose terms the near words have room for; else false, with nothing added. */
TALLY_INLINE bool add_quickly(tally_summary *summary, unsigned reducers, tally_value value,
                              tally_factor weight) {
    if (__builtin_expect(!tally_value_is_finite(value), 0))
        return false;
    tally_sum *sums = summary->sums;
    int moments = tally_moment_count(reducers);
    tally_factor number = tally_factor_of(value);
    if ((moments && !(is_near(&sums[TALLY_WEIGHTS], tally_term_of(weight)) &&
                      is_near(&sums[TALLY_PRODUCTS], tally_term_product(weight, number)))) ||
        (reducers & TALLY_STD &&
         !is_near(&sums[TALLY_SQUARES], tally_term_square(weight, number))) ||
        (reducers & TALLY_SUM && !is_near(&sums[moments], tally_term_of(number))))
        return false;
    note(&summary->marks, reducers, value);
    if (moments) {
        add_near(&sums[TALLY_WEIGHTS], tally_term_of(weight));
        add_near(&sums[TALLY_PRODUCTS], tally_term_product(weight, number));
    }
    if (reducers & TALLY_STD)
        add_near(&sums[TALLY_SQUARES], tally_term_square(weight, number));
    if (reducers & TALLY_SUM)
        add_near(&sums[moments], tally_term_of(number));
    return true;
}

/* The usual reducers have copies of their own, in which the other reducers' work folds away. */
#define DEFINE_ADD(name, reducers)                                                                 \
    static __attribute__((noinline)) bool name(tally_summary *summary, tally_value value,          \
                                               tally_value weight) {                               \
        bool added = __builtin_expect(weight.kind == TALLY_INT, 1)                                 \
                         ? add_quickly(summary, reducers, value,                                   \
                                       (tally_factor){(uint64_t)weight.as_int, 0, false})          \
                         : add_quickly(summary, reducers, value, tally_factor_of(weight));         \
        return added || add_generally(summary, value, weight);                                     \
    }
DEFINE_ADD(add_to_mean, TALLY_MEAN)
DEFINE_ADD(add_to_sum, TALLY_SUM)
DEFINE_ADD(add_to_std, TALLY_STD)
DEFINE_ADD(add_to_marks, summary->marks.reducers &(TALLY_MIN | TALLY_MAX | TALLY_LAST))
DEFINE_ADD(add_to_any, summary->marks.reducers)

bool tally_summary_add(tally_summary *summary, tally_value value, tally_value weight) {
    unsigned reducers = summary->marks.reducers;
    if (reducers == TALLY_MEAN)
        return add_to_mean(summary, value, weight);
    if (reducers == TALLY_SUM)
        return add_to_sum(summary, value, weight);
    if ((reducers & ~(unsigned)TALLY_MEAN) == TALLY_STD)
        return add_to_std(summary, value, weight);
    if (!tally_sum_count(reducers))
        return add_to_marks(summary, value, weight);
    return add_to_any(summary, value, weight);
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
        if (part->count && !tally_sum_is_near(&summary->sums[i], part->low, part->count) &&
            !tally_sum_reserve(&summary->sums[i], part->low, part->count))
            return false;
    }
    for (int i = 0; i < count; i++) {
        const tally_big *part = &digest->sums[i];
        if (tally_sum_is_near(&summary->sums[i], part->low, part->count))
            tally_sum_add_near(&summary->sums[i], part->words, part->low, part->count,
                               part->negative);
        else if (part->count)
            tally_sum_add(&summary->sums[i], part->words, part->low, part->count, part->negative);
    }
    absorb_marks(&summary->marks, &digest->marks, its_last_wins);
    return true;
}
