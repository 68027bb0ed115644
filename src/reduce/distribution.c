#include "reduce/distribution.h"

#include <stdlib.h>

#include "base/array.h"
#include "reduce/forms.h"
#include "reduce/kept.h"
#include "reduce/quantiles.h"
#include "reduce/rounding.h"

static size_t size(unsigned reducers, bool on_stack) {
    (void)reducers, (void)on_stack;
    return sizeof(tally_distribution);
}

static void clear(tally_state *state, bool fresh) {
    tally_distribution *self = (tally_distribution *)state;
    if (fresh)
        *self = (tally_distribution){.state = *state};
    else if (self->keys.slots || self->keys.zeros)
        tally_key_counts_clear(&self->keys);
    self->count = self->nans = self->below = self->above = 0;
}

static void free_distribution(tally_state *state) {
    free(((tally_distribution *)state)->values);
    tally_key_counts_free(&((tally_distribution *)state)->keys);
}

/* ---- Adding ---- */

TALLY_INLINE void note(tally_distribution *self, uint64_t count, tally_value least,
                       tally_value greatest) {
    if (__builtin_expect(!tally_finite_count(self), 0)) {
        self->least = least;
        self->greatest = greatest;
    }
    tally_keep_extreme(&self->least, least, false);
    tally_keep_extreme(&self->greatest, greatest, true);
    self->count += count;
}

void tally_distribution_note(tally_distribution *self, uint64_t count, tally_value least,
                             tally_value greatest) {
    note(self, count, least, greatest);
}

static uint32_t key_of(tally_value finite) { return tally_key_of(tally_factor_of(finite)); }

/* Makes room for the keys of the values that `from` keeps, if it does. */
static bool reserve_kept(tally_key_counts *keys, const tally_distribution *from) {
    for (size_t i = 0; tally_is_exact(from) && i < tally_finite_count(from); i++)
        if (!tally_key_counts_add(keys, key_of(from->values[i]), 0))
            return false;
    return true;
}

static void count_kept(tally_key_counts *keys, const tally_distribution *from) {
    for (size_t i = 0; tally_is_exact(from) && i < tally_finite_count(from); i++)
        tally_key_counts_add(keys, key_of(from->values[i]), 1);
}

static bool combine(tally_state *state, const tally_state *other_state, bool came_later) {
    (void)came_later;
    tally_distribution *self = (tally_distribution *)state;
    const tally_distribution *other = (const tally_distribution *)other_state;
    uint64_t held = tally_finite_count(self), added = tally_finite_count(other);
    if (other->count > UINT64_MAX - self->count) /* Only damaged states could hold so many. */
        return false;
    if (self->count + other->count <= TALLY_MAX_EXACT_VALUES) {
        if (!TALLY_RESERVE(self->values, self->capacity, held + added))
            return false;
        if (added)
            memcpy(self->values + held, other->values, added * sizeof *self->values);
    } else {
        if (!reserve_kept(&self->keys, self) || !reserve_kept(&self->keys, other) ||
            !tally_key_counts_combine(&self->keys, &other->keys))
            return false;
        count_kept(&self->keys, self);
        count_kept(&self->keys, other);
    }
    if (added)
        note(self, added, other->least, other->greatest);
    self->count += other->count - added;
    self->nans += other->nans;
    self->below += other->below;
    self->above += other->above;
    return true;
}

static __attribute__((noinline)) bool add_generally(tally_state *state, tally_value value) {
    tally_distribution one = {.count = 1, .least = value, .greatest = value, .values = &value};
    if (!tally_value_is_finite(value))
        *(isnan(value.as_float) ? &one.nans : value.as_float < 0 ? &one.below : &one.above) = 1;
    return combine(state, &one.state, true);
}

static bool add(tally_state *state, tally_value value, tally_value weight) {
    (void)weight;
    tally_distribution *self = (tally_distribution *)state;
    if (__builtin_expect(!tally_value_is_finite(value) || self->count == TALLY_MAX_EXACT_VALUES, 0))
        return add_generally(state, value);
    if (tally_is_exact(self)) {
        if (!TALLY_RESERVE(self->values, self->capacity, tally_finite_count(self) + 1))
            return false;
        self->values[tally_finite_count(self)] = value;
    } else if (!tally_key_counts_add(&self->keys, key_of(value), 1)) {
        return false;
    }
    note(self, 1, value, value);
    return true;
}

static bool reserve(tally_state *state, tally_value value, tally_value weight) {
    (void)weight;
    tally_distribution *self = (tally_distribution *)state;
    if (self->count < TALLY_MAX_EXACT_VALUES)
        return TALLY_RESERVE(self->values, self->capacity, tally_finite_count(self) + 1);
    return reserve_kept(&self->keys, self) &&
           (!tally_value_is_finite(value) || tally_key_counts_add(&self->keys, key_of(value), 0));
}

/* ---- As bytes ---- */

