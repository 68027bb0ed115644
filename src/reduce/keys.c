#include "reduce/keys.h"

#include <stdlib.h>

void tally_key_counts_free(tally_key_counts *counts) { free(counts->slots); }

void tally_key_counts_clear(tally_key_counts *counts) {
    counts->zeros = 0;
    if (counts->slots)
        memset(counts->slots, 0, (counts->end - counts->first) * sizeof *counts->slots);
}

bool tally_key_counts_grow(tally_key_counts *counts, uint32_t lowest, uint32_t highest) {
    uint32_t size = counts->end - counts->first;
    uint32_t spare = size / 4 + TALLY_KEYS_A_POWER; /* So that growing step by step stays cheap. */
    uint32_t first = counts->first, end = counts->end;
    if (!size || lowest < first)
        first = (lowest > TALLY_FIRST_KEY + spare ? lowest - spare : TALLY_FIRST_KEY) & ~1U;
    if (highest >= end)
        end = (highest + spare < TALLY_KEY_END ? highest + spare : TALLY_KEY_END) & ~1U;
    uint64_t *slots = calloc(end - first, sizeof *slots);
    if (!slots)
        return false;
    if (size)
        memcpy(slots + (counts->first - first), counts->slots, size * sizeof *slots);
    free(counts->slots);
    *counts = (tally_key_counts){slots, counts->zeros, first, end};
    return true;
}

bool tally_key_counts_combine(tally_key_counts *counts, const tally_key_counts *other) {
    /* Spare room is not handed on, or it would grow with each hand. */
    uint32_t first = other->first, end = other->end;
    while (first < end && !other->slots[first - other->first])
        first++;
    while (first < end && !other->slots[end - 1 - other->first])
        end--;
    if (first < end && !tally_key_counts_reserve(counts, first, end - 1))
        return false;
    for (uint32_t key = first; key < end; key++)
        counts->slots[key - counts->first] += other->slots[key - other->first];
    counts->zeros += other->zeros;
    return true;
}

void tally_put_key_counts(tally_buffer *out, const tally_key_counts *counts) {
    tally_put_varint(out, counts->zeros);
    for (uint32_t key = counts->first, previous = 0; key < counts->end; key++) {
        if (counts->slots[key - counts->first]) {
            tally_put_varint(out, key - previous);
            tally_put_varint(out, counts->slots[key - counts->first]);
            previous = key;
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
