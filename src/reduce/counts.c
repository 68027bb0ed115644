#include "reduce/counts.h"

#include "reduce/distribution.h"
#include "reduce/kept.h"
#include "reduce/rounding.h"
#include "reduce/sums.h"

enum { NANS, BELOW, ABOVE, LEAST, GREATEST, EXPONENT_AFTER = 3, TOP = 8, HEAD = 9 };
enum { COARSE_SLOTS = 513 };

typedef struct layout {
    int digits, lowest, sum_count; /* D, E and P. */
    const int64_t *head, *sums, *slots;
    size_t slot_count; /* 0 if it is no table. */
} layout;

static layout layout_of(const tally_samples *table) {
    static const layout widths[] = {{.digits = 24, .lowest = -148, .sum_count = 277},
                                    {.digits = 53, .lowest = -1073, .sum_count = 2124}};
    for (size_t i = 0; i < 2 && table->value_dtype == TALLY_DTYPE_INT64; i++) {
        layout found = widths[i];
        found.slot_count = table->count - HEAD - (size_t)found.sum_count;
        if (found.slot_count == COARSE_SLOTS ||
            found.slot_count == (size_t)found.sum_count * TALLY_KEYS_A_POWER + 258) {
            found.head = table->values;
            found.sums = found.head + HEAD;
            found.slots = found.sums + found.sum_count;
            return found;
        }
    }
    return (layout){.head = table->values};
}

static tally_factor scaled(int64_t multiple, int64_t exponent) {
    tally_factor number = tally_factor_of(tally_int(multiple));
    number.exponent = (int)exponent;
    return number;
}

static uint32_t key_of_slot(const layout *table, size_t slot) {
    if (table->slot_count == COARSE_SLOTS)
        return tally_key_of(scaled((int64_t)slot - COARSE_SLOTS / 2, table->head[TOP] - 8));
    return slot ? tally_key_at(table->lowest - 1, 0) + (uint32_t)slot : 0;
}

static uint64_t finite_count(const layout *table) {
    uint64_t count = 0;
    for (size_t i = 0; i < table->slot_count; i++)
        count += (uint64_t)table->slots[i];
    return count;
}

bool tally_are_counts(const tally_samples *samples) {
    layout table = layout_of(samples);
    if (!table.slot_count)
        return false;
    for (int i = LEAST + EXPONENT_AFTER; i <= TOP; i++)
        if (table.head[i] < table.lowest || table.head[i] > 1024)
            return false;
    uint64_t count = finite_count(&table);
    for (int i = NANS; i <= ABOVE; i++)
        count += (uint64_t)table.head[i];
    for (size_t i = 0; i < table.slot_count; i++) {
        uint32_t key = table.slots[i] ? key_of_slot(&table, i) : 0;
        if (key && (key < TALLY_FIRST_KEY || key >= TALLY_KEY_END))
            return false;
    }
    return count > TALLY_MAX_EXACT_VALUES;
}

static const double nonfinite_values[] = {[NANS] = NAN, [BELOW] = -INFINITY, [ABOVE] = INFINITY};

double tally_nonfinite_of_counts(const tally_samples *table) {
    for (int i = NANS; i <= ABOVE; i++)
        if (((const int64_t *)table->values)[i])
            return nonfinite_values[i];
    return 0;
}

static tally_value extreme_of(const layout *table, int which) {
    int64_t exponent = table->head[which + EXPONENT_AFTER] - table->digits;
    return tally_float(tally_round_factor(scaled(table->head[which], exponent)));
}

static void add_to_sums(tally_sums *state, const layout *table, uint64_t count,
                        tally_factor weight) {
    tally_sums_add_part(state, TALLY_OF_WEIGHTS, (tally_factor){count, 0, false}, weight);
    for (int i = 0; i < table->sum_count; i++)
        tally_sums_add_part(state, TALLY_OF_PRODUCTS | TALLY_OF_VALUES,
                            scaled(table->sums[i], table->lowest + i - table->digits), weight);
}

static bool add_to_distribution(tally_distribution *state, const layout *table, uint64_t finite) {
    for (size_t i = 0; i < table->slot_count; i++)
        if (table->slots[i] &&
            !tally_key_counts_add(&state->keys, key_of_slot(table, i), (uint64_t)table->slots[i]))
            return false;
    tally_distribution_note(state, finite, extreme_of(table, LEAST), extreme_of(table, GREATEST));
    state->count += state->nans = (uint64_t)table->head[NANS];
    state->count += state->below = (uint64_t)table->head[BELOW];
    state->count += state->above = (uint64_t)table->head[ABOVE];
    return true;
}

/* What a value does to a summary, but for the states that count values. */
static void note_value(tally_summary *summary, tally_value value) {
    summary->seen |= tally_seen_in(value);
    TALLY_EACH_STATE(state, summary)
        if (state->kind == &tally_least_kind || state->kind == &tally_greatest_kind)
            state->kind->add(state, value, tally_int(1));
}

bool tally_add_counts(tally_summary *summary, const tally_samples *samples, tally_value weight) {
    layout table = layout_of(samples);
    uint64_t finite = finite_count(&table), count = finite;
    for (int i = NANS; i <= ABOVE; i++) {
        count += (uint64_t)table.head[i];
        if (table.head[i])
            note_value(summary, tally_float(nonfinite_values[i]));
    }
    for (int i = LEAST; finite && i <= GREATEST; i++)
        note_value(summary, extreme_of(&table, i));
    tally_state *sums = tally_summary_find(summary, &tally_sums_kind);
    if (sums)
        add_to_sums((tally_sums *)sums, &table, count, tally_factor_of(weight));
    tally_state *distribution = tally_summary_find(summary, &tally_distribution_kind);
    return !distribution || add_to_distribution((tally_distribution *)distribution, &table, finite);
}
