#include "reduce/keys.h"

#include <stdlib.h>

enum { POWER = TALLY_KEYS_A_POWER, POWER_BYTES = POWER * sizeof(uint64_t) };

/* `key` is the first of each open power in turn. */
#define EACH_POWER(key, counts)                                                                    \
    for (uint32_t key = (counts)->first; (key) < (counts)->end; (key) += POWER)                    \
        if (tally_key_has_room(counts, key))

static uint64_t *slot_of(const tally_key_counts *counts, uint32_t key) {
    return &counts->slots[key - counts->first];
}

void tally_key_counts_free(tally_key_counts *counts) { free(counts->slots); }

void tally_key_counts_clear(tally_key_counts *counts) {
    counts->zeros = 0;
    memset(counts->open, 0, sizeof counts->open);
}

static bool grow(tally_key_counts *counts, uint32_t lowest, uint32_t highest) {
    uint32_t first = counts->first, end = counts->end;
    uint32_t spare = (end - first) / 2 + 8 * POWER; /* So that growing step by step stays cheap. */
    if (!counts->slots || lowest < first)
        first = lowest > TALLY_FIRST_KEY + spare ? lowest - spare : TALLY_FIRST_KEY;
    if (highest >= end)
        end = highest + spare < TALLY_KEY_END ? highest + spare : TALLY_KEY_END;
    first -= first % POWER;
    end -= end % POWER;
    uint64_t *slots = malloc((end - first) * sizeof *slots);
    if (!slots)
        return false;
    EACH_POWER(key, counts)
        memcpy(slots + (key - first), slot_of(counts, key), POWER_BYTES);
    free(counts->slots);
    counts->slots = slots;
    counts->first = first;
    counts->end = end;
    return true;
}

bool tally_key_counts_reserve(tally_key_counts *counts, uint32_t lowest, uint32_t highest) {
    if ((lowest < counts->first || highest >= counts->end) && !grow(counts, lowest, highest))
        return false;
    for (uint32_t power = lowest / POWER; power <= highest / POWER; power++) {
        if (!tally_key_has_room(counts, power * POWER)) {
            memset(slot_of(counts, power * POWER), 0, POWER_BYTES);
            counts->open[power / 64] |= UINT64_C(1) << power % 64;
        }
    }
    return true;
}

bool tally_key_counts_combine(tally_key_counts *counts, const tally_key_counts *other) {
    EACH_POWER(key, other)
        if (!tally_key_counts_reserve(counts, key, key))
            return false;
    EACH_POWER(key, other) {
        uint64_t *restrict sums = slot_of(counts, key);
        const uint64_t *restrict added = slot_of(other, key);
        for (size_t i = 0; i < POWER; i++)
            sums[i] += added[i];
    }
    counts->zeros += other->zeros;
    return true;
}

void tally_put_key_counts(tally_buffer *out, const tally_key_counts *counts) {
    tally_put_varint(out, counts->zeros);
    uint32_t previous = 0;
    EACH_POWER(start, counts) {
        for (uint32_t key = start; key < start + POWER; key++) {
            if (*slot_of(counts, key)) {
                tally_put_varint(out, key - previous);
                tally_put_varint(out, *slot_of(counts, key));
                previous = key;
            }
        }
    }
}

bool tally_get_key_counts(tally_cursor *in, uint64_t total, tally_key_counts *counts) {
    uint64_t count = tally_get_varint(in);
    for (uint32_t key = 0; count <= total && !in->failed;) {
        if (!tally_key_counts_add(counts, key, count))
            return false;
        if (!(total -= count))
            return true;
        uint64_t further = tally_get_varint(in);
        count = tally_get_varint(in);
        if (!count || !further || further >= TALLY_KEY_END - key || key + further < TALLY_FIRST_KEY)
            break;
        key += (uint32_t)further;
    }
    tally_cursor_fail(in);
    return true;
}