static void encode(const tally_state *state, tally_buffer *out) {
    const tally_distribution *self = (const tally_distribution *)state;
    uint64_t finite = tally_finite_count(self);
    const uint64_t counts[] = {finite, self->nans, self->below, self->above};
    for (size_t i = 0; i < 4; i++)
        tally_put_varint(out, counts[i]);
    for (size_t i = 0; tally_is_exact(self) && i < finite; i++)
        tally_put_kept(out, self->values[i]);
    if (!tally_is_exact(self) && finite) {
        tally_put_kept(out, self->least);
        tally_put_kept(out, self->greatest);
        tally_put_key_counts(out, &self->keys);
    }
}

static tally_value get_finite(tally_cursor *in) {
    tally_value value = tally_get_kept(in);
    if (tally_value_is_finite(value))
        return value;
    tally_cursor_fail(in);
    return tally_int(0);
}

static bool decode(tally_state *state, tally_cursor *in) {
    tally_distribution *self = (tally_distribution *)state;
    uint64_t finite = tally_get_varint(in);
    self->nans = tally_get_varint(in);
    self->below = tally_get_varint(in);
    self->above = tally_get_varint(in);
    self->count = self->nans + self->below + self->above;
    if ((finite | self->nans | self->below | self->above) >> 60 || !(finite + self->count))
        tally_cursor_fail(in);
    if (in->failed || !finite)
        return true;
    if (finite + self->count <= TALLY_MAX_EXACT_VALUES) {
        bool has_room = TALLY_RESERVE(self->values, self->capacity, finite);
        while (has_room && finite--)
            add(state, get_finite(in), tally_int(1));
        return has_room;
    }
    tally_value least = get_finite(in), greatest = get_finite(in);
    if (least.kind != greatest.kind || tally_sort_key(least) > tally_sort_key(greatest))
        tally_cursor_fail(in);
    note(self, finite, least, greatest);
    return tally_get_key_counts(in, finite, &self->keys);
}

/* ---- Quantiles ---- */

/* Hoare's selection: the number that would be at `wanted` if they were sorted. */
static int64_t select_number(int64_t *numbers, int count, int wanted) {
    for (int first = 0, last = count - 1; first < last;) {
        int64_t pivot = numbers[first + (last - first) / 2];
        int up = first, down = last;
        while (up <= down) {
            while (numbers[up] < pivot)
                up++;
            while (numbers[down] > pivot)
                down--;
            if (up <= down) {
                int64_t moved = numbers[up];
                numbers[up++] = numbers[down];
                numbers[down--] = moved;
            }
        }
        first = down < wanted ? up : first;
        last = wanted < up ? down : last;
    }
    return numbers[wanted];
}

/* Both take a rank among the finite values, and give a value of the kind of `least`. */
static tally_value kept_at(const tally_distribution *self, uint64_t rank) {
    int64_t numbers[TALLY_MAX_EXACT_VALUES];
    int count = (int)tally_finite_count(self);
    tally_kind kind = self->least.kind;
    for (int i = 0; i < count; i++)
        numbers[i] = tally_sort_key(
            kind == TALLY_INT ? self->values[i] : tally_float(tally_to_double(self->values[i])));
    tally_value found = {kind, .as_int = select_number(numbers, count, (int)rank - 1)};
    found.as_int = tally_sort_key(found); /* It is its own inverse. */
    return found;
}

static tally_value counted_at(const tally_distribution *self, uint64_t rank) {
    tally_key_walk walk = {0};
    while (tally_next_key(&self->keys, &walk) && rank > walk.count)
        rank -= walk.count;
    tally_value found = tally_float(tally_round_factor(tally_number_of_key(walk.key)));
    if (self->least.kind == TALLY_INT)
        found = tally_int(fabs(found.as_float) < 0x1p63 ? (int64_t)found.as_float
                          : found.as_float < 0          ? INT64_MIN
                                                        : INT64_MAX);
    /* With an infinity on its side, a value is held back only from becoming one. */
    bool overflows = !tally_value_is_finite(found);
    if (!self->below || overflows)
        tally_keep_extreme(&found, self->least, true);
    if (!self->above || overflows)
        tally_keep_extreme(&found, self->greatest, false);
    return found;
}

tally_value tally_quantile_of(const tally_distribution *self, const char *list) {
    uint64_t rank = tally_quantile_rank(list, self->count);
    if (self->nans)
        return tally_float(NAN);
    if (rank <= self->below || rank > self->count - self->above)
        return tally_float(rank <= self->below ? -INFINITY : INFINITY);
    tally_value found = (tally_is_exact(self) ? kept_at : counted_at)(self, rank - self->below);
    return self->below || self->above ? tally_float(tally_to_double(found)) : found;
}

/* Its results need more than a reducer's bit, so result.c asks for them by name. */
const tally_state_kind tally_distribution_kind = {size,   clear, add,  combine,           encode,
                                                  decode, NULL,  NULL, free_distribution, reserve};
